"""Running many short commands in parallel, each in a process group of its own and with a timeout.

A command here may take a millisecond, so this uses plain threads and pipes, and no supervisor for each.
A command is over when it has exited and its output is closed, as with a shell's `$(...)`. Cutting the output off at
the exit would make the result depend on a race with whatever still writes.
"""

import errno
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from swarm.core.oracle_outcome import Capture, Ending, Outcome

T = TypeVar("T")

_CHUNK = 65_536
_GLANCE = 0.1  # Seconds between looks at whether the pool was stopped.
_SHELL_CODES = {errno.ENOENT: 127, errno.ENOTDIR: 127, errno.EACCES: 126, errno.ENOEXEC: 126}


class _Stopped(Exception):
    pass


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._stopped = False

    def each(self, items: Iterable[T], work: Callable[[T], None]) -> None:
        """Calls `work`, which may call `run`, from several threads. Any exception ends all commands first."""
        remaining, turn = iter(list(items)), threading.Lock()

        def drain() -> None:
            while not self._stopped:
                with turn:
                    try:
                        item = next(remaining)
                    except StopIteration:
                        return
                work(item)

        with ThreadPoolExecutor(self._jobs) as threads:
            try:
                finished, _ = wait([threads.submit(drain) for _ in range(self._jobs)], return_when=FIRST_EXCEPTION)
                for thread in finished:
                    thread.result()
            except BaseException:
                self._stopped = True
                raise

    def run(self, argv: Sequence[str], env: Mapping[str, str], timeout: float, capture: Capture) -> Outcome:
        """`env["TMPDIR"]` must be this run's alone: it marks the processes that leave the group."""
        try:
            process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno not in _SHELL_CODES:
                raise
            capture.stderr(os.fsencode(f"{argv[0]}: {error.strerror}"))
            return capture.outcome(Ending.EXITED, _SHELL_CODES[error.errno])
        ending = None
        with process:
            try:
                ending = self._follow(process, time.monotonic() + timeout, capture)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                if ending is not Ending.EXITED:
                    _end_strays(env["TMPDIR"])
        return capture.outcome(ending, process.returncode if process.returncode >= 0 else 128 - process.returncode)

    def _follow(self, process: subprocess.Popen[bytes], deadline: float, capture: Capture) -> Ending:
        assert process.stdout and process.stderr
        sinks = {process.stdout.fileno(): capture.stdout, process.stderr.fileno(): capture.stderr}
        pipes = select.poll()
        for pipe in sinks:
            pipes.register(pipe, select.POLLIN)
        while sinks or process.poll() is None:
            if self._stopped:
                raise _Stopped
            pause = min(deadline - time.monotonic(), _GLANCE)
            if pause <= 0:
                return Ending.TIMEOUT if process.poll() is None else Ending.LINGERED
            if not sinks:
                _await_exit(process, pause)
                continue
            for pipe, _ in pipes.poll(pause * 1000):
                if not (chunk := os.read(pipe, _CHUNK)):
                    pipes.unregister(pipe)
                    del sinks[pipe]
                elif not sinks[pipe](chunk):
                    return Ending.FLOODED
        return Ending.EXITED


def _await_exit(process: subprocess.Popen[bytes], seconds: float) -> None:
    try:
        handle = os.pidfd_open(process.pid)
    except (AttributeError, OSError):
        # This polls, and its first sleep is as long as a whole trivial case.
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        return
    exited = select.poll()
    exited.register(handle, select.POLLIN)
    exited.poll(seconds * 1000)
    os.close(handle)


def _end_strays(marker: str) -> None:
    """`timeout` and `setsid` take a hung program out of its group, where it would slow down every later case."""
    import psutil

    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            stray = psutil.Process(pid)
            if stray.environ().get("TMPDIR") == marker:
                stray.kill()
