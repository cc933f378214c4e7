"""The shape of swarm.toml's [oracle]."""

from swarm.core.model import Command, Duration, Model, Patterns


class OracleConfig(Model):
    cases: Patterns
    build: Command | None = None
    reference: Command
    candidate: Command
    timeout: Duration = 10
    tasks: bool = True
