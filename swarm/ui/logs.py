"""A task's runs, with what each printed, as readable steps."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import indent

from swarm.control.history import History
from swarm.core.standing import Status
from swarm.core.task import Run
from swarm.runtimes.registry import runtime
from swarm.ui.reports import run_line
from swarm.ui.terminal import say

LAST_LINES = 30
POLL = 0.3


class _Tail:
    """Reads a run's log as it grows."""

    def __init__(self, run: Run, raw: bool) -> None:
        self.path = Path(run.log) if run.log else None
        self._narrator = None if raw or not run.runtime else runtime(run.runtime).narrator()
        self._at = 0

    def read(self, over: bool) -> Iterator[str]:
        if not self.path or not self.path.is_file():
            return
        with self.path.open("rb") as log:
            log.seek(self._at)
            for line in log:
                if not line.endswith(b"\n") and not over:
                    break
                self._at += len(line)
                text = line.decode(errors="replace").rstrip("\n")
                yield from self._narrator.steps(text) if self._narrator else [text]
        if over and self._narrator:
            yield from self._narrator.rest()


def _show(step: str, raw: bool) -> None:
    say(step if raw else indent(step, "   | ", lambda line: True))


def _heading(number: int, run: Run) -> None:
    say("", run_line(number, run), *([indent(run.detail, "   ")] if run.detail else []))


def show_runs(look: Callable[[], tuple[History, bool]], *, full: bool, raw: bool, follow: bool) -> None:
    """`look` gives the task, and whether a daemon runs. Following ends once nothing more will happen unaided."""
    history, alive = look()
    say(f"{history.id}: {history.title} ({history.state})" + ("" if history.runs else "\nIt has had no run yet."))
    tails: dict[tuple[float, str | None], _Tail | None] = {}  # None once a run has been shown to its end.
    while True:
        for number, run in enumerate(history.runs, 1):
            key, over = (run.started, run.log), run.result != "running"
            if key not in tails:
                _heading(number, run)
                tails[key] = first = _Tail(run, raw)
                if first.path and first.path.is_file():
                    say(f"   Output, from {first.path}:")
                for step in first.read(over) if full or raw else (s[:500] for s in deque(first.read(over), LAST_LINES)):
                    _show(step, raw)
            elif tail := tails[key]:
                for step in tail.read(over):
                    _show(step, raw)
                if over:
                    _heading(number, run)
            if over:
                tails[key] = None
        if not follow or not alive or history.state in (Status.DONE, Status.CANCELLED, Status.HELD):
            return
        time.sleep(POLL)
        history, alive = look()
