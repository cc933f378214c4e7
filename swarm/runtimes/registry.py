"""The adapter for each name that swarm.toml may give as a `runtime`."""

from swarm.core.config import RuntimeName
from swarm.runtimes.acp import AcpRuntime
from swarm.runtimes.claude import ClaudeRuntime
from swarm.runtimes.codex import CodexRuntime
from swarm.runtimes.command import CommandRuntime
from swarm.runtimes.gemini import GeminiRuntime
from swarm.runtimes.opencode import OpenCodeRuntime
from swarm.runtimes.protocol import Runtime


def runtime(name: RuntimeName) -> Runtime:
    match name:
        case "claude":
            return ClaudeRuntime()
        case "codex":
            return CodexRuntime()
        case "gemini":
            return GeminiRuntime()
        case "opencode":
            return OpenCodeRuntime()
        case "acp":
            return AcpRuntime()
        case "command":
            return CommandRuntime()
