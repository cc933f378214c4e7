"""A task's runs, with what each printed."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path
from textwrap import indent

from swarm.control.history import History
from swarm.ui.reports import run_line
from swarm.ui.terminal import say

LAST_LINES = 30


def show_runs(history: History, full: bool) -> None:
    say(f"{history.id}: {history.title} ({history.state})" + ("" if history.runs else "\nIt has had no run yet."))
    for number, run in enumerate(history.runs, 1):
        say("", run_line(number, run))
        if run.detail:
            say(indent(run.detail, "   "))
        if run.log and Path(run.log).is_file():
            say(f"   Output, from {run.log}:")
            with Path(run.log).open(errors="replace") as log:
                lines: Iterable[str] = log if full else (line[:500] for line in deque(log, LAST_LINES))
                for line in lines:
                    say(f"   | {line.rstrip()}")
