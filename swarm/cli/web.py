"""`swarm web`."""

import typer

app = typer.Typer()
