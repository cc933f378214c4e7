"""What waits for a person, and their decisions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.options import Json, TaskId, task_ids

if TYPE_CHECKING:
    from swarm.control.project import Project
    from swarm.core.state import State

app = typer.Typer()


def conclude(project: "Project", said: list[str]) -> None:
    from swarm.ui.terminal import say

    say(*said, *([] if project.attended() else ["Next: `swarm up`"]))


def decide(decision: Callable[["State"], None]) -> None:
    from swarm.control.project import Project

    project = Project.here()
    conclude(project, project.decide(decision))


@app.command()
def inbox(as_json: Json = False) -> None:
    """Show what waits for you."""
    from swarm.control.history import held
    from swarm.control.project import Project
    from swarm.ui import reports
    from swarm.ui.terminal import emit, say

    waiting = held(Project.here())
    emit({"tasks": waiting}) if as_json else say(*reports.inbox(waiting))


@app.command()
def approve(id: TaskId) -> None:
    """Accept a change or a proposal that waits for you."""
    from swarm.control import steering
    from swarm.control.project import Project

    project = Project.here()
    conclude(project, steering.approve(project, id))


@app.command()
def reject(id: TaskId, why: Annotated[str, typer.Option("-m", "--message", help="What must change.")]) -> None:
    """Send a change or a proposal back, with your reason."""
    from swarm.core import decisions

    decide(lambda state: decisions.reject(state, id, why))


@app.command()
def answer(id: TaskId, text: Annotated[str, typer.Argument(metavar="TEXT")]) -> None:
    """Answer an agent's question."""
    from swarm.core import decisions

    decide(lambda state: decisions.answer(state, id, text))


@app.command()
def lessons(
    remove: Annotated[
        str | None, typer.Option(metavar="ID", help="Remove the lesson from this task.", autocompletion=task_ids)
    ] = None,
    as_json: Json = False,
) -> None:
    """List what landed tasks have taught later doers."""
    from swarm.control.project import Project
    from swarm.core import decisions
    from swarm.ui.terminal import emit, say

    project = Project.here()
    if remove:
        project.decide(lambda state: decisions.forget_lesson(state, remove))
    found = project.ledger.read().meta.lessons
    if as_json:
        emit({"lessons": [{"task": id, "text": text} for id, text in found.items()]})
    else:
        say(*[f"{id}: {text}" for id, text in found.items()] or ["There are no lessons."])
