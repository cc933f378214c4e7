"""What comes back from one run of an agent, whichever CLI it was."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from swarm.core.model import Duration, Model, Strings


class Report(Model):
    """The agent's own word. It can hold or delay its task, but never makes it done."""

    model_config = ConfigDict(extra="ignore")

    summary: str | None = None
    cost_usd: Annotated[float, Field(ge=0)] | None = None
    verdict: Literal["approve", "reject"] | None = None
    findings: Strings | None = None
    retry_after_s: Annotated[float, Field(ge=0, le=366 * 86400)] | None = None
    question: str | None = None
    more: bool | None = None
    sleep: Duration | None = None


class Usage(Model):
    cost_usd: float | None = None  # None is unknown, which is not zero.
    input_tokens: int = 0  # Without the cached ones.
    cached_tokens: int = 0
    output_tokens: int = 0


class Ending(StrEnum):
    FINISHED = "finished"
    LIMITED = "limited"
    LOGGED_OUT = "logged out"
    CONTEXT_FULL = "context full"
    PROVIDER_DOWN = "provider down"
    OVER_BUDGET = "over budget"  # The CLI stopped at the cap that swarm gave it.
    CRASHED = "crashed"
    # The rest are swarm's doing or the machine's, so no adapter returns them.
    TIMED_OUT = "timed out"
    INTERRUPTED = "interrupted"
    MACHINE_FAULT = "machine fault"


class Window(Model):
    """How much of a subscription's allowance is used, where the CLI reports it."""

    used: float  # From 0 to 1.
    resets: float | None = None


class Outcome(Model):
    ending: Ending
    detail: str = ""  # Why it ended so. For a finished run: its last words, and any tools that it was denied.
    until: float | None = None  # When a limit ends, in seconds since the epoch.
    window: Window | None = None
    report: Report = Field(default_factory=Report)
    usage: Usage = Field(default_factory=Usage)
