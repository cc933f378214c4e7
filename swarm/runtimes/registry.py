"""The adapter for each name that swarm.toml may give as a `runtime`. Only those in use are imported."""

from importlib import import_module

from swarm.core.config import RuntimeName
from swarm.runtimes.protocol import Runtime

_CLASSES: dict[RuntimeName, str] = {
    "claude": "ClaudeRuntime",
    "codex": "CodexRuntime",
    "gemini": "GeminiRuntime",
    "opencode": "OpenCodeRuntime",
    "acp": "AcpRuntime",
    "command": "CommandRuntime",
}


def runtime(name: RuntimeName) -> Runtime:
    adapter: Runtime = getattr(import_module(f"swarm.runtimes.{name}"), _CLASSES[name])()
    return adapter
