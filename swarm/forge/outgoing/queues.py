"""The merge queue, for a target that takes changes only through pull requests. These need git, and not the forge."""

import time
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from swarm.core.forge import pulls
from swarm.core.lifecycle import backoff
from swarm.core.scope import Scope
from swarm.core.state import Receipt, State
from swarm.core.text import gist, listing
from swarm.forge.outgoing import integration
from swarm.forge.outgoing.tending import Tender
from swarm.ledger.live import LiveLedger
from swarm.merging.gate import Judgement
from swarm.merging.mover import Look, land
from swarm.merging.queue import MergeQueue
from swarm.merging.runs import GateRuns
from swarm.workspace.site import Site
from swarm.workspace.slot import Slot, Use


class PerTaskQueue(MergeQueue):
    """Gates each change alone on the target, and leaves the landing to people."""

    def __init__(self, site: Site, ledger: LiveLedger, runs: GateRuns, scope: Scope, stop: anyio.Event) -> None:
        super().__init__(site, ledger, runs, scope, stop)
        self._line.depth = 1

    async def _deliver(self, top: str, look: Look) -> str | None:
        await self._ledger.update(partial(pulls.propose, look=look))
        return None


class IntegrationQueue(MergeQueue):
    """Between landings, it merges the protected branch into the target, through the gate."""

    def __init__(
        self, site: Site, ledger: LiveLedger, runs: GateRuns, scope: Scope, stop: anyio.Event, tender: Tender
    ) -> None:
        super().__init__(site, ledger, runs, scope, stop)
        self._tender, self._protected = tender, pulls.protected_of(site.branch)
        self._slot = Slot(site, Use.GATE, site.config.gate.parallel)
        self._seen: tuple[str | None, ...] = ()  # The last situation that needed no merge, or allowed none.
        self._latest: str | None = None
        self._passed_over: set[str] = set()  # Changes that waited for the last merge, and go before the next.
        self._failures, self._again_at = 0, 0.0

    def settled(self, state: State) -> bool:
        return (self._seen == self._situation(state) or self._is_stuck()) and super().settled(state)

    def _situation(self, state: State) -> tuple[str | None, str | None, str | None]:
        """The target, the commit to merge into it, and what people last merged from it."""
        repo, own = self._site.repo, pulls.own(state, self._site.branch)
        # A later commit may hold a squash of the pull request, and needs another base.
        theirs = self._tender.open_at if own.number else repo.tip(self._protected)
        return repo.tip(own.branch), theirs, own.merged

    async def _step(self, group: TaskGroup) -> float:
        site, state = self._site, self._ledger.state
        if self._problem and time.time() < self._retry_at:
            return self._retry_at
        if self._latest != (latest := await run_sync(site.repo.tip, self._protected)):
            self._latest = latest
            self._ledger.wake()  # So that the forge is asked.
        situation = tip, theirs, merged = await run_sync(self._situation, state)
        if not tip:
            await run_sync(integration.prepare, site.target, state)
            return 0
        self._follow(state)
        self._passed_over &= self._line.tasks.keys() - self._line.parked.keys()
        # While a merge keeps failing, our own landings are no reason to try it again at once.
        hopeful = situation[1:] != self._seen[1:] or time.time() >= self._again_at
        if situation == self._seen or not hopeful or self._passed_over:
            return min(await super()._step(group), time.time() + site.config.repo.poll)
        if theirs and not await run_sync(site.repo.contains, tip, theirs):
            problem = await self._catch_up(tip, theirs, merged)
            self._passed_over, self._failures = set(self._line.tasks), self._failures + 1 if problem else 0
            self._again_at = time.time() + (backoff(site.config.limits, self._failures) if problem else 0)
            if not self._stop.is_set():
                await self._ledger.update(partial(pulls.behind, branch=site.branch, problem=problem))
        elif theirs and pulls.own(state, site.branch).problem:
            await self._ledger.update(partial(pulls.behind, branch=site.branch, problem=None))
        self._seen = situation
        self._ledger.wake()
        return 0

    async def _catch_up(self, tip: str, theirs: str, merged: str | None) -> str | None:
        """Returns why the target stays behind."""
        site, repo = self._site, self._site.repo
        lead = f"{site.branch} is behind {self._protected}, because merging that"
        mend = f"Merge it by hand, and push to {site.branch}."
        merge = await run_sync(integration.merge, repo, tip, theirs, merged)
        if merge.conflicts:
            return f"{lead} conflicts in {listing(merge.conflicts)}. {mend}"
        message = f"Merge {self._protected} into {site.branch}\n"
        commit = await run_sync(repo.commit_as_user, merge.tree, tip, message, theirs)
        self._runs.cancel(self._runs.running)
        judgement = await self._gate(commit)
        if judgement.failure:
            return f"{lead} fails the gate: {gist(judgement.failure)} {mend}"
        gated = self._runs.gate.receipt(judgement)
        receipt = Receipt(branch=site.branch, base=tip, gated=gated, needs_verdicts=False, members=())
        if self._stop.is_set():
            return None
        refusal = await land(site, self._ledger, tip, commit, lambda state: receipt)
        return refusal and f"{lead} cannot be pushed: {refusal}"

    async def _gate(self, commit: str) -> Judgement:
        """As its own base, since people's changes are not held to the oracle's ratchet."""
        gate = self._runs.gate
        for _ in range(self._site.config.gate.retries + 1):
            judgement = await gate.judge(self._slot, gate.plan(commit, ()), commit, (), self._stop)
            if not judgement.failure or self._stop.is_set():
                break
        if not self._stop.is_set():
            self._runs.note(judgement)
        return judgement
