"""Commands that report: `swarm status`, `logs` and `audit`."""

from typing import Annotated

import typer

from swarm.cli.options import Json, TaskId

app = typer.Typer()


@app.command()
def status(as_json: Json = False) -> None:
    """Show where everything stands, and why."""
    from swarm.control.project import Project
    from swarm.control.status import overview
    from swarm.ui import reports
    from swarm.ui.terminal import emit, say

    found = overview(Project.here())
    emit(found) if as_json else say(*reports.status(found))


@app.command()
def logs(
    id: TaskId,
    full: Annotated[bool, typer.Option("--full", help="All of each run's output, not only its end.")] = False,
    as_json: Json = False,
) -> None:
    """Show a task's runs, verdicts and gate output."""
    from swarm.control.history import history
    from swarm.control.project import Project
    from swarm.ui.logs import show_runs
    from swarm.ui.terminal import emit

    found = history(Project.here(), id)
    emit({"id": found.id, "runs": found.runs}) if as_json else show_runs(found, full)


@app.command()
def audit(as_json: Json = False) -> None:
    """Check that each move of the target was gated, and each change reviewed."""
    from swarm.control import audit
    from swarm.control.project import Project
    from swarm.core.text import count
    from swarm.ui.terminal import emit, say

    found = audit.audit(Project.here())
    if as_json:
        emit(found)
    else:
        say(
            *(f"FAILED: {problem}" for problem in found.problems),
            *(f"Note: {note}" for note in found.notes),
            f"The audit {'passed' if found.ok else 'failed'}: {count(found.moves, 'gated move')} of {found.branch}, "
            f"with {count(found.changes, 'change')}, {found.reviewed} of them reviewed.",
        )
    raise typer.Exit(0 if found.ok else 1)
