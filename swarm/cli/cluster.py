"""`swarm cluster`."""

import typer

app = typer.Typer(help="Run jobs on other machines.", no_args_is_help=True)
