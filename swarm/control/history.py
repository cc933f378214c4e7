"""All that is known of one task: its text, its standing, and its runs."""

import time
from dataclasses import dataclass

from swarm.control.project import Project
from swarm.control.status import TaskStatus, task_status
from swarm.core.task import Run, Spec, Verdict


@dataclass(frozen=True)
class History(TaskStatus):
    spec: Spec
    base: str | None  # Of the saved work.
    summary: str
    feedback: tuple[str, ...]
    answers: tuple[str, ...]
    verdict: Verdict | None
    runs: list[Run]  # With absolute paths to their logs. One that is under way comes last.


def history(project: Project, id: str) -> History:
    state, now = project.picture().state, time.time()
    task = state.find(id)
    runs = list(task.runs)
    if lease := state.locks.get(task.id):
        run = Run(role=lease.role, result="running", started=lease.started, log=lease.log, agent=lease.agent)
        runs.append(run.but(seconds=round(now - lease.started, 3), runtime=lease.runtime))
    return History(
        **vars(task_status(state, task, project.limits, now)),
        spec=task.spec,
        base=task.work.base if task.work else None,
        summary=task.summary,
        feedback=task.feedback,
        answers=task.answers,
        verdict=task.verdict,
        runs=[run.but(log=run.log and str(project.home.logs / run.log)) for run in runs],
    )
