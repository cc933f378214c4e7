"""What the end of a run means for its task. Handing in and releasing the lease are one swap."""

from dataclasses import dataclass

from swarm.core import budget, leases, pauses
from swarm.core.agent import Ending, Outcome
from swarm.core.config import Config
from swarm.core.job import Snapshot
from swarm.core.lifecycle import NEW_TEXT, advance, backoff, delay, fail, hold, reconsider, record, set_back, to_doer
from swarm.core.pauses import MACHINE
from swarm.core.state import Lease, State, Trouble
from swarm.core.task import Hold, Role, Run, Stage, Task, Verdict
from swarm.core.text import clip, gist, span

_TROUBLES = {
    Ending.LIMITED: Trouble.LIMITED,
    Ending.LOGGED_OUT: Trouble.LOGGED_OUT,
    Ending.PROVIDER_DOWN: Trouble.PROVIDER_DOWN,
}
_FULL_CONTEXT = "A run filled its context. Read less at a time, and report `more` with notes before that happens."


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    snapshot: Snapshot | None = None  # None if no doer ran, so that earlier work stands.
    faults: tuple[str, ...] = ()  # Of the change: broken guards, or a failed check.
    launched: bool = True  # An agent was started, so there may be a cost.


@dataclass(frozen=True)
class _Step:
    task: Task
    word: str
    detail: str = ""


def hand_in(state: State, lease: Lease, result: Result, config: Config, now: float) -> None:
    held = leases.release(state, lease)
    own_fault = _note_health(state, lease, result.outcome, config, now)
    task = state.tasks[lease.task]
    # A holder that lost its lease submits nothing. Its work is still the newest if nobody else has had the task.
    if result.snapshot and task.token == lease.token and task.stage in (Stage.DO, Stage.CANCELLED):
        summary = result.outcome.report.summary or result.snapshot.messages or task.summary
        task = task.but(work=result.snapshot.change, summary=clip(summary, 4000))
    if not held:
        step = _Step(task, "set aside", "the task has ended" if task.finished else "the lease was lost")
    elif result.outcome.ending is not Ending.FINISHED:
        step = _unfinished(task, lease.role, result.outcome, own_fault, config, now)
    elif lease.role is Role.DOER:
        step = _after_doer(task, lease, result, config, now)
    elif lease.identity != task.identity:
        step = _Step(task, "outdated", "the task's text changed meanwhile")
    else:
        step = _after_judge(task, lease.role, result, config, now)
    _write_down(state, lease, result, step, config, now)


def _write_down(state: State, lease: Lease, result: Result, step: _Step, config: Config, now: float) -> None:
    ending = result.outcome.ending
    usage = budget.priced(result.outcome.usage, lease, config) if lease.agent and result.launched else None
    change = result.snapshot and result.snapshot.change
    run = Run(role=lease.role, result=step.word, detail=step.detail, started=lease.started, log=lease.log)
    run = run.but(seconds=round(now - lease.started, 3), agent=lease.agent, runtime=lease.runtime, usage=usage)
    state.put(record(step.task, run.but(work=change and change.commit)))
    if usage:
        pool = budget.charge(state.pool, lease, usage, ending in (Ending.INTERRUPTED, Ending.TIMED_OUT), now)
        if lease.role is Role.DOER and ending is not Ending.INTERRUPTED and ending not in _TROUBLES:
            blind = ending is Ending.FINISHED and usage.cost_usd is None and config.limits.in_dollars
            pool = pool.but(fruitless_runs=pool.fruitless_runs + 1, blind_runs=pool.blind_runs + blind)
        state.pool = pool
    state.say(lease.task, step.word, gist(step.detail))
    if step.task.hold:
        state.say(lease.task, "held", step.task.reason)


def _note_health(state: State, lease: Lease, outcome: Outcome, config: Config, now: float) -> bool:
    """Returns whether a crash or a machine fault, if it was one, counts against the task."""
    if outcome.ending is Ending.INTERRUPTED:
        return False
    if outcome.ending is Ending.MACHINE_FAULT:
        return pauses.crashed(state, MACHINE, lease, outcome.detail, config.limits, now)
    pauses.worked(state, MACHINE, lease)
    if not lease.agent:
        return True
    if trouble := _TROUBLES.get(outcome.ending):
        pauses.pause(state, lease.agent, lease, trouble, outcome.detail, config.limits, now, outcome.until or 0)
    elif outcome.ending is Ending.CRASHED:
        return pauses.crashed(state, lease.agent, lease, outcome.detail, config.limits, now)
    else:
        pauses.worked(state, lease.agent, lease)
        window, quota = outcome.window, config.limits.quota
        if window and quota and window.used >= quota:
            why = f"{window.used:.0%} of the subscription's window is used, and limits.quota is {quota:.0%}"
            pauses.pause(state, lease.agent, lease, Trouble.LIMITED, why, config.limits, now, window.resets or 0)
    return True


