"""Running cases through the reference and the candidate.

The two never share a job. A shard only reports what a command did; caching and comparing happen here, outside the
sandbox. So a candidate can neither read the answers nor write them, and forging its report gains it nothing.
"""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from anyio.to_thread import run_sync
from pydantic import TypeAdapter, ValidationError

from swarm.core.config import CONFIG_FILE
from swarm.core.errors import SwarmError
from swarm.core.job import JobResult, Step, Stop
from swarm.core.model import Command, argv
from swarm.core.oracle import CaseResult, compare, skipped, unbuilt
from swarm.core.oracle_config import OracleConfig
from swarm.core.oracle_outcome import KEPT, Outcome
from swarm.core.oracle_suite import Suite
from swarm.core.text import last_line, one_line, shell_text
from swarm.oracle import shard
from swarm.oracle.cache import Cache
from swarm.process.cases import cores

BUILD = "oracle.build"
_REFERENCE = "oracle.reference"
_CANDIDATE = "oracle.candidate"
_RESULTS_FILE = "oracle.jsonl"
_RECORD = TypeAdapter(tuple[int, Outcome])
_LONGEST_RECORD = 16 * KEPT
_SPARE_STDOUT = 1 << 20
_MOST_STDERR = 64 << 20
_PROBES = 3


class Venue(Protocol):
    """A tree to run in: a commit in a slot, or the working tree."""

    @property
    def exchange(self) -> Path:
        """A folder that the steps may write."""

    async def run(self, steps: tuple[Step, ...]) -> JobResult: ...


class Unbuilt(Exception):
    """The tree does not build, which gives every case the same `result`."""

    def __init__(self, result: CaseResult) -> None:
        self.result = result


class Incomplete(SwarmError):
    """The cases did not all get their turn, and the tree may be to blame."""


@dataclass(frozen=True)
class Expected:
    suite: Suite
    outcomes: Mapping[str, Outcome]  # Without their text, which is read from the cache when a case fails.


