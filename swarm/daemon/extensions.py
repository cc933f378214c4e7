"""What the optional tables of swarm.toml add to a daemon. Nothing is imported for one that is absent."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from swarm.core.scope import Scope
from swarm.core.state import Event
from swarm.daemon.lead import Part
from swarm.ledger.live import LiveLedger
from swarm.merging.queue import MergeQueue
from swarm.merging.runs import GateRuns
from swarm.workspace.site import Site


@asynccontextmanager
async def attached(site: Site, ledger: LiveLedger, owner: str, tell: Callable[[Event], None]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if site.config.notify:
            from swarm.daemon.notifying import notifying

            await stack.enter_async_context(notifying(site, ledger, owner, tell))
        if site.config.cluster:
            from swarm.cluster.attachment import attached as on_cluster

            await stack.enter_async_context(on_cluster(site, ledger, tell))
        yield


def landers(
    site: Site, ledger: LiveLedger, runs: GateRuns, scope: Scope, stop: anyio.Event, creates: bool
) -> list[Part]:
    """The queue, and what talks to a forge. Unless it `creates`, no issue becomes a task and nothing is reviewed."""
    found: list[Part] = []
    if site.config.lands == "push":
        found.append(MergeQueue(site, ledger, runs, scope, stop))
    else:
        from swarm.forge.outgoing.parts import parts

        found += parts(site, ledger, runs, scope, stop)
    if site.config.forge and creates:
        from swarm.forge import errands

        found += errands.parts(site, ledger, stop)
    return found
