"""Keeping the daemon's leases alive, and expiring those whose owners have gone silent."""

from functools import partial

import anyio

from swarm.core import leases
from swarm.core.state import Lease
from swarm.ledger.live import LiveLedger

POLL = 1.0


async def keep(ledger: LiveLedger, owner: str, term: float) -> None:
    """Other owners are timed on this host's monotonic clock, so no two clocks need agree."""
    first_seen: dict[Lease, float] = {}
    renewed = anyio.current_time()
    while True:
        await anyio.sleep(min(POLL, term / 3))
        now = anyio.current_time()
        if now - renewed >= term / 3:
            renewed = now
            await ledger.update(partial(leases.renew, owner=owner))
        else:
            await ledger.refresh()
        foreign = (lease for lease in ledger.state.locks.values() if lease.owner != owner)
        first_seen = {lease: first_seen.get(lease, now) for lease in foreign}
        for lease, since in first_seen.items():
            if now - since > lease.ttl_s:
                await ledger.update(partial(leases.expire, seen=lease))
