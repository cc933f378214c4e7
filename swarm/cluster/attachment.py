"""Making a site's jobs run on the cluster."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import anyio
from anyio.to_thread import run_sync

from swarm.core import stranded
from swarm.core.errors import SwarmError
from swarm.core.extras import need_extra
from swarm.core.state import Event
from swarm.git import bundles
from swarm.ledger.live import LiveLedger
from swarm.workspace.secrets import secrets_of
from swarm.workspace.site import Site

OPEN_TO_ALL = "the scheduler has no TLS, so any program on its machine can run code through it, a sandboxed agent too"


def check_portable(site: Site) -> None:
    if what := bundles.untransportable(site.repo, site.target.tip()):
        raise SwarmError(
            f"{site.branch} uses {what}, and a cluster's nodes get only git's own objects",
            "Remove [cluster] from swarm.toml. With repo.remote, each machine can run a daemon of its own.",
        )


@asynccontextmanager
async def attached(site: Site, ledger: LiveLedger | None, tell: Callable[[Event], None]) -> AsyncIterator[None]:
    """With a ledger, work that nodes saved while they were out of touch is brought home."""
    need_extra("cluster", "[cluster]")
    await run_sync(check_portable, site)
    from swarm.cluster.connection import Peer
    from swarm.cluster.dispatch import Dispatcher
    from swarm.cluster.fleet import Fleet
    from swarm.cluster.node import Node
    from swarm.cluster.trip import bring_home

    async def collect(peer: Peer) -> None:
        if ledger and (tickets := stranded.sought(ledger.state)):
            for parcel in await peer.ask(Node.parcels, fleet.session, tickets):
                await run_sync(secrets_of(site.repo, site.config).remember, dict(parcel.leaked))
                await run_sync(bring_home, site.repo, parcel.bundle, parcel.ticket)
                await ledger.update(
                    partial(stranded.adopt, ticket=parcel.ticket, change=parcel.change, node=peer.seen.name)
                )

    fleet = Fleet(site, tell, ledger.wake if ledger else lambda: None, collect)
    await fleet.connect()
    if not fleet.address.tls:
        tell(Event(None, "note", OPEN_TO_ALL))
    try:
        async with anyio.create_task_group() as group:
            await fleet.start(group)
            site.cluster = Dispatcher(fleet, tell)
            yield
            group.cancel_scope.cancel()
    finally:
        site.cluster = None
        await fleet.close()
