"""Moving the target: record the intent, move the branch, record the receipt."""

from collections.abc import Callable
from functools import partial

from anyio.to_thread import run_sync

from swarm.core import landing
from swarm.core.state import Receipt, State
from swarm.git import fast_forward
from swarm.git.pruning import wait_for_gc
from swarm.git.target import Target
from swarm.ledger.live import LiveLedger
from swarm.workspace.site import Site

Look = Callable[[State], Receipt | None]
WAY_OUT = (
    "If the branch is protected, let this account push to it, land on another with `swarm up --target BRANCH`, "
    'or set forge.land = "pull_request".'
)


async def land(site: Site, ledger: LiveLedger, base: str, top: str, look: Look) -> str | None:
    """Returns why git refused. Otherwise the target has moved, or else the changes no longer wait to land on `base`."""
    if not (remote := site.repo.remote):
        return await carry_out(site, ledger) if await ledger.update(partial(landing.intend, look=look)) else None

    def at_once(state: State) -> None:
        """The receipt and the branch travel in one atomic push, so there is no state between them."""
        if top not in remote.refusals and site.repo.tip(site.branch) == base and landing.intend(state, look):
            landing.settle(state, moved=True)

    remote.refusals.clear()
    await ledger.update(at_once)
    if refusal := remote.refusals.get(top):
        return f"{remote.name} says: {refusal} {WAY_OUT}"
    return None


async def carry_out(site: Site, ledger: LiveLedger) -> str | None:
    """Finishes the recorded intent, also one that a crash left. Returns why the target did not move."""
    intent = ledger.state.queue.intent
    if not intent:
        return None
    refusal = await run_sync(_move, site, intent)
    await ledger.update(partial(landing.settle, moved=refusal is None))
    return refusal


def _move(site: Site, intent: Receipt) -> str | None:
    wait_for_gc(site.repo)
    fast_forward.clean_up(site.repo, site.git)
    # While the target is gone, it is not known whether it has moved. So that raises, and the intent stays.
    tip = site.target.tip() if intent.branch == site.branch else site.repo.tip(intent.branch)
    new = intent.gated.commit
    if tip == intent.base and not site.repo.remote:
        return Target(site.repo, intent.branch).move(intent.base, new, site.git)
    return None if tip and site.repo.contains(tip, new) else f"{intent.branch} has just moved"
