"""The shape of swarm.toml."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swarm.core.model import Command, Duration, Model, Patterns, Strings

CONFIG_FILE = "swarm.toml"
MOST_WORKERS = 1000
DEPENDENCY_FOLDERS = (".venv", "venv", "node_modules", "target", "vendor", ".gradle", ".tox")

Positive = Annotated[int, Field(ge=1, strict=True)]
Dollars = Annotated[float, Field(gt=0)]
RuntimeName = Literal["claude", "command"]


class RepoConfig(Model):
    target: str | None = None
    tasks: str = "tasks"


class WorkersConfig(Model):
    count: Annotated[Positive, Field(le=MOST_WORKERS)] = 4
    # `copy` is a method of pydantic's models.
    copied: Strings = Field(default=(), alias="copy")
    setup: Command | None = None
    teardown: Command | None = None
    setup_timeout: Duration = 1800
    lease: Duration = 60
    first_port: Annotated[int, Field(ge=1024, le=54000)] = 20000


class RoleConfig(Model):
    runtime: RuntimeName
    model: str | None = None
    command: Command | None = None
    args: Strings = ()
    env: dict[str, str] = Field(default_factory=dict)
    timeout: Duration = 3600
    idle_timeout: Duration | None = None

    @model_validator(mode="after")
    def _has_agent(self) -> Self:
        if self.runtime == "command" and self.command is None:
            raise ValueError(f'runtime = "{self.runtime}" needs a `command`, such as ["./agent.sh"]')
        return self


class RolesConfig(Model):
    doer: RoleConfig
    reviewer: RoleConfig | None = None


class GateConfig(Model):
    command: Command | None = None
    check: Command | None = None
    timeout: Duration = 1800
    parallel: Annotated[Positive, Field(le=64)] = 2
    batch: Positive = 32
    retries: Annotated[int, Field(ge=0, strict=True)] = 1
    keep: Patterns = DEPENDENCY_FOLDERS
    protect: Patterns = ()
    approve: Patterns = ()
    justify: Patterns = ()
    max_diff_lines: Positive = 5000
    max_file_mb: Annotated[float, Field(gt=0)] = 10
    pass_env: Strings = ()


class OracleConfig(Model):
    cases: Patterns
    build: Command | None = None
    reference: Command
    candidate: Command
    timeout: Duration = 10
    tasks: bool = True


class LimitsConfig(Model):
    attempts: Positive = 5
    runs_per_task: Positive = 50
    backoff: Duration = 10
    budget_usd: Dollars | None = None
    task_budget_usd: Dollars | None = None


class SandboxConfig(Model):
    mode: Literal["auto", "bwrap", "off"] = "auto"
    writable: Strings = ()
    network: bool = True
    wrap: Strings = ()


class Config(Model):
    repo: RepoConfig = Field(default_factory=RepoConfig)
    workers: WorkersConfig = Field(default_factory=WorkersConfig)
    roles: RolesConfig
    gate: GateConfig = Field(default_factory=GateConfig)
    oracle: OracleConfig | None = None
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)

    @model_validator(mode="after")
    def _has_gate(self) -> Self:
        if self.gate.command is None and self.oracle is None:
            raise ValueError('nothing would test a change: set gate.command, such as "pytest -q", or add [oracle]')
        return self
