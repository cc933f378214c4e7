"""What a daemon checks before it works beside others, on a shared remote."""

from collections.abc import Callable, Iterator

import anyio

from swarm.core.errors import SwarmError
from swarm.core.forge import pulls
from swarm.core.state import Event, Registration, State
from swarm.core.text import count
from swarm.ledger.live import LiveLedger
from swarm.workspace.site import Site


async def agree(ledger: LiveLedger, ours: Registration, stop: anyio.Event, tell: Callable[[Event], None]) -> None:
    """A daemon with other rules may be dead, in which case it expires within a term."""
    first: dict[str, Registration] = {}
    while not stop.is_set():
        changed = ledger.changed
        if not (others := [daemon for daemon in ledger.state.daemons.values() if daemon.rules != ours.rules]):
            return
        for other in others:
            where = f"the daemon on {other.host}, pid {other.pid}"
            if other.owner not in first:
                tell(Event(None, "note", f"{where}, has other rules; waiting to see whether it still runs"))
            if first.setdefault(other.owner, other).renewed != other.renewed:
                raise SwarmError(
                    f"{where}, has another target, gate, oracle, forge.land or set of roles",
                    "Start all daemons with one swarm.toml, or stop that one first.",
                )
        await changed.wait()


def notices(site: Site, state: State) -> Iterator[str]:
    repo, left = site.repo, pulls.own(state, pulls.integration_of(site.branch))
    if left.url and left.branch != site.branch:
        yield f"unless {left.url} has been merged, tasks that count as done are only on {left.branch}"
    if repo.remote and (own := repo.refs.get(site.target.ref)):
        ahead = int(repo.text("rev-list", "--count", own, f"^{site.target.tip()}", "--"))
        if ahead:
            yield f"your {site.branch} has {count(ahead, 'commit')} that {repo.remote.name} lacks, as do agents"
