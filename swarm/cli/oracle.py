"""`swarm oracle`."""

from typing import Annotated

import typer

app = typer.Typer(help="Compare a candidate with a reference, case by case.", no_args_is_help=True)


@app.command()
def run(
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Files, folders or patterns. Without any, all cases."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every case's result as one JSON document.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="First forget all cached results, the gate's too.")] = False,
) -> None:
    """Compare the candidate with the reference in the current working tree."""
    import json
    from pathlib import Path

    from swarm.oracle.working_tree import compare_here

    report = compare_here(Path.cwd(), cases or (), fresh=fresh)
    typer.echo(json.dumps(report.document()) if as_json else report.summary())
    if not report.ok:
        raise typer.Exit(1)


@app.command()
def status(
    everything: Annotated[bool, typer.Option("--all", help="Every commit, not only the latest.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Show the pass rate on the target, commit by commit."""
    from swarm.control.project import Project
    from swarm.control.scores import scores
    from swarm.ui.scores import table
    from swarm.ui.terminal import emit, say

    found = scores(Project.here())
    emit(found) if as_json else say(*table(found, everything))
