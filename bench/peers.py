"""32 tasks, 16 workers, an agent of 1 s and a gate of 1 s, on swarm and on two other tools from PyPI.

In `pair`, two of the changes pass alone and fail together, and each task has one attempt.
"""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from yard import SWARM, WRITE, Yard, wait_for, yard

PEERS = {"alluvium": "alluvium-swarm==0.5.1", "mergetrain": "mergetrain==3.7.1"}
INSTALLED = Path(__file__).parents[1] / ".peers"
IDS = [f"t{n:02}" for n in range(32)]


@dataclass(frozen=True)
class Figures:
    seconds: float
    landed: int
    gates: int


def program(name: str) -> str:
    folder = INSTALLED / name
    if not (folder / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", PEERS[name]], check=True)
    return str(folder / "bin" / name)


def gate(place: Yard, pair: bool) -> str:
    return place.script("gate", f"echo >> {place.log}/gates; sleep 1; " + ("! ls t05.txt t20.txt" if pair else "true"))


def landed(place: Yard, repository: Path) -> int:
    return len(re.findall(r"^t\d\d\.txt$", place.run("git", "ls-tree", "--name-only", "main", cwd=repository), re.M))


def swarm(place: Yard, pair: bool) -> Figures:
    place.configure(f"sleep 1; {WRITE}", gate(place, pair), {"attempts": 1} if pair else {})
    place.add(IDS)
    began = time.monotonic()
    place.run(SWARM, "up", "-n", "16", "--until-done", check=not pair)
    return Figures(time.monotonic() - began, landed(place, place.repo), len(place.lines("gates")))


def alluvium(place: Yard, pair: bool) -> Figures:
    agent = place.script("agent", 'sleep 1; id=$(cat "$ALLUVIUM_TASK_DIR"/input/*); echo $id > $id.txt')
    place.run(program("alluvium"), "init")
    (place.repo / "config.toml").write_text(
        f'[agent]\ncommand = ["{agent}"]\n[integration]\nrun_tests = ["{gate(place, pair)}"]\n'
        "[safety]\nmax_workers = 16\n"
        "inbox_settle_seconds = 0\nscan_interval_seconds = 0\nintegrator_interval_seconds = 0\n"
    )
    for id in IDS:
        (place.repo / "inbox" / f"{id}.md").write_text(id)
    began = time.monotonic()
    with place.serving(program("alluvium"), "serve"):
        wait_for(lambda: landed(place, place.repo / "repo") == len(IDS) - pair, 180, 0.1)
        return Figures(time.monotonic() - began, landed(place, place.repo / "repo"), len(place.lines("gates")))


def mergetrain(place: Yard, pair: bool) -> Figures:
    """It is only a queue, so the workers are threads. For `pair`, it makes one pass once all changes are queued."""
    tool, origin, turn = program("mergetrain"), place.root / "origin.git", Lock()
    place.start_repository()
    place.run("git", "init", "-q", "--bare", str(origin))
    place.run("git", "remote", "add", "origin", str(origin))
    place.run(tool, "init", "--project", "b", "--write")
    config = place.repo / ".mergetrain.yaml"
    gates = f"gates: [{{name: t, run: {gate(place, pair)}}}]\n"
    config.write_text(re.sub(r"^gates:.*\n(?:[ #-].*\n)*", "", config.read_text(), flags=re.M) + gates)
    place.run("sh", "-c", "git add -A && git commit -qm Configure && git push -qu origin main")

    def work(id: str) -> None:
        tree = place.root / id
        with turn:
            place.run("git", "worktree", "add", "-q", "-b", id, str(tree), "main")
        place.run("sh", "-c", f"sleep 1; echo {id} > {id}.txt; git add -A; git commit -qm {id}", cwd=tree)
        place.run(tool, "enqueue", "--task", id, "--branch", id, "--worktree", str(tree), "--auto")

    began = time.monotonic()
    with ThreadPoolExecutor(16) as workers:
        if pair:
            list(workers.map(work, IDS))
            place.run(tool, "daemon", "--once", check=False)
            return Figures(time.monotonic() - began, landed(place, origin), len(place.lines("gates")))
        with place.serving(tool, "daemon", "--interval", "1"):
            list(workers.map(work, IDS))
            wait_for(lambda: landed(place, origin) == len(IDS), 60, 0.1)
            return Figures(time.monotonic() - began, len(IDS), len(place.lines("gates")))


def repeat(system: Callable[[Yard, bool], Figures], pair: bool, times: int) -> str:
    runs = []
    for _ in range(times):
        with yard() as place, suppress(TimeoutError):
            runs.append(system(place, pair))
    if not runs:
        return "it did not finish"
    stuck = f"; {times - len(runs)} of {times} did not finish" * (len(runs) < times)

    def spread(values: list[int]) -> str:
        return " to ".join(map(str, sorted({min(values), max(values)})))

    seconds = statistics.median(run.seconds for run in runs)
    landings, gates = spread([run.landed for run in runs]), spread([run.gates for run in runs])
    return f"{seconds:.1f} s; {landings} land in {gates} gate runs{stuck}"


if __name__ == "__main__":
    print("| System | bulk | pair |\n|---|---|---|")
    print(f"| swarm | {repeat(swarm, False, 5)} | {repeat(swarm, True, 5)} |", flush=True)
    if "--alone" not in sys.argv:
        for name in PEERS:
            program(name)
        print(f"| {PEERS['mergetrain']} | {repeat(mergetrain, False, 3)} | {repeat(mergetrain, True, 1)} |", flush=True)
        print(f"| {PEERS['alluvium']} | {repeat(alluvium, False, 1)} | {repeat(alluvium, True, 1)} |")
