"""Moving the target: record the intent, move the branch, record the receipt."""

from functools import partial

from anyio.to_thread import run_sync

from swarm.core import landing
from swarm.core.state import Receipt
from swarm.git.target import Target
from swarm.ledger.live import LiveLedger
from swarm.workspace.site import Site


async def carry_out(site: Site, ledger: LiveLedger) -> str | None:
    """Finishes the recorded intent, also one that a crash left. Returns why the target did not move."""
    intent = ledger.state.queue.intent
    if not intent:
        return None
    refusal = await run_sync(_move, site, intent)
    await ledger.update(partial(landing.settle, moved=refusal is None))
    return refusal


def _move(site: Site, intent: Receipt) -> str | None:
    tip, new = site.repo.tip(intent.branch), intent.gated.commit
    if tip == intent.base:
        return Target(site.repo, intent.branch).move(intent.base, new, site.git)
    return None if tip and site.repo.contains(tip, new) else f"{intent.branch} has just moved"
