"""Turning the target's failing cases into tasks.

1. A failing case belongs to one task at most. A held or cancelled task keeps its cases, so they are not filed again.
2. A task gives up a case that passes, or that has begun to fail in another way. With none left, it closes.
3. Cases that belong to no task are grouped by signature, smallest first, and a large group is split.
4. What a finished task leaves failing is its signature's next generation. Past the cap, that waits for a person.
5. A target that does not build is one task, and says nothing of the others.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count as numbers

from swarm.core import leases
from swarm.core.lifecycle import finish, hold
from swarm.core.oracle import Results, Status
from swarm.core.oracle_config import OracleConfig
from swarm.core.oracle_report import Report
from swarm.core.oracle_suite import File
from swarm.core.score import Score, Tally
from swarm.core.state import State
from swarm.core.task import Failure, Hold, Spec, Stage, Task
from swarm.core.text import count, digest, listing, one_line, printable


@dataclass(frozen=True)
class Survey:
    """Every case's result on one commit."""

    commit: str
    results: Results
    files: Mapping[str, File]
    held_out: Collection[str]
    builds: bool = True

    @property
    def visible(self) -> Report:
        # The ledger is JSON, which cannot hold a name that is not UTF-8.
        shown = (case for case in self.results if case not in self.held_out and printable(case) == case)
        return Report({case: self.results[case] for case in shown}, self.files)

    def updated(self, results: Results) -> "Survey":
        return replace(self, results={**self.results, **results})

    def score(self, branch: str, oracle: OracleConfig, now: float) -> Score:
        totals = Counter((case in self.held_out, result.status) for case, result in self.results.items())
        visible, held = (
            Tally(passed=totals[side, Status.PASS], failed=totals[side, Status.FAIL], skipped=totals[side, Status.SKIP])
            for side in (False, True)
        )
        score = Score(commit=self.commit, branch=branch, measured=now, builds=self.builds, visible=visible)
        return score.but(held_out=held) if oracle.holdout else score


def note_score(state: State, score: Score) -> None:
    if old := state.scores.get(score.commit):
        score = score.but(measured=old.measured)
    if score != old:
        state.scores[score.commit] = score
        state.say(None, "oracle", str(score))


def awaited(state: State, oracle: OracleConfig) -> list[Task]:
    """The tasks of `oracle.after` that are not done."""
    return [task for task in map(state.find, oracle.after) if task.stage is not Stage.DONE]


def close_fixed(state: State, survey: Survey) -> None:
    if not survey.builds:
        return
    results = survey.visible.results
    for task in list(state.tasks.values()):
        if not (failure := task.spec.failure) or task.finished or state.is_landing(task.id):
            continue
        failing = {case: results[case].signature for case in task.spec.cases if case in results}
        # A change that is handed in has been paid for, and may fix the new failure too.
        judged = task.stage is not Stage.DO
        own = tuple(case for case, now in failing.items() if now and (judged or now == failure.signature))
        if failure.unbuilt or not own:
            why = f"its cases {'fail in another way' if any(failing.values()) else 'no longer fail'}"
            why = f"{'the candidate builds' if failure.unbuilt else why} on {survey.commit[:12]}"
            leases.revoke(state, task.id)
            state.put(finish(task, None).but(reason=f"closed, because {why}"))
            state.say(task.id, "closed", why)
        elif own != task.spec.cases:
            state.put(task.but(spec=task.spec.but(cases=own)))


def unfiled(state: State, survey: Survey, oracle: OracleConfig, landed: Collection[str] = ()) -> list[Spec]:
    """The tasks that are due. `landed` has the ids on the target, which a fresh clone's ledger does not know."""
    if not oracle.tasks or awaited(state, oracle):
        return []
    owned: set[str] = set()
    generations: dict[tuple[str, str], int] = {}
    for task in state.tasks.values():
        if not (failure := task.spec.failure) or failure.unbuilt == survey.builds:
            continue
        if task.stage is not Stage.DONE and failure.unbuilt:
            return []
        for case in task.spec.cases:
            key = (failure.signature, case)
            generations[key] = max(generations.get(key, 0), failure.generation)
            # A cancelled task speaks only for the failure that it was about.
            now = survey.results.get(case)
            if not task.finished or (task.stage is Stage.CANCELLED and now and now.signature == failure.signature):
                owned.add(case)

    taken = {id.casefold() for id in (*state.tasks, *landed)}
    after = tuple(dict.fromkeys(state.find(id).id for id in oracle.after))
    specs, most = [], oracle.max_cases_per_task
    for group in survey.visible.groups(Status.FAIL):
        free = defaultdict(list)
        for case in group.cases if survey.builds else group.cases[:most]:
            if case not in owned:
                free[generations.get((group.reason, case), 0) + 1].append(case)
        parts = [(age, cases[at : at + most]) for age, cases in free.items() for at in range(0, len(cases), most)]
        ids = (id for id in _ids(group.reason) if id not in taken)
        for part, (generation, cases) in enumerate(parts, 1):
            size, unbuilt = survey.files[cases[0]].size, not survey.builds
            failure = Failure(signature=group.reason, generation=generation, part=part, size=size, unbuilt=unbuilt)
            spec = Spec(id=next(ids), title="", depends_on=after, cases=tuple(cases), failure=failure)
            specs.append(spec.but(title=_title(failure, cases[0]), body=_body(failure, cases[0], survey, len(parts))))
    return specs


def file(state: State, specs: Collection[Spec], oracle: OracleConfig) -> None:
    if not specs:
        return
    state.meta = state.meta.but(revision=state.meta.revision + 1)
    state.say(None, f"the oracle filed {count(len(specs), 'task')}", listing(spec.id for spec in specs))
    for spec in specs:
        assert spec.failure
        task = Task(spec=spec)
        if spec.failure.generation > oracle.generations:
            task = hold(task, Hold.ATTEMPTS, f"its cases still fail after oracle.generations ({oracle.generations})")
            state.say(task.id, "held", task.reason)
        state.put(task)


def _ids(signature: str) -> Iterator[str]:
    """The end of a message says most about it. The digest tells apart those that differ only in punctuation."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"\b(PATH|N|error)\b", " ", signature.partition(": ")[2]).lower())
    slug = "-".join((words or re.findall(r"[a-z0-9]+", signature.lower()))[-2:])[:24].strip("-")
    first = f"oracle-{slug}-{digest(signature)[:6]}"
    return (f"{first}-{number}" if number > 1 else first for number in numbers(1))


def _title(failure: Failure, smallest: str) -> str:
    if failure.unbuilt:
        return "Make the candidate build"
    message = re.sub(r"^(PATH(:N)?: )?(error: )?", "", failure.signature.partition(": ")[2])
    return one_line(f"Fix {one_line(smallest, 50)}: {message or failure.signature}", 100)


def _body(failure: Failure, smallest: str, survey: Survey, parts: int) -> str:
    shown = "".join(f"\n    {line}" for line in (failure.signature, *survey.results[smallest].detail))
    if failure.unbuilt:
        return f"`oracle.build` fails, so no case can run:\n{shown}\n\nMake it succeed. The cases need not pass yet."
    paragraphs = [
        f"The candidate differs from the reference on this task's cases. On the smallest, {smallest}:\n{shown}",
        "Fix the cause in the candidate, with no special handling of these cases. The change lands only if at least "
        "one more of them passes. `swarm oracle run CASE` runs one.",
        "Other tasks have other cases with this signature. Keep to yours." * (parts > 1),
        f"This is generation {failure.generation}: earlier tasks left these failing." * (failure.generation > 1),
    ]
    return "\n\n".join(filter(None, paragraphs))
