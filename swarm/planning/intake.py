"""Keeping the ledger in step with the task files, and with the trailers on the target."""

import time
from dataclasses import dataclass, field

from swarm.core import backlog
from swarm.core.config import Config
from swarm.core.errors import SwarmError
from swarm.core.state import State
from swarm.core.task import Spec
from swarm.git.target import Target
from swarm.project.task_folder import Scan, TaskFolder


@dataclass(frozen=True)
class News:
    fresh: tuple[Spec, ...] = ()
    landed: dict[str, str] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()  # Open tasks that have lost their files.
    stamp: str | None = None
    versions: dict[str, list[str]] = field(default_factory=dict)  # On a shared remote: those that were new, by id.
    unsent: tuple[str, ...] = ()  # Likewise: the tasks that only this checkout has in that form.

    def apply(self, state: State, config: Config | None) -> None:
        known = ((id, found) for id, found in self.versions.items() if id in state.tasks)
        taken = {id for id, found in known if set(found) <= set(state.tasks[id].versions)}  # By another, meanwhile.
        backlog.take_in(state, [spec for spec in self.fresh if spec.id not in taken], self.landed, config, time.time())
        backlog.remember(state, self.versions)
        backlog.recognise(state, self.landed)
        if self.stamp:
            state.meta = state.meta.but(files=self.stamp)

    def refuse_problems(self) -> None:
        if self.problems:
            rest = len(self.problems) - 20
            raise SwarmError(
                "\n".join(self.problems[:20]) + (f"\nand {rest} more" if rest > 0 else ""),
                "Mend that, and run this again.",
            )


class Intake:
    def __init__(self, folder: TaskFolder, target: Target) -> None:
        self._folder, self._target = folder, target
        self._tip: str | None = None
        self._landed: dict[str, str] = {}
        self._compared: tuple[Scan, int] | None = None

    def glance(self, state: State) -> News:
        """For a reader. Where the daemon has taken in this very folder, it opens no file and reads only new commits."""
        repo, green = self._target.repo, state.queue.green
        if state.meta.files and state.meta.files == self._folder.stamp():
            tip = repo.tip(self._target.branch)
            if green and tip and repo.contains(tip, green.commit):
                return News(landed={id.casefold(): commit for id, commit in self._target.landed(tip, green.commit)})
        self._compared = None
        return self.look(state) or News()

    def look(self, state: State) -> News | None:
        """None if nothing has changed since the last look."""
        scan, foreign = self._folder.scan(), self._read_trailers(state)
        if self._compared and scan is self._compared[0] and state.meta.revision == self._compared[1] and not foreign:
            return None
        intake = backlog.compare(state, scan.specs)
        files = {spec.file for spec in scan.specs} | scan.problems.keys() | {None}
        gone = tuple(task.id for task in state.tasks.values() if not task.finished and task.spec.file not in files)
        problems = (*map(str, scan.problems.values()), *intake.problems)
        stamp = self._folder.scanned_stamp()
        # Look again while there is anything to take in, since a task that is landing refuses an edit.
        self._compared = None if intake.fresh or not (stamp or problems) else (scan, state.meta.revision)
        return News(intake.fresh, self._landed, problems, gone, None if intake.fresh or problems or gone else stamp)

    def _read_trailers(self, state: State) -> bool:
        """Whether someone else has moved the target. The queue's own moves are in the ledger already."""
        tip = self._target.repo.tip(self._target.branch)
        foreign = tip != self._tip and not state.queue.intent and not self._is_ours(state, tip)
        if foreign and tip:
            since = self._tip if self._tip and self._target.repo.contains(tip, self._tip) else None
            found = {id.casefold(): commit for id, commit in self._target.landed(tip, since)}
            self._tip, self._landed = tip, (self._landed if since else {}) | found
        return foreign

    def _is_ours(self, state: State, tip: str | None) -> bool:
        while self._tip and tip and tip in state.receipts and tip != self._tip:
            tip = state.receipts[tip].base
        return tip == self._tip
