"""`swarm task`."""

import sys
from typing import Annotated

import typer

from swarm.cli.options import Json, TaskId
from swarm.cli.people import decide

app = typer.Typer(help="Add, list and steer tasks.", no_args_is_help=True)


@app.command()
def add(
    title: Annotated[str, typer.Argument(metavar="TITLE")],
    id: Annotated[str, typer.Option("--id", help="By default, made from the title.")] = "",
    body: Annotated[str, typer.Option("-m", "--body", help="What to do. `-` reads it from stdin.")] = "",
    accept: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="An acceptance criterion. Repeatable.")
    ] = None,
    depends_on: Annotated[list[str] | None, typer.Option(metavar="ID", help="Start after it. Repeatable.")] = None,
    priority: Annotated[int, typer.Option(help="Lower goes first.")] = 2,
    path: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="The change must stay inside it. Repeatable.")
    ] = None,
    verify: Annotated[str | None, typer.Option(metavar="COMMAND", help="Must pass on the change.")] = None,
    as_json: Json = False,
) -> None:
    """Write a task file."""
    from swarm.control.project import Project
    from swarm.core.errors import SwarmError
    from swarm.core.task import Spec
    from swarm.ui.terminal import emit, say

    if not title.strip():
        raise SwarmError("TITLE is empty", 'Say what to do: `swarm task add "Parse arrays"`.')
    # The fields are checked when the file is written, by the rules for any task file.
    spec = Spec(id=id, title="").but(
        title=title.strip(),
        body=sys.stdin.read() if body == "-" else body,
        acceptance=tuple(accept or ()),
        depends_on=tuple(depends_on or ()),
        priority=priority,
        paths=tuple(path or ()),
        verify=verify,
    )
    id, file = Project.here().add(spec)
    emit({"id": id, "file": str(file)}) if as_json else say(f"Added {id}, as {file}")


@app.command("list")
def list_tasks(as_json: Json = False) -> None:
    """List every task, with its state."""
    from swarm.control.project import Project
    from swarm.control.status import overview
    from swarm.ui.terminal import columns, emit, say, warn

    found = overview(Project.here())
    if as_json:
        emit({"tasks": found.tasks, "warnings": found.warnings})
        return
    rows = [(task.id, task.state, task.title, task.reason or "") for task in found.tasks]
    say(*columns(rows) or ['There are no tasks. Add one with `swarm task add "TITLE"`.'])
    for warning in found.warnings:
        warn(f"Warning: {warning}")


@app.command()
def show(id: TaskId, as_json: Json = False) -> None:
    """Show a task's text, state, feedback and runs."""
    from swarm.control.history import history
    from swarm.control.project import Project
    from swarm.ui import reports
    from swarm.ui.terminal import emit, say

    found = history(Project.here(), id)
    emit(found) if as_json else say(*reports.task(found))


@app.command()
def retry(id: TaskId) -> None:
    """Give a held or cancelled task fresh attempts."""
    from swarm.core import decisions

    decide(lambda state: decisions.retry(state, id))


@app.command()
def cancel(id: TaskId) -> None:
    """End a task. A run that is under way is stopped, and its work saved."""
    from swarm.core import decisions

    decide(lambda state: decisions.cancel(state, id))


@app.command()
def revert(id: TaskId) -> None:
    """Take a landed change out again, through the gate."""
    from swarm.control import revert
    from swarm.control.project import Project
    from swarm.ui.terminal import say

    project = Project.here()
    say(*revert.revert(project, id), *([] if project.daemon() else ["Next: `swarm up`"]))
