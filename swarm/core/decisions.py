"""What a person can decide about a task."""

from swarm.core import leases
from swarm.core.config import Config
from swarm.core.errors import SwarmError
from swarm.core.lifecycle import MOST_FEEDBACK, advance
from swarm.core.state import State
from swarm.core.task import Change, Hold, Spec, Stage, Task, Verdict
from swarm.core.text import clip


def _open(state: State, id: str) -> Task:
    task = state.find(id)
    if task.stage is Stage.DONE or state.is_landing(task.id):
        raise SwarmError(f"{task.id} {'is done' if task.finished else 'is landing right now'}, so it is too late")
    return task


def _held(state: State, id: str, *kinds: Hold) -> Task:
    task = _open(state, id)
    if task.hold not in kinds:
        raise SwarmError(f"{task.id} is not held for {' or '.join(kinds)}", "`swarm inbox` shows what waits for you.")
    return task.but(hold=None, reason="")


def cancel(state: State, id: str) -> None:
    task = _open(state, id)
    leases.revoke(state, task.id)
    state.put(task.but(stage=Stage.CANCELLED, hold=None, reason="", not_before=0))
    state.say(task.id, "cancelled")


def retry(state: State, id: str) -> None:
    task = _open(state, id)
    if not task.hold and task.stage is not Stage.CANCELLED and not task.not_before:
        raise SwarmError(
            f"{task.id} has no failure to retry",
            f"`swarm task show {task.id}` says where it stands.",
        )
    stage = Stage.DO if task.stage is Stage.CANCELLED else task.stage
    state.put(task.but(stage=stage, hold=None, reason="", not_before=0, attempts=0, doer_runs=0, setbacks={}))
    state.say(task.id, "retried")


def approve(state: State, id: str) -> None:
    task = _held(state, id, Hold.APPROVAL)
    assert task.work
    state.put(task.but(approved=task.work.commit))
    state.say(task.id, "approved by a person")


def reject(state: State, id: str, why: str) -> None:
    task = _held(state, id, Hold.APPROVAL)
    feedback = (*task.feedback, f"A person rejected the change: {clip(why)}")[-MOST_FEEDBACK:]
    state.put(task.but(stage=Stage.DO, feedback=feedback))
    state.say(task.id, "rejected by a person", why)


def answer(state: State, id: str, text: str) -> None:
    question = state.find(id).reason
    task = _held(state, id, Hold.QUESTION)
    state.put(task.but(answers=(*task.answers, f"Q: {question}\nA: {clip(text)}")))
    state.say(task.id, "answered", text)


def submit(state: State, spec: Spec, change: Change, config: Config, now: float) -> None:
    """A change of a person's own. Their word stands in for a verdict and an approval, but never for the gate."""
    if spec.id in state.tasks:
        raise SwarmError(f"there is already a task {spec.id}")
    verdict = Verdict(approved=True, change=change.commit, text_digest=spec.text_digest, findings=("By a person.",))
    state.put(
        advance(Task(spec=spec, work=change, summary=spec.body, verdict=verdict, approved=change.commit), config, now)
    )
    state.meta = state.meta.but(revision=state.meta.revision + 1)
    state.say(spec.id, "queued", spec.title)
