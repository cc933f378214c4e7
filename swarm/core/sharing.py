"""Making a new state fit for a shared remote, which others can read, and which may refuse a commit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from swarm.core.lifecycle import hold
from swarm.core.model import Model
from swarm.core.state import State
from swarm.core.task import Hold, Stage

_T = TypeVar("_T")
# The fields that quote an agent or a command's output, and those that hold records with such fields.
_QUOTING = ("reason", "summary", "feedback", "lesson", "detail", "findings", "evidence", "problem")
_HOLDING = ("runs", "verdict", "criteria", "pauses")


def _masked(value: _T, mask: Callable[[str], str]) -> _T:
    found: object = value
    if isinstance(value, str):
        found = mask(value)
    elif isinstance(value, tuple):
        found = tuple(_masked(each, mask) for each in value)
    elif isinstance(value, dict):
        found = {key: _masked(each, mask) for key, each in value.items()}
    elif isinstance(value, Model):
        found = value.but(
            **{key: _masked(each, mask) for key, each in vars(value).items() if key in _QUOTING + _HOLDING}
        )
    return found  # type: ignore[return-value]


def mask_output(state: State, mask: Callable[[str], str]) -> None:
    for id in list(state.tasks.touched):
        state.put(_masked(state.tasks[id], mask))
    state.pool, state.queue = _masked(state.pool, mask), _masked(state.queue, mask)
    state.events = tuple(replace(event, detail=mask(event.detail)) for event in state.events)


def hold_refused(state: State, refusals: Mapping[str, str]) -> None:
    """Work that the remote does not take, such as a huge file, stays in one clone. It holds up only its own task."""
    for task in [state.tasks[id] for id in state.tasks.touched]:
        why = task.work and refusals.get(task.work.commit)
        if why and not task.finished and not task.hold and why not in task.feedback:
            state.put(hold(task.but(stage=Stage.DO, feedback=(*task.feedback, why)), Hold.MACHINE, why))
            state.say(task.id, "held", why)
