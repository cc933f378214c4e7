"""What the merge queue does next.

Changes are stacked on the target, each as one commit, and all that is known is known about a commit. The rules:

1. The longest green prefix lands.
2. A change that is red with nothing under it becomes a suspect. It leaves the stack, and the rest go on.
3. A suspect is gated again. If it passes, that was a flake, and it goes back on the stack.
4. It is blamed only if its base is green, and some run has passed since it failed: else the machine may be broken.
5. On a red base nobody is blamed. A change that does not mend the base is parked until the base is mended.
   So is one whose base failed while it did, however briefly: it starts afresh.
6. Runs that can no longer matter are cancelled, and `probes` fills the free gate slots.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from swarm.core.config import GateConfig
from swarm.core.probes import Line

LONGEST_GATHER = 120
TOO_UNLUCKY = 0.005  # Once a row of suspects is this unlikely, the base is gated to see whether anything can pass.


@dataclass(frozen=True)
class Link:
    task: str
    commit: str
    parent: str
    failed_before: bool = False


@dataclass
class Record:
    green: bool = False  # The latest run.
    reds: int = 0  # In a row.
    red_since: float = 0
    red_at: float = 0  # When the latest red run ended, even if a green one has followed.


@dataclass
class Evidence:
    records: defaultdict[str, Record] = field(default_factory=lambda: defaultdict(Record))
    healthy_at: float = 0  # When the latest green run started.
    bad: float = 0.02  # A first guess, which one change outweighs.
    judged: float = 1

    def add(self, commit: str, green: bool, started: float, ended: float) -> None:
        old = self.records[commit]
        if green:
            self.records[commit] = Record(green=True, red_at=old.red_at)
            self.healthy_at = max(self.healthy_at, started)
        else:
            since = old.red_since if old.reds else ended
            self.records[commit] = Record(reds=old.reds + 1, red_since=since, red_at=ended)

    def count(self, bad: bool) -> None:
        """Recent changes weigh most, so batches grow again after a bad spell."""
        self.bad, self.judged = self.bad * 0.995 + bad, self.judged * 0.995 + 1

    def risk(self, suspects: int = 0) -> float:
        """That a change is bad, if these suspects are."""
        return min(max((self.bad + suspects) / (self.judged + suspects), 0.0002), 0.9)


@dataclass(frozen=True)
class Land:
    links: Sequence[Link]


@dataclass(frozen=True)
class Suspect:
    link: Link


@dataclass(frozen=True)
class Clear:
    link: Link


@dataclass(frozen=True)
class Blame:
    link: Link


@dataclass(frozen=True)
class Park:
    link: Link


@dataclass(frozen=True)
class Gate:
    start: Sequence[str]
    cancel: Sequence[str]


Move = Land | Suspect | Clear | Blame | Park | Gate


@dataclass(frozen=True)
class View:
    base: str
    stack: Sequence[Link]
    suspects: Sequence[Link]
    running: Collection[str]
    gathering: bool = False  # More changes are about to arrive.
    probe_base: bool = False
    waiting: int = 0  # Changes in the queue, if that is more than fit on the stack.


def next_move(view: View, evidence: Evidence, gate: GateConfig) -> Move:
    known = evidence.records
    greens = [i for i, link in enumerate(view.stack[: gate.batch], 1) if known[link.commit].green]
    if greens:
        return Land(view.stack[: greens[-1]])
    if view.stack and known[view.stack[0].commit].reds:
        return Suspect(view.stack[0])
    for link in view.suspects:
        own, base = known[link.commit], known[link.parent]
        if own.green:
            return Clear(link)
        if own.reds <= gate.retries:
            continue
        if base.reds > gate.retries or (base.green and base.red_at >= own.red_since):
            return Park(link)
        if base.green and evidence.healthy_at >= own.red_since:
            return Blame(link)
    return _runs(view, evidence, gate)


def _runs(view: View, evidence: Evidence, gate: GateConfig) -> Gate:
    known = evidence.records
    red = next((i for i, link in enumerate(view.stack, 1) if known[link.commit].reds), None)
    live = view.stack[:red]
    urgent = [view.base] if view.probe_base else []
    for link in view.suspects:
        if known[link.commit].reds <= gate.retries:
            urgent.append(link.commit)
        elif not known[link.parent].green or not live or evidence.risk() ** (len(view.suspects) - 1) < TOO_UNLUCKY:
            urgent.append(link.parent)
    useful = {view.base, *urgent, *(link.commit for link in live)}
    kept = [commit for commit in view.running if commit in useful]
    start = [commit for commit in dict.fromkeys(urgent) if commit not in kept][: gate.parallel - len(kept)]
    if red or not view.gathering:
        usual = 0.9 if known[view.base].reds > gate.retries else evidence.risk(len(view.suspects))
        apart = [i for i, link in enumerate(live, 1) if link.failed_before]
        waiting = max(view.waiting, len(view.stack))
        line = Line(len(live), usual, red is not None, apart, waiting, gate.parallel, gate.batch)
        asked = [0]
        for i, link in enumerate(live, 1):
            # A prefix that is over a batch beyond the last cannot land, so it is no reason to leave a slot idle.
            if (link.commit in kept or known[link.commit].green) and i - asked[-1] <= gate.batch:
                asked.append(i)
        free = gate.parallel - len(kept) - len(start)
        chosen = (live[i - 1].commit for i in line.choose(asked[1:], free))
        start += [commit for commit in chosen if commit not in kept and not known[commit].green]
    return Gate(start, [commit for commit in view.running if commit not in useful])


def gather_until(arrivals: Sequence[float], expected: int, gate_seconds: float, batch: int, busy: bool) -> float:
    """When to start on changes that no run covers yet. Starting on the first would fill the slots with tiny batches.

    `expected` counts the changes that are still being made or reviewed.
    """
    if not arrivals or not expected or len(arrivals) >= batch:
        return 0
    # While the queue is `busy` with a run, these could not land before its end anyway.
    return min(arrivals) + max(gate_seconds if busy else min(gate_seconds / 2, LONGEST_GATHER), 0.2)
