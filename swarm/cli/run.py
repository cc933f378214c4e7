"""`swarm up`, `down` and `demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.options import Workers

app = typer.Typer()


@app.command()
def up(
    workers: Workers = None,
    until_done: Annotated[bool, typer.Option("--until-done", help="Exit when only a person can help.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Run in the background.")] = False,
    target: Annotated[str | None, typer.Option(metavar="BRANCH", help="Land on this branch.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="REV", help="Where a new target begins.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Read this in place of swarm.toml.")] = None,
    allow_red_base: Annotated[bool, typer.Option("--allow-red-base", help="Start although the gate fails.")] = False,
) -> None:
    """Run the workers and the merge queue."""
    from swarm.daemon.options import Options
    from swarm.git.repository import Repository
    from swarm.ui import session

    repo = Repository.find(Path.cwd())
    if detach:
        raise typer.Exit(session.detach(repo, [word for word in sys.argv[1:] if word != "--detach"]))
    raise typer.Exit(session.attend(repo, Options(workers, until_done, target, start, config, allow_red_base)))


@app.command()
def down() -> None:
    """Stop the daemon, saving all work."""
    from swarm.daemon import background
    from swarm.git.repository import Repository

    pid = background.stop(Repository.find(Path.cwd()))
    print(f"Stopped the daemon, pid {pid}. `swarm up` carries on." if pid else "No daemon is running.")


@app.command()
def demo(
    workers: Workers = 16,
    folder: Annotated[Path | None, typer.Option("--dir", metavar="DIR", help="Work here, and keep it.")] = None,
) -> None:
    """Watch scripted agents grow a C compiler. It needs no account."""
    from swarm.ui.demo import run_demo

    raise typer.Exit(run_demo(folder, workers))
