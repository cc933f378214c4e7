"""A person's decisions that need more than the ledger."""

from collections.abc import Callable
from functools import partial

from swarm.control.project import Project
from swarm.core import decisions, proposals, roster
from swarm.core.errors import SwarmError
from swarm.core.state import State
from swarm.core.task import Change, Hold, Stage
from swarm.planning import filing


def approve(project: Project, id: str, check: Callable[[State], None] = lambda state: None) -> list[str]:
    """`check` may refuse, in the same swap."""

    def decide(state: State) -> None:
        check(state)
        decisions.approve(state, id)

    said = project.decide(decide)
    for task in filing.accepted(project.ledger.read()):
        filing.write(project.folder, task)
        said += project.decide(partial(proposals.filed, id=task.id))
    return said


def retry(project: Project, id: str | None, note: str, run: int | None) -> list[str]:
    """With no id, every held task but those that wait for an answer or an approval."""
    work = _work_of(project, id, run) if id and run else None

    def decide(state: State) -> None:
        for each in [id] if id else decisions.failed(state):
            decisions.retry(state, each, note, work)

    return project.decide(decide) or ["No task is held for a failure."]


def _work_of(project: Project, id: str, number: int) -> Change:
    runs = project.picture().state.find(id).runs
    commit = runs[number - 1].work if number <= len(runs) else None
    if not commit or not (base := project.repo.resolve(f"{commit}^")):
        having = ", ".join(str(n) for n, run in enumerate(runs, 1) if run.work) or "none"
        raise SwarmError(f"run {number} of {id} left no saved work", f"The runs that did: {having}.")
    return Change(base=base, commit=commit)


def scale(project: Project, workers: int) -> list[str]:
    if not project.attended():
        raise SwarmError("no daemon is running", f"Start one: `swarm up -n {max(workers, 1)}`.")
    return project.decide(partial(roster.scale, workers=workers))


def say(project: Project, id: str, text: str, now: bool = False) -> list[str]:
    said = project.decide(partial(decisions.say, id=id, text=text, now=now))
    state = project.ledger.read()
    task = state.find(id)
    if not now and task.hold in (None, Hold.MERGE) and (task.id in state.locks or task.stage is not Stage.DO):
        said.append("Its change is under way, and may land with no further run. `--now` restarts it.")
    return said
