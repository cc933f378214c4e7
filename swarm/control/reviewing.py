"""`swarm review`: one look at one pull request, with or without a daemon."""

import signal
from functools import partial
from typing import TYPE_CHECKING

import anyio

from swarm.control.project import Project
from swarm.core.errors import SwarmError
from swarm.core.forge import reviews
from swarm.core.forge.address import pull_number
from swarm.core.forge.config import ForgeConfig
from swarm.forge.connecting import connect
from swarm.ledger.live import LiveLedger
from swarm.workspace.site import Site

if TYPE_CHECKING:
    from swarm.forge.reviewing.reading import Reading, Result


def review(project: Project, named: str) -> "Result":
    config = project.need_config()
    if not config.roles.reviewer:
        raise SwarmError("there is no reviewer", "Add [roles.reviewer] to swarm.toml.")
    if not config.forge:  # Only with the table is the token kept from agents.
        config = config.but(forge=ForgeConfig())
    forge = connect(project.repo, config)
    from swarm.forge.reviewing.reading import Reading, alone

    pull = forge.pull(pull_number(named, forge.address))
    if not pull.open:
        raise SwarmError(f"pull request {pull.number} is {'merged' if pull.merged else 'closed'}")
    site = Site(project.repo, project.home, config, project.target.branch)
    site.jobs_marker = f"{project.home.root}:review:"  # A daemon that starts ends the jobs that have its own.
    project.home.create()

    async def reading() -> "Result":
        stop = anyio.Event()
        ledger = LiveLedger(project.ledger, stop)
        return await _until_interrupted(Reading(site, ledger, stop, forge, pull), stop)

    with alone(site):
        project.ledger.update(partial(reviews.afresh, number=pull.number))
        return anyio.run(reading)


async def _until_interrupted(reading: "Reading", stop: anyio.Event) -> "Result":
    """A signal stops the agent in good order, so that its cost is charged."""

    async def watch() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async for _ in signals:
                stop.set()

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            result = await reading.run()
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return result
