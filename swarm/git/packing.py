"""Keeping the history of one of swarm's refs small. Nothing here deletes an object that is not also in a pack."""

from swarm.git.repository import Repository


def pack(repo: Repository, ref: str) -> None:
    """A ledger commit takes far more room loose than packed."""
    if tip := repo.refs.get(ref):
        only_new = ("--revs", "--unpacked", "--incremental", "--non-empty", "--delta-base-offset", "--threads=1")
        repo.git("pack-objects", "-q", *only_new, str(repo.objects.folder / "pack/pack"), stdin=f"{tip}\n".encode())
        repo.git("prune-packed", "-q")


def is_longer(repo: Repository, ref: str, commits: int) -> bool:
    tip = repo.refs.get(ref)
    return bool(tip and repo.text("rev-list", "--max-count=1", f"--skip={commits}", tip))


def cut_history(repo: Repository, ref: str) -> None:
    """Leaves the old commits to git's own garbage collection."""
    if tip := repo.refs.get(ref):
        repo.refs.swap(ref, repo.commit(repo.tree_of(tip), None, "Cut off the history"), tip)
