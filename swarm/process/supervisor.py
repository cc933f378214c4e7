"""Runs one command, and ends all that it started once it exits or the daemon dies. For use without bubblewrap.

Usage: supervisor.py LIFELINE COMMAND...
LIFELINE is the read end of a pipe that only the daemon can write to. One of these runs for each job,
so it imports little, and nothing of swarm's.
"""

import os
import select
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def end_all(group: int) -> None:
    """Orphans become our children, so killing children until there are none reaches every descendant."""
    kill(-group)
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                if not [child for child in children() if kill(child)]:
                    return
                os.wait()
    except ChildProcessError:
        return


def main(lifeline: int, command: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    os.write(1, b".")
    try:
        restored = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=restored)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    try:
        while lifeline not in select.select([lifeline, signals], [], [])[0]:
            os.read(signals, 4096)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
        return 128 + signal.SIGKILL
    finally:
        end_all(child)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
