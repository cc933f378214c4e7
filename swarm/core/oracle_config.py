"""The shape of swarm.toml's [oracle]."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from swarm.core.model import Command, Duration, Model, Patterns, Strings, fraction


class OracleConfig(Model):
    cases: Patterns
    build: Command | None = None
    reference: Command
    candidate: Command
    timeout: Duration = 10
    tasks: bool = True
    max_cases_per_task: Annotated[int, Field(ge=1, strict=True)] = 20
    generations: Annotated[int, Field(ge=1, strict=True)] = 5
    after: Strings = ()
    holdout: Annotated[float, BeforeValidator(lambda share: share and fraction(share)), Field(lt=1)] = 0
    hide: Strings = ()
