"""The program that runs one command on many cases, so that they share one sandbox and one supervisor.

It runs beside the candidate's code, so it is told nothing of what is expected and decides nothing: it only writes
down what happened. Its plan comes on stdin. It imports no pydantic, to start quickly.
"""

import itertools
import json
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TextIO

from swarm.core.oracle_outcome import Capture, Ending, Folders, Outcome
from swarm.process.cases import Pool


@dataclass(frozen=True)
class Plan:
    argv: tuple[str, ...]
    cases: tuple[str, ...]  # Relative to the working directory.
    timeout: float
    jobs: int
    results: str  # Gets a JSON line for each case, in any order: its place in `cases`, and its Outcome.
    twice: bool = False
    most_stdout: int | None = None
    most_stderr: int | None = None

    def encode(self) -> str:
        return json.dumps(asdict(self))


def command(plan: Plan) -> tuple[str, ...]:
    """Starts a shard that imports what this process does, and never from the tree, which may hold a `swarm`.

    The plan's own command is on the line too, for the log, and because a sandbox shows what a line names in /tmp.
    """
    folders = [str(Path(__file__).parents[2]), *(entry for entry in sys.path if Path(entry).is_absolute())]
    start = f"import sys; sys.path += sys.argv[-1].split(':'); from {__name__} import main; main()"
    return (sys.executable, "-I", "-S", "-c", start, *plan.argv, ":".join(folders))


class _Shard:
    def __init__(self, plan: Plan, scratch: str, results: TextIO) -> None:
        self._plan, self._scratch, self._results = plan, Path(scratch), results
        self._root, self._env = str(Path.cwd()), dict(os.environb)
        self._pool = Pool(plan.jobs)
        self._numbers = itertools.count()
        self._writing = threading.Lock()
        tmp, root = (re.escape(os.fsencode(folder)) for folder in (scratch, self._root))
        self._folders = Folders({tmp + rb"/\d\d\d\d\d\d\d\d": b"<tmp>", root: b"<root>"})

    def run(self) -> None:
        self._pool.each(range(len(self._plan.cases)), self._record)

    def _record(self, place: int) -> None:
        outcome = self._run_once(self._plan.cases[place])
        if self._plan.twice and outcome.answered:
            again = self._run_once(self._plan.cases[place])
            if not again.lasting:
                outcome = again
            elif not again.agrees(outcome):
                outcome = replace(outcome, ending=Ending.UNSTABLE)
        line = json.dumps([place, outcome.fields()])
        with self._writing:
            self._results.write(line + "\n")

    def _run_once(self, case: str) -> Outcome:
        plan = self._plan
        tmp = self._scratch / f"{next(self._numbers):08}"
        tmp.mkdir(parents=True)
        env = self._env | {b"SWARM_CASE": os.fsencode(f"{self._root}/{case}"), b"TMPDIR": bytes(tmp)}
        outcome = self._pool.run(
            plan.argv, env, plan.timeout, Capture(self._folders, plan.most_stdout, plan.most_stderr)
        )
        try:
            tmp.rmdir()
        except OSError:
            shutil.rmtree(tmp, ignore_errors=True)
        return outcome


def main() -> None:
    # Unwinding ends the cases, which have their own process groups and so do not get the signal.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    plan = Plan(**json.load(sys.stdin))
    try:
        # The build may have left something under this name.
        Path(plan.results).unlink(missing_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix="cases-", ignore_cleanup_errors=True) as scratch,
            Path(plan.results).open("x") as results,
        ):
            _Shard(plan, os.path.realpath(scratch), results).run()
    except OSError as error:
        sys.exit(str(error))
