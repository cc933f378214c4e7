"""What an adapter is: it turns a request into a command line, and that command's output into an outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from swarm.core.agent import Ending, Outcome
from swarm.core.config import RoleConfig
from swarm.core.job import Exit, Watch
from swarm.core.text import clip

LONGEST_DETAIL = 2000


@dataclass(frozen=True)
class Request:
    role: RoleConfig
    prompt: str
    read_only: bool  # A reviewer: it must give a verdict, and may not write.
    worktree: Path
    exchange: Path  # A writable folder outside the worktree.
    sandboxed: bool


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    stdin: str
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # To put in the exchange folder.
    writable: tuple[str, ...] = ()  # The CLI's own state, such as "~/.claude".


class Reader(Watch, Protocol):
    """Follows one run."""

    def outcome(self, exit: Exit) -> Outcome:
        """Also called for a run that swarm stopped, to learn what it cost."""


class Runtime(Protocol):
    idle_timeout: float | None  # Unless the role sets one.

    def executable(self, role: RoleConfig) -> str | None:
        """The program that must exist before a run, if it can be known."""

    def install_hint(self) -> str: ...

    def billing(self, environ: Mapping[str, str]) -> str | None:
        """How runs in this environment are paid for, in a few words."""

    def report_hint(self, read_only: bool) -> str:
        """The sentence of the prompt that says how to deliver the report's keys."""

    def launch(self, request: Request) -> Launch: ...

    def reader(self) -> Reader: ...


def crashed(exit: Exit, said: str | None = None) -> Outcome:
    """`said` replaces the raw output, where the adapter knows better."""
    words = clip(exit.output if said is None else said, LONGEST_DETAIL)
    return Outcome(ending=Ending.CRASHED, detail=f"{exit.how}: {words}" if words else exit.how)
