"""Stacking queued changes on the target, each as the very commit that would land."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from anyio import Event

from swarm.core import guards
from swarm.core.errors import SwarmError
from swarm.core.evidence import Link
from swarm.core.message import commit_message
from swarm.core.sharing import MISSING_WORK
from swarm.core.task import Task
from swarm.core.text import listing
from swarm.git import changes
from swarm.git.pruning import wait_for_gc
from swarm.merging.generated import regenerate
from swarm.workspace.inspection import Inspector
from swarm.workspace.site import Site


@dataclass(frozen=True)
class Fit:
    """How one change sits on one commit."""

    commit: str | None = None  # None if something below is against it.
    paths: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    unapproved: tuple[str, ...] = ()


@dataclass
class Stack:
    links: list[Link] = field(default_factory=list)
    misfits: list[tuple[Task, Fit]] = field(default_factory=list)  # Even on the bare target.
    waits: dict[str, str] = field(default_factory=dict)  # Why, by task.


class Stacker:
    """Remembers each fit, so that an unchanged stack keeps its commits, and with them all that the gate has shown."""

    def __init__(self, site: Site, stop: Event) -> None:
        self._site, self._stop, self._inspector = site, stop, Inspector(site)
        self._fits: dict[tuple[str, str, str, bool, str | None], Fit] = {}

    def build(self, base: str, tasks: Sequence[Task], limit: int) -> Stack:
        stack, top = Stack(), base
        for task in tasks:
            if len(stack.links) == limit:
                break
            fit = self.fit(top, task)
            if fit.commit:
                stack.links.append(Link(task.id, fit.commit, top, task.gate_failures > 0))
                top = fit.commit
            elif (alone := self.fit(base, task)).commit:
                # Sent back now, its doer would have nothing to resolve against.
                stack.waits[task.id] = f"for changes ahead of it in the queue, to {listing(fit.conflicts or fit.paths)}"
            else:
                stack.misfits.append((task, alone))
        return stack

    def fit(self, parent: str, task: Task) -> Fit:
        key = (task.id, task.identity, parent, task.spec.approve, task.approved)
        if key not in self._fits:
            self._fits[key] = self._try(parent, task)
        return self._fits[key]

    def retain(self, tasks: Mapping[str, Task]) -> None:
        self._fits = {key: fit for key, fit in self._fits.items() if key[0] in tasks}

    def forget(self, commits: Collection[str]) -> None:
        self._fits = {key: fit for key, fit in self._fits.items() if fit.commit not in commits}

    def commits(self) -> dict[str, str]:
        """Return each commit that it remembers, with its parent."""
        return {fit.commit: parent for (_, _, parent, _, _), fit in self._fits.items() if fit.commit}

    def _try(self, parent: str, task: Task) -> Fit:
        site, repo = self._site, self._site.repo
        assert task.work
        if not repo.has_work(task.work.commit):
            return Fit(faults=(MISSING_WORK,))
        wait_for_gc(repo)
        merged = changes.merge(repo, parent, task.work)
        tree = regenerate(site, parent, merged, task.id, self._stop) if merged.conflicts else merged.tree
        if not tree:
            if self._stop.is_set():
                raise SwarmError("the daemon is stopping")  # So it is not known whether this is a conflict.
            return Fit(conflicts=merged.conflicts)
        # The guards run again, because a rename on the target can carry an edit into a protected file,
        # and a generated file can hold a secret.
        edits = changes.edits(repo, parent, tree)
        paths = tuple(edit.path for edit in edits)
        if faults := self._inspector.judge(edits, parent, task.spec):
            return Fit(paths=paths, faults=faults)
        sensitive = (paths or ("nothing",)) if task.spec.approve else guards.matching(site.config.gate.approve, edits)
        if sensitive and task.approved != task.work.commit:
            return Fit(paths=paths, unapproved=tuple(sensitive))
        return Fit(repo.commit_as_user(tree, parent, commit_message(task, self._inspector.secrets.mask())), paths)
