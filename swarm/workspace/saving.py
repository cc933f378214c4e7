"""Saving the work in a doer's slot, from a record that is complete enough to do so after a crash."""

from pathlib import Path, PurePosixPath

from swarm.core.holdout import NOTE
from swarm.core.job import Snapshot, Ticket, work_ref
from swarm.core.model import Model
from swarm.core.patterns import matcher
from swarm.core.task import Change
from swarm.git import private
from swarm.git.command import GitError
from swarm.git.worktree import Worktree
from swarm.workspace import files


class Provisions(Model):
    """What `copy` and `setup` left in the tree, which is no part of any change."""

    created: frozenset[str] = frozenset()
    folders: tuple[str, ...] = ()  # Dependency folders, with whatever the agent adds to them.
    edited: dict[str, str]  # Tracked files, by their stamp: if the agent edits one again, it is the agent's.

    @classmethod
    def of(cls, worktree: Worktree, copied: list[str], keep: tuple[str, ...]) -> "Provisions":
        edited, created = worktree.differences()
        parents = {f"{parent}/" for path in created for parent in PurePosixPath(path).parents[:-1]}
        folders = {folder for folder in parents if matcher(keep)(folder)} | {p for p in created if p.endswith("/")}
        outermost = tuple(f for f in folders if f"{PurePosixPath(f).parent}/" not in folders)
        return cls(
            created=frozenset(path for path in (*created, *copied) if not path.startswith(outermost)),
            folders=outermost,
            edited={path: files.stamp(worktree.folder / path) for path in edited},
        )

    def cover(self, tree: Path, path: str, tracked: bool) -> bool:
        if tracked and path in self.edited:
            # A held-out case comes back as a note if the agent asks git for that very file.
            return self.edited[path] == files.stamp(tree / path) or files.read_bytes(tree / path, len(NOTE) + 1) == NOTE
        if tracked:
            return False
        return path in self.created or path.startswith(self.folders)


class Unsaved(Model):
    ticket: Ticket
    base: str
    provisions: Provisions
    index: str  # The stamp of the agent's index, before it ran.


def save(worktree: Worktree, git_dir: Path, unsaved: Unsaved) -> Snapshot:
    repo, ticket, index = worktree.repo, unsaved.ticket, git_dir / "index"

    def snapshot() -> str:
        staged = files.stamp(index) != unsaved.index and index.is_file()
        forced = worktree.forced(index) if staged else []
        return worktree.snapshot(forced, lambda path, tracked: unsaved.provisions.cover(worktree.folder, path, tracked))

    try:
        tree = snapshot()
    except (GitError, PermissionError):
        files.open_up(worktree.folder)
        tree = snapshot()
    ref = f"{work_ref(ticket.task)}/{ticket.token}"
    messages = private.keep_commits(git_dir, repo, unsaved.base, f"{ref}-commits")
    if tree == repo.tree_of(unsaved.base):
        return Snapshot(change=None, base=unsaved.base, messages=messages)
    commit = repo.commit(tree, unsaved.base, f"Saved work of {ticket.task}")
    repo.refs.set(ref, commit)
    return Snapshot(change=Change(base=unsaved.base, commit=commit), messages=messages)
