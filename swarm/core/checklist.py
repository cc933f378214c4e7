"""A task's acceptance criteria, each beside what its doer and its reviewer said of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from swarm.core.agent import Criterion
from swarm.core.task import Task


@dataclass(frozen=True)
class Item:
    criterion: str
    doer: bool | None  # None if it did not say.
    reviewer: bool | None
    evidence: str  # The reviewer's, or else the doer's.


def checklist(task: Task) -> list[Item]:
    asked = task.spec.acceptance
    doer, reviewer = _by_text(asked, task.criteria), _by_text(asked, task.verdict.criteria if task.verdict else ())
    items = []
    for text in dict.fromkeys((*asked, *doer, *reviewer)):
        claim, ruling = doer.get(text), reviewer.get(text)
        evidence = next((each.evidence for each in (ruling, claim) if each and each.evidence), "")
        items.append(Item(text, claim.met if claim else None, ruling.met if ruling else None, evidence))
    return items


def _by_text(asked: Sequence[str], account: Sequence[Criterion]) -> dict[str, Criterion]:
    """An agent may reword a criterion. If it answered as many as were asked, their order tells which is which."""
    if len(account) == len(asked) and {each.criterion for each in account} != set(asked):
        return dict(zip(asked, account, strict=True))
    return {each.criterion: each for each in account}
