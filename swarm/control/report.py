"""`swarm report`: what landed, what needs a person, and what it cost."""

import time
from dataclasses import dataclass, replace

from swarm.control.project import Project
from swarm.control.status import TaskStatus, overview
from swarm.core import retrospect
from swarm.core.retrospect import Cause, Cost, Landing, TimeSpent
from swarm.core.score import Score
from swarm.workspace.secrets import known_secrets


@dataclass(frozen=True)
class Report:
    since: float | None
    until: float
    branch: str
    landed: list[Landing]
    held: list[TaskStatus]  # Now, whatever the period.
    paused: str | None
    blocked: str | None  # Why nothing can land.
    open: int
    failures: list[Cause]
    cost: Cost
    time: list[TimeSpent]
    oracle_before: Score | None
    oracle: Score | None


def report(project: Project, since: float = 0) -> Report:
    """A report is made to be passed on, so what agents and commands said is masked."""
    now, state, mask = overview(project), project.ledger.read(), known_secrets(project.repo, project.config)
    runs, branch = retrospect.period(state, since), now.target.branch
    landed = retrospect.landings(runs)
    scores = sorted((each for each in state.scores.values() if each.branch == branch), key=lambda each: each.measured)
    earlier = [score for score in scores if score.measured < since] or scores[:1]
    return Report(
        since=since or None,
        until=time.time(),
        branch=branch,
        landed=landed,
        held=[replace(task, reason=task.reason and mask(task.reason)) for task in now.tasks if task.hold],
        paused=now.daemon.paused and mask(now.daemon.paused),
        blocked=mask(now.queue.problem) if now.queue.problem and now.queue.tasks else None,
        open=len(now.unfinished),
        failures=retrospect.causes(runs, mask),
        cost=retrospect.cost(runs, len(landed)),
        time=retrospect.time_spent(runs),
        oracle_before=earlier[-1] if earlier else None,
        oracle=scores[-1] if scores else None,
    )
