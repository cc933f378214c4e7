"""Commands that look after the project: `swarm init`."""

from pathlib import Path

import typer

app = typer.Typer()


@app.command()
def init() -> None:
    """Write swarm.toml and the tasks folder. Never overwrites."""
    from swarm.git.repository import Repository
    from swarm.project.init import initialise
    from swarm.ui.terminal import say

    repo = Repository.find(Path.cwd())
    done = initialise(repo.root, repo.default_branch(), repo.tracked())
    say(*(f"Created {name}" for name in done.created), *done.notes)
    say('Next: read swarm.toml, run `swarm task add "TITLE"`, then `swarm up`')
