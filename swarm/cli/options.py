"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id.")]
Workers = Annotated[int | None, typer.Option("-n", "--workers", metavar="N", help="Agent runs at once.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Read this in place of swarm.toml.")]