class Engine:
    def __init__(self, oracle: OracleConfig, cache: Cache, *, build_timeout: float, shard_timeout: float) -> None:
        self._oracle, self._cache = oracle, cache
        self._shard_timeout = shard_timeout
        self._build = (Step(name=BUILD, argv=argv(oracle.build), timeout=build_timeout),) if oracle.build else ()

    async def expected(self, venue: Venue, suite: Suite, cases: Collection[str]) -> Expected:
        """What the reference does on `cases`. It runs in `venue`, which holds `suite`, for those not in the cache."""
        known = await run_sync(lambda: dict(self._cached(suite, cases)))
        if missing := tuple(case for case in cases if case not in known):
            plan = replace(self._plan(venue, self._oracle.reference, missing), twice=True)
            try:
                await self._run(venue, _REFERENCE, plan, self._build)
            except Unbuilt as failure:
                await self._probe(venue, suite, replace(plan, cases=missing[:_PROBES]), failure)
                raise
            fresh = await run_sync(lambda: dict(self._keep(suite, plan)))
            await run_sync(self._check_started, suite, fresh, "")
            known |= fresh
        return Expected(suite, known)

    async def compare(self, venue: Venue, expected: Expected) -> dict[str, CaseResult]:
        results = {case: skipped(outcome) for case, outcome in expected.outcomes.items() if not outcome.answered}
        if cases := tuple(case for case in expected.outcomes if case not in results):
            # One limit for all cases, so that the plan tells nothing of any one answer.
            most = 2 * max(expected.outcomes[case].size for case in cases) + _SPARE_STDOUT
            plan = self._plan(venue, self._oracle.candidate, cases)
            plan = replace(plan, most_stdout=most, most_stderr=_MOST_STDERR)
            await self._run(venue, _CANDIDATE, plan, self._build)
            results |= await run_sync(lambda: dict(self._verdicts(expected, plan)))
        return results

    def _plan(self, venue: Venue, command: Command, cases: tuple[str, ...]) -> shard.Plan:
        jobs = min(cores(), len(cases))
        return shard.Plan(argv(command), cases, self._oracle.timeout, jobs, str(venue.exchange / _RESULTS_FILE))

    async def _run(self, venue: Venue, name: str, plan: shard.Plan, build: tuple[Step, ...]) -> None:
        step = Step(name=name, argv=shard.command(plan), stdin=plan.encode(), timeout=self._shard_timeout)
        result = await venue.run((*build, step))
        if result.exit.ok:
            return
        if result.exit.stop is Stop.UNSTARTED:
            raise SwarmError(result.failure)
        if result.step == BUILD:
            raise Unbuilt(unbuilt(result.exit.how, result.exit.output))
        if result.step == name and result.exit.stop is Stop.TIMEOUT:
            raise Incomplete(
                f"{name} {result.exit.how}, before all {len(plan.cases)} cases had run",
                "Look for cases that hang, with `swarm oracle run`. gate.timeout limits the time for all of them.",
            )
        raise Incomplete(result.failure)

    async def _probe(self, venue: Venue, suite: Suite, plan: shard.Plan, failure: Unbuilt) -> None:
        """Tries the reference on a tree that does not build. It may need that build, so nothing is kept."""
        await self._run(venue, _REFERENCE, plan, ())
        note = f"\nBefore that, the {failure.result.reason}"
        await run_sync(lambda: self._check_started(suite, dict(_outcomes(plan)), note))

    def _check_started(self, suite: Suite, outcomes: Mapping[str, Outcome], note: str) -> None:
        """One case may well exit with 127. It is the reference that is broken if it has never answered any."""
        unstarted = min((case for case, outcome in outcomes.items() if outcome.unstarted), default=None)
        if unstarted is None or any(outcome.answered for outcome in outcomes.values()):
            return
        if any(outcome.answered for _, outcome in self._cached(suite, suite.cases)):
            return
        outcome = outcomes[unstarted]
        raise SwarmError(
            f"{CONFIG_FILE}: {_REFERENCE} could not start: on {one_line(unstarted)} it exited with {outcome.code}"
            + f": {last_line(outcome.stderr)}".rstrip(": ")
            + note,
            f"Install what it runs, or correct it: {one_line(shell_text(self._oracle.reference))}",
        )

    def _cached(self, suite: Suite, cases: Collection[str]) -> Iterator[tuple[str, Outcome]]:
        for case in cases:
            if outcome := self._cache.reference(suite, case):
                yield case, outcome.without_text()

    def _keep(self, suite: Suite, plan: shard.Plan) -> Iterator[tuple[str, Outcome]]:
        for case, outcome in _outcomes(plan):
            if outcome.lasting:
                self._cache.keep_reference(suite, case, outcome)
            yield case, outcome if outcome.unstarted else outcome.without_text()

    def _verdicts(self, expected: Expected, plan: shard.Plan) -> Iterator[tuple[str, CaseResult]]:
        for case, outcome in _outcomes(plan):
            reference = expected.outcomes[case]
            if not outcome.agrees(reference) and (whole := self._cache.reference(expected.suite, case)):
                reference = replace(reference, stdout=whole.stdout, stderr=whole.stderr)
            yield case, compare(case, reference, outcome)


def _outcomes(plan: shard.Plan) -> Iterator[tuple[str, Outcome]]:
    """Reads a shard's results one at a time. The commands could have put anything there, a link or a pipe included."""
    waiting = dict(enumerate(plan.cases))
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError, ValidationError, KeyError), os.fdopen(os.open(plan.results, flags), "rb") as file:
        regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        while regular and waiting and (line := file.readline(_LONGEST_RECORD)):
            place, outcome = _RECORD.validate_json(line)
            yield waiting.pop(place), outcome
    if waiting:
        raise Incomplete(
            f"the results of {len(waiting)} of {len(plan.cases)} cases were lost",
            "The oracle's commands should write only to $TMPDIR and the tree.",
        )
