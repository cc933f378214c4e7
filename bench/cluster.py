"""What a cluster gains, and what a job pays for it. All processes run on this machine, with only loopback."""

import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise

from yard import SWARM, WRITE, Yard, wait_for, yard

ADDRESS = "tls://127.0.0.1:8786"
AGENTS, SLEEP, ROUNDS = 2, 10, 5  # On each node; in seconds; the tasks for each agent.
JOBS = 60
NOW = "date +%s.%N"


@contextmanager
def cluster(place: Yard, nodes: int, agents: int) -> Iterator[None]:
    place.run(SWARM, "cluster", "certs")
    with (place.repo / "swarm.toml").open("a") as config:
        config.write(f'[cluster]\naddress = "{ADDRESS}"\n')
    with ExitStack() as running:
        running.enter_context(place.serving(SWARM, "cluster", "scheduler", "--tls"))
        for number in range(nodes):
            node = (SWARM, "cluster", "node", ADDRESS, "--name", f"node-{number}", "--agents", str(agents))
            running.enter_context(place.serving("env", f"SWARM_HOME={place.root}/node-{number}", *node))
        wait_for(lambda: sum("has joined" in line for line in place.lines("out")) == nodes)
        yield


def throughput(nodes: int) -> float:
    """Tasks landed a minute, from the first agent's start to the daemon's exit."""
    tasks = nodes * AGENTS * ROUNDS
    with yard() as place:
        place.add([f"t{number}" for number in range(tasks)])
        place.configure(doer=f'{NOW} >> "$LOG/starts"; sleep {SLEEP}; {WRITE}')
        with cluster(place, nodes, AGENTS):
            seconds = land(place, tasks, workers=64) - min(map(float, place.lines("starts")))
    return 60 * tasks / seconds


def land(place: Yard, tasks: int, workers: int) -> float:
    """Returns when the daemon exited."""
    place.run(SWARM, "up", "-n", str(workers), "--until-done")
    ended = time.time()
    landed = place.run("git", "log", "--format=%(trailers:key=Swarm-Task,valueonly)").split()
    assert len(set(landed)) == len(landed) == tasks
    return ended


def cycle(remote: bool) -> list[float]:
    """Seconds from one agent's start to the next one's, with one worker, and agents that take no time.

    Each task waits for the one before to land. So a cycle has two jobs, an agent's and a gate's, each on a new commit.
    """
    with yard() as place, ExitStack() as running:
        place.add(ids := [f"t{number}" for number in range(JOBS + 1)])
        for before, id in pairwise(ids):
            task = place.repo / f"tasks/{id}.md"
            task.write_text(f"---\ndepends_on: [{before}]\n---\n{task.read_text()}")
        place.configure(doer=f'{NOW} >> "$LOG/starts"; {WRITE}')
        if remote:
            running.enter_context(cluster(place, 1, 1))
        land(place, len(ids), workers=1)
        return [later - earlier for earlier, later in pairwise(map(float, place.lines("starts")))]


def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    one, four = throughput(1), throughput(4)
    print(f"{AGENTS} agents a node and {ROUNDS} tasks an agent, each of which sleeps {SLEEP} s, over TLS:")
    print(f"  1 node {one:.1f} tasks a minute, 4 nodes {four:.1f}: {four / one:.2f} times (at least 3.5 is the aim)")
    local, remote = (1000 * statistics.median(cycle(remote)) for remote in (False, True))
    print(f"An agent's job, a gate's job and a landing, median of {JOBS}:")
    print(f"  local {local:.0f} ms, on a node {remote:.0f} ms: {(remote - local) / 2:.0f} ms more a job (at most 150)")


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        main()
    else:
        apart = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")
        sys.exit(subprocess.run((*apart, sys.executable, "-u", __file__)).returncode)
