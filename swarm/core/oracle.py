"""The oracle's verdict on a case, from what the reference and the candidate did."""

import signal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest

from swarm.core.oracle_outcome import KEPT, Ending, Outcome
from swarm.core.oracle_signature import first_error, signature
from swarm.core.text import clip, one_line, printable

_CRASHES = {
    128 + number: number.name
    for number in (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)
}
_WIDTH = 120


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True, slots=True)
class CaseResult:
    status: Status
    reason: str = ""  # A failure's signature, or why the case was skipped.
    detail: tuple[str, ...] = ()  # A few short lines on this very case.

    @property
    def signature(self) -> str | None:
        return self.reason if self.status is Status.FAIL else None


Results = Mapping[str, CaseResult]  # By the case's path.
PASSED = CaseResult(Status.PASS)


def having(status: Status, results: Results) -> list[str]:
    return [case for case, result in results.items() if result.status is status]


def regressions(before: Results, after: Results) -> list[str]:
    """Sets are compared, never counts: fixing two cases does not pay for breaking one."""
    return [case for case in having(Status.PASS, before) if case not in after or after[case].status is not Status.PASS]


def skipped(reference: Outcome) -> CaseResult:
    """For a reference that gave no answer."""
    match reference.ending:
        case Ending.UNSTABLE:
            reason = "the reference gave two different results"
        case Ending.TIMEOUT | Ending.LINGERED | Ending.FLOODED:
            reason = "the reference did not finish within oracle.timeout"
        case Ending.EXITED:
            reason = f"the reference exited with {reference.code}"
    return CaseResult(Status.SKIP, reason)


def unbuilt(how: str, output: str) -> CaseResult:
    """Every case fails alike: a candidate that does not build yet is one piece of work."""
    lines = (one_line(line, _WIDTH) for line in clip(output, 2000).splitlines()[-10:])
    return CaseResult(Status.FAIL, signature("build failed", first_error(output)), (f"oracle.build {how}", *lines))


def compare(case: str, reference: Outcome, candidate: Outcome) -> CaseResult:
    if not reference.answered:
        return skipped(reference)
    if candidate.agrees(reference):
        return PASSED
    # What a program had printed when it was cut off is a matter of timing, so it is left out of the signature.
    match candidate.ending:
        case Ending.TIMEOUT | Ending.UNSTABLE:
            return CaseResult(Status.FAIL, "timeout", ("still running after oracle.timeout",))
        case Ending.LINGERED:
            return CaseResult(Status.FAIL, "left a process running", ("it held the output open until oracle.timeout",))
        case Ending.FLOODED:
            return CaseResult(Status.FAIL, "too much output", tuple(_difference(reference, candidate)))
        case Ending.EXITED:
            return _mismatch(case, reference, candidate)


def _mismatch(case: str, reference: Outcome, candidate: Outcome) -> CaseResult:
    message = first_error(candidate.stderr, ignore=set(printable(reference.stderr).splitlines()))
    detail = [f"stderr: {one_line(message)}"] if message else []
    kind = "wrong output"
    if candidate.code != reference.code:
        kind = f"crash ({_CRASHES[candidate.code]})" if candidate.code in _CRASHES else "wrong exit code"
        detail.append(f"exit code {candidate.code}, expected {reference.code}")
        # It may be the reference that is wrong, such as an interpreter that cannot find its script.
        if reference.code and (said := first_error(reference.stderr)):
            detail.append(f"the reference's stderr: {one_line(said)}")
    return CaseResult(Status.FAIL, signature(kind, message, case), (*detail, *_difference(reference, candidate)))


def _difference(reference: Outcome, candidate: Outcome) -> Iterable[str]:
    if reference.digest == candidate.digest:
        return ()
    pairs = zip_longest(_lines(reference.stdout), _lines(candidate.stdout), fillvalue="")
    for number, (expected, actual) in enumerate(pairs, 1):
        if expected != actual:
            column = next(at for at, (one, other) in enumerate(zip_longest(expected, actual)) if one != other)
            start = max(0, column - _WIDTH // 2)
            return (f"stdout line {number}: expected {_quote(expected, start)}, got {_quote(actual, start)}",)
    return (f"stdout differs after its first {KEPT} bytes: {candidate.size} bytes, expected {reference.size}",)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + [last]


def _quote(line: str, start: int) -> str:
    # repr shows what would otherwise be invisible: a missing newline, a trailing space, a control character.
    if not line:
        return "nothing"
    return ("…" if start else "") + repr(line[start : start + _WIDTH]) + ("…" if line[start + _WIDTH :] else "")
