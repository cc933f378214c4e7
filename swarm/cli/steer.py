"""Commands that steer running work: `swarm pause`, `resume`, `scale`, `say`, `takeover` and `handback`."""

from typing import Annotated

import typer

from swarm.cli.options import Json, TaskId
from swarm.cli.people import conclude, decide

app = typer.Typer()


@app.command()
def pause() -> None:
    """Start no new run. Those under way finish, and the queue goes on."""
    from swarm.control.project import Project
    from swarm.core import pauses
    from swarm.ui.terminal import say

    say(*Project.here().decide(pauses.halt))


@app.command()
def resume() -> None:
    """End every pause: yours, a stall, a logout, a crash loop or a provider's limit."""
    from swarm.core import pauses

    decide(pauses.resume)


@app.command()
def scale(workers: Annotated[int, typer.Argument(metavar="N")]) -> None:
    """Change the number of workers until the daemon stops. Runs under way finish."""
    from swarm.control import steering
    from swarm.control.project import Project
    from swarm.ui.terminal import say

    say(*steering.scale(Project.here(), workers))


@app.command()
def say(
    id: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    now: Annotated[bool, typer.Option("--now", help="Restart the task on its saved work.")] = False,
) -> None:
    """Tell a task's next run something."""
    from swarm.control import steering
    from swarm.control.project import Project

    project = Project.here()
    conclude(project, steering.say(project, id, text, now))


@app.command()
def takeover(id: TaskId, as_json: Json = False) -> None:
    """Hold a task, and get a worktree with its saved work."""
    from swarm.control import takeover
    from swarm.control.project import Project
    from swarm.ui import reports, terminal

    desk = takeover.take_over(Project.here(), id)
    terminal.emit(desk) if as_json else terminal.say(*reports.desk(desk))


@app.command()
def handback(
    id: TaskId,
    summary: Annotated[str, typer.Option("-m", "--message", help="The commit's body. By default, your commits'.")] = "",
) -> None:
    """Send what you made of a task through review and the gate."""
    from swarm.control import takeover
    from swarm.control.project import Project

    project = Project.here()
    conclude(project, takeover.hand_back(project, id, summary))