def _unfinished(task: Task, role: Role, outcome: Outcome, own_fault: bool, config: Config, now: float) -> _Step:
    limits, ending = config.limits, outcome.ending
    why = f"The {role} run {'crashed' if ending is Ending.CRASHED else 'ended early'}: {outcome.detail or ending}"
    broke = own_fault and ending in (Ending.CRASHED, Ending.TIMED_OUT)
    if ending is Ending.MACHINE_FAULT and own_fault:
        task = _wait(to_doer(task, limits) if role is Role.DOER else task, Hold.MACHINE, outcome.detail, config, now)
    elif role is Role.DOER and broke:
        task = delay(fail(task, limits, why), now + backoff(limits, task.attempts + 1))
    elif role is Role.DOER and ending is Ending.CONTEXT_FULL:
        # With nothing to show, a fresh context would only fill up in the same way.
        task = (to_doer if task.work else fail)(task, limits, _FULL_CONTEXT)
    elif role is Role.DOER:
        task = to_doer(task, limits)
    elif ending is Ending.INTERRUPTED:
        task = set_back(task, Hold.RUNS, "Its review was interrupted, and starts again.")
    elif broke or ending is Ending.CONTEXT_FULL:
        task = _wait(task, Hold.REVIEW, why, config, now)
    else:
        task = set_back(task, Hold.RUNS, why)
    return _Step(task, ending, outcome.detail)


def _wait(task: Task, kind: Hold, why: str, config: Config, now: float) -> Task:
    task = set_back(task, kind, why)
    return delay(task, now + backoff(config.limits, task.setbacks[kind]))


def _after_doer(task: Task, lease: Lease, result: Result, config: Config, now: float) -> _Step:
    report, limits = result.outcome.report, config.limits
    if report.question:
        question = clip(report.question, 2000)
        return _Step(hold(task, Hold.QUESTION, question), "asked", question)
    if report.more:
        return _Step(to_doer(task, limits), "goes on", report.summary or "")
    if report.sleep:
        return _Step(delay(to_doer(task, limits), now + report.sleep), "sleeps", span(report.sleep))
    if not task.work:
        words = result.outcome.detail or report.summary
        why = "The run changed nothing." + (f" Its last words:\n{words}" if words else "")
        return _Step(fail(task, limits, why), "no change", why)
    if not lease.identity.endswith(task.spec.text_digest):
        # No judge looks for all that the guards do. The new text may allow what they found, so it costs no attempt.
        task = to_doer(task, limits, NEW_TEXT, *result.faults) if result.faults else reconsider(task, config, now)
        return _Step(task, "outdated", "the task's text changed meanwhile")
    if result.faults:
        return _Step(fail(task, limits, *result.faults), "broke a guard", "\n".join(result.faults))
    fresh = {kind: times for kind, times in task.setbacks.items() if kind is Hold.CONFLICTS}
    return _Step(advance(task.but(feedback=(), setbacks=fresh), config, now), "handed in", task.summary)


def _after_judge(task: Task, role: Role, result: Result, config: Config, now: float) -> _Step:
    report = result.outcome.report
    if result.faults:
        return _Step(fail(task, config.limits, *result.faults), "failed a check", "\n".join(result.faults))
    if role is Role.CHECK:
        return _Step(advance(task.but(checked=task.identity), config, now), "checked")
    if report.verdict is None:
        why = f"The reviewer gave no verdict. {result.outcome.detail}"
        return _Step(_wait(task, Hold.REVIEW, why, config, now), "no verdict", result.outcome.detail)
    assert task.work
    findings = tuple(clip(finding, 2000) for finding in (report.findings or ())[:20])
    approved = report.verdict == "approve"
    verdict = Verdict(approved=approved, change=task.work.commit, text_digest=task.spec.text_digest, findings=findings)
    task = task.but(verdict=verdict)
    if approved:
        return _Step(advance(task, config, now), "approved", "\n".join(findings))
    findings = findings or (report.summary or "it gave no reason",)
    feedback = (f"The reviewer rejected the change: {finding}" for finding in findings)
    return _Step(fail(task, config.limits, *feedback), "rejected", "\n".join(findings))
