"""Checking the target's history against the ledger's receipts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from swarm.control.project import Project
from swarm.core.state import Receipt, State
from swarm.git.repository import Repository


@dataclass(frozen=True)
class Audit:
    ok: bool
    branch: str
    moves: int
    changes: int
    reviewed: int
    problems: list[str]
    notes: list[str]


def audit(project: Project) -> Audit:
    repo, target = project.repo, project.target
    # The tip first: a move that it shows has its intent in the ledger by now.
    tip, state = target.tip(), project.ledger.read()
    since = state.meta.since.get(target.branch)
    trailers = target.landed(tip)
    ours = target.landed(tip, since) if since and repo.resolve(since) else trailers if since else []
    receipts = [*state.receipts.values(), *filter(None, [state.queue.intent])]
    members = {member.commit: member for receipt in receipts for member in receipt.members}
    on_target = {commit for _, commit in trailers}
    moves = [receipt for receipt in receipts if receipt.gated.commit in on_target]
    problems = [
        f"{commit[:12]} has the trailer of {task}, but no gate receipt"
        for task, commit in ours
        if commit not in members or members[commit].task != task
    ]
    problems += [f"{task} landed {n} times" for task, n in Counter(task for task, _ in ours).items() if n > 1]
    problems += [problem for receipt in moves for problem in _faults(repo, receipt)]
    problems += _unbacked(state, set(members), on_target)
    notes = [
        f"{member.task} landed as {member.commit[:12]}, which someone has since taken off {target.branch}"
        for receipt in state.receipts.values()
        for member in receipt.members
        if receipt.branch == target.branch and member.commit not in on_target
    ]
    if earlier := len(trailers) - len(ours):
        notes.append(f"{earlier} commits with a trailer are older than this ledger's work on {target.branch}")
    landed = [member for receipt in moves for member in receipt.members]
    reviewed = sum(member.verdict is not None for member in landed)
    return Audit(not problems, target.branch, len(moves), len(landed), reviewed, problems, notes)


def _faults(repo: Repository, receipt: Receipt) -> Iterator[str]:
    parent = receipt.base
    for member in receipt.members:
        if repo.resolve(f"{member.commit}^") != parent:
            yield f"{member.commit[:12]} of {member.task} is not where its receipt says"
        parent, verdict = member.commit, member.verdict
        judged = verdict and verdict.approved and (verdict.change, verdict.text_digest)
        if receipt.needs_verdicts and judged != (member.change.commit, member.text_digest):
            yield f"{member.commit[:12]} of {member.task} has no approving verdict for its change and text"
    if parent != receipt.gated.commit:
        yield f"the target moved to {parent[:12]}, but the gate passed {receipt.gated.commit[:12]}"


def _unbacked(state: State, with_receipt: set[str], on_target: set[str]) -> Iterator[str]:
    for task in state.tasks.values():
        landed_here = any(run.result == "landed" for run in task.runs)
        if task.commit and landed_here and task.commit not in with_receipt | on_target:
            yield f"{task.id} is done as {task.commit[:12]}, which has no receipt and is not on the target"
