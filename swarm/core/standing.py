"""Where a task stands, and why, in the words that people and scripts see."""

from enum import StrEnum
from typing import NamedTuple

from swarm.core import budget
from swarm.core.config import LimitsConfig
from swarm.core.state import State
from swarm.core.task import Hold, Stage, Task
from swarm.core.text import listing, span

DRAFT = "its file says that it is a draft"


class Status(StrEnum):
    WAITING = "waiting"
    READY = "ready"
    WORKING = "working"
    REVIEWING = "reviewing"
    QUEUED = "queued"
    SLEEPING = "sleeping"
    HELD = "held"
    DONE = "done"
    CANCELLED = "cancelled"


class Standing(NamedTuple):
    status: Status
    reason: str = ""
    hold: Hold | None = None


def standing(state: State, task: Task, limits: LimitsConfig, now: float) -> Standing:
    """Holds that follow from a budget or a dependency are not stored, so they lift as soon as their cause does."""
    if task.finished and task.hold is not Hold.REWRITTEN:
        return Standing(Status.DONE if task.stage is Stage.DONE else Status.CANCELLED, task.reason)
    if task.hold:
        return Standing(Status.HELD, task.reason, task.hold)
    if task.not_before > now:
        return Standing(Status.SLEEPING, f"for {span(task.not_before - now)} more. {task.reason}".strip())
    if task.stage is Stage.QUEUE:
        return Standing(Status.QUEUED, task.reason or state.queue.problem or "")
    if task.stage is Stage.REVIEW:
        if task.id not in state.locks and (refusal := budget.review_refusal(state.pool, task, limits, now)):
            return Standing(Status.HELD, refusal, Hold.BUDGET)
        return Standing(Status.REVIEWING, task.reason)
    if task.id in state.locks:
        return Standing(Status.WORKING)
    if task.spec.draft:
        return Standing(Status.WAITING, DRAFT)
    needed = [state.tasks[id] for id in task.prerequisites if not state.tasks[id].is_done]
    if cancelled := [each.id for each in needed if each.stage is Stage.CANCELLED]:
        return Standing(Status.HELD, f"it depends on {listing(cancelled)}, which was cancelled", Hold.DEPENDENCY)
    if needed:
        return Standing(Status.WAITING, f"for {listing(each.id for each in needed)}")
    if refusal := budget.task_refusal(task, limits, state.pool):
        return Standing(Status.HELD, refusal, Hold.BUDGET)
    return Standing(Status.READY, task.reason)
