"""Times `swarm oracle run` on trivial cases, with a warm cache, against `xargs -P`. Usage: oracle.py [CASES [ROUNDS]]

Both start the same candidate through `sh -c`, once for each case and on every core. They take turns, and the median
round counts. Memory is the most that swarm and all its processes hold at once, measured in a round of its own.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from swarm.process.cases import cores

MOST_RATIO, MOST_MB = 1.5, 150
SWARM = (sys.executable, "-P", "-m", "swarm", "oracle", "run")
XARGS = ("sh", "-c", f"""xargs -P {cores()} -n 1 sh -c 'cat "$0"' < ../list""")
CONFIG = """
[roles.doer]
runtime = "command"
command = "true"

[oracle]
cases = "cases/*"
reference = 'cat "$SWARM_CASE"'
candidate = 'cat "$SWARM_CASE"'
"""


class Scratch:
    def __init__(self, folder: Path, cases: int) -> None:
        self.root = folder / "repo"
        self.env = {"PATH": os.defpath, "HOME": str(folder), "SWARM_HOME": str(folder / "state")}
        paths = [self.root / "cases" / str(number) for number in range(cases)]
        paths[0].parent.mkdir(parents=True)
        for path in paths:
            path.write_text(f"{path.name}\n")
        (folder / "list").write_text("".join(f"{path}\n" for path in paths))
        (self.root / "swarm.toml").write_text(CONFIG)
        self.timed(("sh", "-c", "git init -q -b main && git add ."))

    def timed(self, command: tuple[str, ...]) -> tuple[float, float]:
        """Seconds on the clock, and of CPU."""
        start, before = time.perf_counter(), _cpu()
        subprocess.run(command, cwd=self.root, env=self.env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start, _cpu() - before

    def peak_mb(self) -> float:
        peak = 0
        with psutil.Popen(SWARM, cwd=self.root, env=self.env, stdout=subprocess.DEVNULL) as top:
            while top.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(map(_resident, (top, *top.children(recursive=True)))))
                time.sleep(0.05)
        return peak / 1e6


def _cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def main(cases: int = 10_000, rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(Path(folder), cases)
        cold, _ = scratch.timed(SWARM)
        turns = [(scratch.timed(XARGS), scratch.timed(SWARM)) for _ in range(rounds)]
        megabytes = scratch.peak_mb()
    xargs, swarm = ([statistics.median(turn[who][kind] for turn in turns) for kind in (0, 1)] for who in (0, 1))
    print(f"{cases:,} trivial cases on {cores()} cores, median of {rounds}; the first run, with no cache: {cold:.1f} s")
    for name, (wall, cpu) in (("xargs -P", xargs), ("swarm oracle run", swarm)):
        print(f"{name:<18}{wall:6.2f} s, {cpu:6.2f} s of CPU")
    print(f"{'ratio':<18}{swarm[0] / xargs[0]:6.2f}    {swarm[1] / xargs[1]:6.2f} (goal on the clock: {MOST_RATIO})")
    print(f"{'memory':<18}{megabytes:6.0f} MB (goal: under {MOST_MB})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
