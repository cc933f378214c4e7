"""The adapter for each name that swarm.toml may give as a `runtime`."""

from swarm.core.config import RuntimeName
from swarm.core.errors import SwarmError
from swarm.runtimes.claude import ClaudeRuntime
from swarm.runtimes.command import CommandRuntime
from swarm.runtimes.protocol import Runtime


def runtime(name: RuntimeName) -> Runtime:
    match name:
        case "claude":
            return ClaudeRuntime()
        case "command":
            return CommandRuntime()
        case _:
            raise SwarmError(f"the {name} runtime is not built yet", 'Use runtime = "command".')
