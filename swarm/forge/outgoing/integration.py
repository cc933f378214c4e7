"""The integration branch beside the protected one, as git sees them."""

from swarm.core import pulls
from swarm.core.state import State
from swarm.core.task import Change
from swarm.git import changes
from swarm.git.repository import Repository
from swarm.git.target import Target


def merge(repo: Repository, tip: str, theirs: str, merged: str | None) -> changes.Merge:
    """A squash or a rebase leaves git no trace of what was `merged`, so that is named as the base."""
    base = repo.text("merge-base", tip, theirs)
    if merged and repo.resolve(merged) and repo.contains(merged, base):
        base = merged
    return changes.merge(repo, tip, Change(base=base, commit=repo.commit(repo.tree_of(theirs), base, "Theirs")))


def start_of(repo: Repository, state: State, branch: str) -> str:
    """For a branch that is new, or was deleted with its merge. It starts afresh, unless that would lose a landing."""
    theirs, green = Target(repo, pulls.protected_of(branch)).tip(), state.queue.green
    if not green or state.meta.target != branch or not repo.resolve(green.commit):
        return theirs
    together = merge(repo, green.commit, theirs, pulls.own(state, branch).merged)
    return theirs if together.tree == repo.tree_of(theirs) else green.commit
