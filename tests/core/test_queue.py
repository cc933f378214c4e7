"""The queue's rules, against a model of the gate. A commit is named by the changes in it."""

from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.core.config import GateConfig
from swarm.core.queue import Blame, Clear, Evidence, Gate, Land, Link, Park, Suspect, View, gather_until, next_move

MEND = "m"


class Model:
    """Makes each move as the merge queue does. `random` picks what ends or arrives next, and what goes wrong."""

    def __init__(self, changes, gate, random, bad="", clashes=(), red_base=False, flakes=0, lost=0):
        self.gate, self.random, self.flakes, self.lost = gate, random, flakes, lost
        self.bad, self.clashes, self.red_base = set(bad), clashes, red_base
        self.coming, self.line, self.base = list(changes), [], ""
        self.suspects, self.parked, self.blamed = {}, [], []
        self.running, self.passed, self.flaked = {}, set(), []
        self.evidence, self.clock = Evidence(), count(1)
        for _ in range(gate.retries + 1):
            self.evidence.add("", not red_base, 0, 0)

    def sound(self, commit):
        clash = any(set(pair) <= set(commit) for pair in self.clashes)
        return self.bad.isdisjoint(commit) and not clash and (MEND in commit or not self.red_base)

    def view(self):
        if self.evidence.records[self.base].green:
            self.line, self.parked = self.line + self.parked, []
        stack, top = [], self.base
        for change in self.line[: self.gate.batch * self.gate.parallel]:
            stack.append(Link(change, top + change, top))
            top += change
        gathering = bool(self.coming) and self.random.random() < 0.3
        return View(self.base, stack, [*self.suspects.values()], [*self.running], gathering)

    def run(self):
        for _ in range(2000):
            match next_move(self.view(), self.evidence, self.gate):
                case Land(links):
                    assert links[0].parent == self.base and links[-1].commit in self.passed
                    assert len(links) <= self.gate.batch
                    self.base, self.line = links[-1].commit, self.line[len(links) :]
                    for _ in links:
                        self.evidence.count(bad=False)
                case Suspect(link):
                    self.line.remove(link.task)
                    self.suspects[link.task] = link
                case Clear(link):
                    self.line.append(self.suspects.pop(link.task).task)
                case Blame(link):
                    assert self.sound(link.parent) and not self.sound(link.commit)
                    self.blamed.append(self.suspects.pop(link.task).task)
                    self.evidence.count(bad=True)
                case Park(link):
                    del self.evidence.records[link.commit]
                    self.parked.append(self.suspects.pop(link.task).task)
                case Gate(start, cancel):
                    self.launch(start, cancel)
                    if not self.running and not self.coming:
                        assert not self.line and not self.suspects, "changes wait, and no run is under way"
                        return self
                    self.next_event()
        raise AssertionError("the queue never ends")

    def launch(self, start, cancel):
        for commit in cancel:
            del self.running[commit]
        for commit in start:
            assert commit not in self.running
            self.running[commit] = next(self.clock)
        assert len(self.running) <= self.gate.parallel

    def next_event(self):
        if self.coming and (not self.running or self.random.random() < 0.7):
            self.line += [self.coming.pop(0) for _ in range(self.random.randint(1, len(self.coming)))]
            return
        commit = self.random.choice([*self.running])
        started, green = self.running.pop(commit), self.sound(commit)
        if self.lost and self.random.random() < 0.3:  # A fault of the machine's: the run shows nothing.
            self.lost -= 1
            return
        # More flakes on one commit than `retries` are, by definition, a failure.
        if green and self.flakes and self.flaked.count(commit) < self.gate.retries and self.random.random() < 0.3:
            self.flakes, green = self.flakes - 1, False
            self.flaked.append(commit)
        if green:
            self.passed.add(commit)
        self.evidence.add(commit, green, started, next(self.clock))


SOME = st.sampled_from("abcdefghijkl")
GATES = st.builds(GateConfig, parallel=st.integers(1, 5), batch=st.integers(1, 8), retries=st.integers(0, 2))


@settings(max_examples=300)
@given(
    changes=st.permutations("abcdefghijkl" + MEND).flatmap(lambda each: st.integers(1, 13).map(lambda n: each[:n])),
    gate=GATES,
    random=st.randoms(use_true_random=True),
    bad=st.sets(SOME, max_size=4),
    clashes=st.lists(st.sets(SOME, min_size=2, max_size=2), max_size=2),
    red_base=st.booleans(),
    flakes=st.integers(0, 4),
    lost=st.integers(0, 4),
)
def test_only_green_commits_land_and_only_the_guilty_are_blamed(
    changes, gate, random, bad, clashes, red_base, flakes, lost
):
    model = Model(changes, gate, random, bad, clashes, red_base, flakes, lost).run()
    assert sorted([*model.base, *model.blamed, *model.parked]) == sorted(changes)
    if red_base and MEND not in changes:
        assert sorted(model.parked) == sorted(changes)
    else:
        assert model.sound(model.base) and not model.parked
        assert not any(model.sound(model.base + change) for change in model.blamed)


def shown(*runs):
    """Evidence of runs, one after the other."""
    evidence = Evidence()
    for at, (commit, green) in enumerate(runs):
        evidence.add(commit, green, 2 * at + 1, 2 * at + 2)
    return evidence


A = Link("a", "a", "base")
SUSPECTED = View("base", [], [A], [])
RED_TWICE = [("base", True), ("a", False), ("a", False)]


def test_nobody_is_blamed_until_a_run_has_passed_since():
    assert next_move(SUSPECTED, shown(*RED_TWICE), GateConfig()) == Gate(["base"], [])
    assert next_move(SUSPECTED, shown(*RED_TWICE, ("base", True)), GateConfig()) == Blame(A)


def test_failures_from_while_the_base_failed_too_blame_nobody():
    assert next_move(SUSPECTED, shown(*RED_TWICE, ("base", False), ("base", True)), GateConfig()) == Park(A)


def test_a_change_that_may_mend_a_red_base_gets_its_retries():
    evidence = shown(("base", False), ("base", False), ("a", False))
    assert next_move(SUSPECTED, evidence, GateConfig()) == Gate(["a"], [])


def test_a_green_prefix_too_long_to_land_does_not_stall_the_queue():
    stack = [Link("a", "a", ""), Link("b", "ab", "a")]
    assert next_move(View("", stack, [], []), shown(("ab", True)), GateConfig(batch=1)) == Gate(["a"], [])


def test_gathering_ends_however_many_changes_keep_arriving():
    assert gather_until([100], expected=3, gate_seconds=80, batch=32, busy=False) > 100
    assert gather_until([100, 5000], expected=3, gate_seconds=80, batch=32, busy=False) < 100 + 80
    assert gather_until([100], expected=0, gate_seconds=80, batch=32, busy=False) == 0
    assert gather_until([100, 101], expected=3, gate_seconds=80, batch=2, busy=False) == 0
