"""`swarm oracle run`: the comparison in the tree that a person, or an agent, is working in."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import anyio

from swarm.core.config import CONFIG_FILE
from swarm.core.environment import inherited, without_provider_keys
from swarm.core.errors import SwarmError
from swarm.core.job import Exit, JobResult, Step
from swarm.core.oracle import Results
from swarm.core.oracle_config import OracleConfig
from swarm.core.oracle_report import Report
from swarm.core.oracle_suite import Suite, chosen, no_cases
from swarm.git.repository import Repository
from swarm.oracle import hiding, suites
from swarm.oracle.cache import Cache
from swarm.oracle.engine import BUILD, Engine, Unbuilt
from swarm.process.supervised import supervise
from swarm.project.config_file import load_config
from swarm.workspace.home import Home


class _WorkingTree:
    """A Venue with no sandbox: the commands are the caller's own. Nothing resets it, so one build serves all jobs."""

    def __init__(self, root: Path, exchange: Path, env: Mapping[str, str], oracle: OracleConfig) -> None:
        self.exchange, self._oracle = exchange, oracle
        self._root, self._env = root, env
        self._build: Exit | None = None

    async def run(self, steps: tuple[Step, ...]) -> JobResult:
        for step in steps:
            if step.name == BUILD:
                exit = self._build = self._build or await self._step(step)
            else:
                exit = await self._step(step)
            if not exit.ok:
                break
        return JobResult(step=step.name, exit=exit)

    async def _step(self, step: Step) -> Exit:
        env = {**self._env, "TMPDIR": tempfile.mkdtemp(dir=self.exchange), "PWD": str(self._root)}
        step = hiding.confined(step, self._oracle, env.get("PATH", ""), self._root, self.exchange)
        return await supervise(step, cwd=self._root, env=env, log=Path(os.devnull), family="oracle:")


def compare_here(folder: Path, names: Sequence[str], *, fresh: bool = False) -> Report:
    """Runs the cases that `names` choose, as seen from `folder`, or else all of them."""
    with closing(Repository.find(folder)) as repo:
        config = load_config(repo.root / CONFIG_FILE)
        if not (oracle := config.oracle):
            raise SwarmError(
                f"{repo.root / CONFIG_FILE} has no [oracle] table",
                "Add one, with `cases`, `reference` and `candidate`.",
            )
        suite = suites.in_working_tree(repo, oracle)
    if not suite.cases:
        raise no_cases(oracle, f"in {repo.root}", "Correct the pattern, or add cases. Ignored files do not count.")
    cases = chosen(suite.cases, {name: os.path.relpath(folder / name, repo.root) for name in names})

    with tempfile.TemporaryDirectory(prefix="swarm-oracle-", ignore_cleanup_errors=True) as scratch:
        cache = Cache(_writable(Home.of(repo.common_dir).cache) or Path(scratch))
        if fresh:
            cache.clear()
        # Whoever started this can stop it, so the only limit is one that no run of these cases can reach.
        limit = 60 + len(cases) * 2 * (oracle.timeout + 1)
        engine = Engine(oracle, cache, build_timeout=config.gate.timeout, shard_timeout=limit)
        env = without_provider_keys(inherited(os.environ), config.gate.pass_env)
        results = anyio.run(_compare, engine, _WorkingTree(repo.root, Path(scratch), env, oracle), suite, cases)
        cache.prune(suite)
    return Report(results, suite.cases)


async def _compare(engine: Engine, tree: _WorkingTree, suite: Suite, cases: list[str]) -> Results:
    try:
        return await engine.compare(tree, await engine.expected(tree, suite, cases))
    except Unbuilt as failure:
        return dict.fromkeys(cases, failure.result)


def _writable(folder: Path) -> Path | None:
    """In an agent's sandbox, swarm's home is read-only."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
