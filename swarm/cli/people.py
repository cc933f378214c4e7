"""What waits for a person, and their decisions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.options import Json, TaskId

if TYPE_CHECKING:
    from swarm.core.state import State

app = typer.Typer()


def decide(decision: Callable[["State"], None]) -> None:
    from swarm.control.project import Project
    from swarm.ui.terminal import say

    project = Project.here()
    say(*project.decide(decision))
    if not project.daemon():
        say("Next: `swarm up`")


@app.command()
def inbox(as_json: Json = False) -> None:
    """Show what waits for you."""
    from swarm.control.project import Project
    from swarm.control.status import overview
    from swarm.ui.reports import remedy
    from swarm.ui.terminal import emit, say

    held = [task for task in overview(Project.here()).tasks if task.hold]
    if as_json:
        emit({"tasks": held})
    else:
        say(
            "\n\n".join(f"{t.id} ({t.hold}): {t.reason}\n  Next: {remedy(t)}" for t in held) or "Nothing waits for you."
        )


@app.command()
def approve(id: TaskId) -> None:
    """Let a change that waits for approval go to the gate."""
    from swarm.core import decisions

    decide(lambda state: decisions.approve(state, id))


@app.command()
def reject(id: TaskId, why: Annotated[str, typer.Option("-m", "--message", help="What must change.")]) -> None:
    """Send a change that waits for approval back to its doer."""
    from swarm.core import decisions

    decide(lambda state: decisions.reject(state, id, why))


@app.command()
def answer(id: TaskId, text: Annotated[str, typer.Argument(metavar="TEXT")]) -> None:
    """Answer an agent's question."""
    from swarm.core import decisions

    decide(lambda state: decisions.answer(state, id, text))


@app.command()
def resume() -> None:
    """End every pause: a stall, a logout, a crash loop or a provider's limit."""
    from swarm.core import pauses

    decide(pauses.resume)
