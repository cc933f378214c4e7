"""What is checked before any agent starts. `swarm doctor` runs the same checks."""

import os
import shutil
from collections.abc import Iterator

import anyio

from swarm.core.config import RoleConfig
from swarm.core.errors import SwarmError
from swarm.core.patterns import matcher
from swarm.core.task import Role
from swarm.merging.gate import Gate, Judgement
from swarm.runtimes.registry import runtime
from swarm.workspace.site import Site
from swarm.workspace.slot import Slot


def agents(site: Site) -> Iterator[tuple[Role, RoleConfig]]:
    roles = site.config.roles
    yield Role.DOER, roles.doer
    if roles.reviewer:
        yield Role.REVIEWER, roles.reviewer


def check_agent(site: Site, role: Role, agent: RoleConfig) -> None:
    adapter = runtime(agent.runtime)
    program = adapter.executable(agent)
    if not program or site.config.sandbox.wrap:
        return
    if "/" not in program or program.startswith("/"):
        if not shutil.which(program, path=agent.env.get("PATH")):
            raise SwarmError(f"roles.{role}: there is no program {program} to run", adapter.install_hint())
        return
    path = os.path.normpath(program)
    provided = path in site.copied or site.config.workers.setup or path.startswith("..")
    if not provided and site.repo.objects.size(f"{site.target.tip()}:{path}") is None:
        raise SwarmError(
            f"roles.{role}: {program} is not committed on {site.branch}, so it is in no slot",
            "Commit it, list it in workers.copy, or give its absolute path.",
        )


def notices(site: Site) -> Iterator[str]:
    if site.unconfined and not site.config.sandbox.wrap:
        yield f"no sandbox, because {site.unconfined}: agents can write wherever you can"
    for role, agent in agents(site):
        if billing := runtime(agent.runtime).billing({**os.environ, **agent.env}):
            yield f"the {role} ({agent.runtime}) is billed to {billing}"
    if not site.config.roles.reviewer:
        yield "there is no [roles.reviewer], so changes go straight to the gate"
    for pattern in site.config.workers.copied:
        if not pattern.startswith("!") and not any(map(matcher((pattern,)), site.copied)):
            yield f"workers.copy: {pattern} matches no untracked file of your checkout"


async def gate_base(site: Site, gate: Gate, slot: Slot, stop: anyio.Event) -> list[Judgement]:
    """Every run that it took to find the target green, or to call it red."""
    tip, runs = site.target.tip(), list[Judgement]()
    while len(runs) <= site.config.gate.retries and not stop.is_set() and (not runs or runs[-1].failure):
        runs.append(await gate.judge(slot, gate.plan(tip, ()), tip, (), stop))
    return runs


def red_base(site: Site, judgement: Judgement) -> SwarmError:
    return SwarmError(
        f"the gate fails on {site.branch} as it stands, so no agent was started\n{judgement.failure}",
        "The gate runs in a fresh worktree, with none of your uncommitted or ignored files: workers.setup and "
        "workers.copy bring in what it needs.\nTo have a task mend the branch, run `swarm up --allow-red-base`.",
    )
