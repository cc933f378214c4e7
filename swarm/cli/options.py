"""Arguments and options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id.")]
Workers = Annotated[int | None, typer.Option("-n", "--workers", metavar="N", help="Agent runs at once.")]
