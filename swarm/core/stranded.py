"""Work that a node saved but could not send to the daemon."""

from swarm.core.agent import Ending
from swarm.core.job import Ticket
from swarm.core.state import State
from swarm.core.task import Change, Role, Stage, Task


def _is_missing_work(state: State, task: Task) -> bool:
    if task.stage not in (Stage.DO, Stage.CANCELLED) or task.id in state.locks or not task.runs:
        return False
    last = task.runs[-1]
    return last.role is Role.DOER and last.result in (Ending.INTERRUPTED, Ending.MACHINE_FAULT) and not last.work


def sought(state: State) -> list[Ticket]:
    return [Ticket(task=task.id, token=task.token) for task in state.tasks.values() if _is_missing_work(state, task)]


def adopt(state: State, ticket: Ticket, change: Change, node: str) -> None:
    """Only if nobody has had the task since."""
    task = state.tasks.get(ticket.task)
    if task and task.token == ticket.token and _is_missing_work(state, task):
        state.put(task.but(work=change, runs=(*task.runs[:-1], task.runs[-1].but(work=change.commit))))
        state.say(task.id, "recovered", f"the work that {node} had saved")
