"""`swarm review`."""

import typer

app = typer.Typer()
