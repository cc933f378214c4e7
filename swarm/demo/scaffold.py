"""Writes the demo's repository: a seed compiler, its tasks and cases, and the scripted agents."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from swarm.core.config import CONFIG_FILE
from swarm.core.errors import SwarmError

DATA = Path(__file__).parent

COMPILE_WITH_CC = 'cc -w "$SWARM_CASE" -o "$TMPDIR/a" && "$TMPDIR/a"'
REPLAY_RECORDING = '{ read -r _ code; cat; exit "$code"; } < "${SWARM_CASE%.c}.expected"'

SCRIPTED = "The agents are scripts that replay prepared changes, so no account is needed. Everything else is real."
AGAINST_CC = "The oracle checks the compiler against this machine's cc."
AGAINST_RECORDINGS = "This machine has no working cc, so the oracle checks the compiler against recorded results."


@dataclass(frozen=True)
class Demo:
    notices: tuple[str, ...]  # To print before the run.


def create(folder: Path, *, cc: bool) -> Demo:
    """Fills a new or empty folder. Without `cc`, the oracle's reference replays recorded results."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SwarmError(f"{folder} is not empty.", "Name a new or empty folder with --dir.")
        _copy(DATA / "project", folder)
        # Inside the repository, since a sandbox may hide the place where swarm is installed.
        _copy(DATA / "solutions", folder / "agents" / "solutions")
        _write_launcher(folder / "python")
        (folder / ".gitignore").write_text("__pycache__/\n")
        config = folder / CONFIG_FILE
        config.write_text(config.read_text().replace("@REFERENCE@", COMPILE_WITH_CC if cc else REPLAY_RECORDING))
    except OSError as error:
        raise SwarmError(f"Cannot write the demo to {folder}: {error}", "Name another folder with --dir.") from error
    return Demo(notices=(SCRIPTED, AGAINST_CC if cc else AGAINST_RECORDINGS))


def _copy(source: Path, target: Path) -> None:
    """Copies contents alone: an installed package can be read-only, and can hold bytecode."""
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        if path.is_file() and "__pycache__" not in relative.parts:
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            (target / relative).write_bytes(path.read_bytes())


def _write_launcher(path: Path) -> None:
    # Resolved, since the project needs no virtual environment, and a sandbox hides one that is under /tmp.
    python = shlex.quote(str(Path(sys.executable).resolve()))
    path.write_text(
        f'#!/bin/sh\n# Python with its standard library alone, which starts quickly.\nexec {python} -S -E "$@"\n'
    )
    path.chmod(0o755)
