"""What `swarm up` shows while it runs: a line for each event, and at a terminal a live view under them."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from swarm.control.status import Overview
from swarm.core.state import Event
from swarm.core.text import one_line
from swarm.ui import reports
from swarm.ui.terminal import columns

if TYPE_CHECKING:
    from rich.console import RenderableType

_BACKLOG = 10_000
_STYLES = {"landed": "green", "held": "red", "paused": "red", "warning": "yellow", "note": "dim"}
_ROUTINE = ("started", "handed in", "checked", "approved")  # The live view shows these.


class Progress:
    """Prints from its own thread, so that a stalled terminal or pipe cannot stall the daemon."""

    def __init__(self) -> None:
        self._events: queue.Queue[tuple[str, Event] | None] = queue.Queue()
        self.landed: set[str] = set()

    def tell(self, event: Event) -> None:
        if event.kind == "landed" and event.task:
            self.landed.add(event.task)
        if self._events.qsize() < _BACKLOG:
            self._events.put((time.strftime("%H:%M:%S"), event))

    @contextmanager
    def shown(self, overview: Callable[[], Overview]) -> Iterator[None]:
        printer = threading.Thread(target=self._print, args=(overview,), daemon=True)
        printer.start()
        try:
            yield
        finally:
            self._events.put(None)
            printer.join(10)

    def _print(self, overview: Callable[[], Overview]) -> None:
        try:
            if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
                self._print_live(overview)
            else:
                for when, event in iter(self._events.get, None):
                    print(when, event, flush=True)
        except (OSError, SystemExit) as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            # Nobody is there any more, as when a terminal closes. A full disk is no reason to stop.
            if isinstance(error, BrokenPipeError | SystemExit):
                os.kill(os.getpid(), signal.SIGTERM)

    def _print_live(self, overview: Callable[[], Overview]) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console, drawn = Console(highlight=False), 0.0
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while True:
                with suppress(queue.Empty):
                    if not (item := self._events.get(timeout=0.5)):
                        return
                    when, event = item
                    if event.kind not in _ROUTINE:
                        console.print(Text.assemble((f"{when} ", "dim"), (str(event), _STYLES.get(event.kind, ""))))
                if time.monotonic() - drawn > 0.25:
                    live.update(_view(overview(), console.height), refresh=True)
                    drawn = time.monotonic()


def _view(overview: Overview, height: int) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    total, rows = len(overview.tasks), columns(reports.activity(overview), "  ")
    room = max(height - 9, 1)
    lines = [
        *(Text(row) for row in rows[:room]),
        *([Text(f"  and {len(rows) - room} more")] if len(rows) > room else []),
        *(Text(one_line(alert, 400), "yellow") for alert in reports.alerts(overview)),
        Text(reports.tally(overview), "bold"),
        Text(f"Spent: {reports.spend(overview)}. Ctrl-C saves all work and stops.", "dim"),
    ]
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    return Group(Text(), *lines, ProgressBar(total or 1, total - len(overview.unfinished)))
