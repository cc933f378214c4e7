"""Starting a part of swarm as a program of its own. A shard imports this."""

import signal
import sys
from pathlib import Path


def program(module: str, *words: str) -> tuple[str, ...]:
    """Calls the module's `main`, with `words` as its arguments.

    It imports what this process does, and never from the working directory, which may hold a `swarm`.
    """
    folders = [str(Path(__file__).parents[2]), *(entry for entry in sys.path if Path(entry).is_absolute())]
    start = f"import sys; sys.path += sys.argv.pop(1).split(':'); from {module} import main; main()"
    return (sys.executable, "-I", "-S", "-c", start, ":".join(folders), *words)


def unwind_on_signals() -> None:
    """Unwinding ends the cases, which have their own process groups and so do not get the signal."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
