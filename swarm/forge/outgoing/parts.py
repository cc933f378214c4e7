"""The daemon's parts for `forge.land = "pull_request"` and `"pull_request_per_task"`."""

from collections.abc import Hashable

import anyio

from swarm.core.forge import pulls
from swarm.core.scope import Scope
from swarm.core.state import State
from swarm.forge.connecting import connect
from swarm.forge.outgoing.queues import IntegrationQueue, PerTaskQueue
from swarm.forge.outgoing.tending import Tender
from swarm.forge.polling import Poller
from swarm.ledger.live import LiveLedger
from swarm.merging.queue import MergeQueue
from swarm.merging.runs import GateRuns
from swarm.workspace.site import Site


class OwnPulls(Poller):
    def __init__(self, site: Site, ledger: LiveLedger, stop: anyio.Event) -> None:
        super().__init__(site, ledger, stop, connect(site.repo, site.config))
        self.tender = Tender(site, self.forge)

    def _branches(self, state: State) -> list[str]:
        tasks = [branch for branch, pull in state.pulls.items() if pull.receipt and not pull.over]
        return tasks + [self.site.branch] * (self.keys.land == "pull_request")

    def news(self, state: State) -> Hashable:
        own = [pulls.own(state, branch) for branch in self._branches(state)]
        tasks = (pulls.task_of(state, pull) for pull in own if pull.receipt)
        protected = self.site.repo.tip(pulls.protected_of(self.site.branch))
        return protected, state.queue.green, *own, *((task.stage, task.hold) for task in tasks)

    async def poll(self) -> None:
        for branch in self._branches(self.ledger.state):
            async with self.apart(branch):
                if decision := await self.ask(self.tender.look, self.ledger.state, branch):
                    await self.ledger.update(decision)


def parts(
    site: Site, ledger: LiveLedger, runs: GateRuns, scope: Scope, stop: anyio.Event
) -> tuple[MergeQueue, OwnPulls]:
    own = OwnPulls(site, ledger, stop)
    if site.config.lands == "pull_request":
        return IntegrationQueue(site, ledger, runs, scope, stop, own.tender), own
    return PerTaskQueue(site, ledger, runs, scope, stop), own
