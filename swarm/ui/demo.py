"""`swarm demo`: the real product, on a scratch repository."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from swarm.core.errors import SwarmError
from swarm.daemon.options import Options
from swarm.demo.scaffold import create
from swarm.git.repository import Repository
from swarm.oracle.working_tree import compare_here
from swarm.ui.session import attend
from swarm.ui.terminal import say


def run_demo(folder: Path | None, workers: int | None) -> int:
    if folder:
        code = _run(folder.absolute(), workers)
        say(f"Look around: `cd {shlex.quote(str(folder))}`, then `git log`, `swarm status` or `swarm audit`")
        return code
    with tempfile.TemporaryDirectory(prefix="swarm-demo-", ignore_cleanup_errors=True) as scratch:
        os.environ["SWARM_HOME"] = str(Path(scratch, "state"))
        code = _run(Path(scratch, "compiler"), workers)
    say("The scratch repository is gone. `swarm demo --dir DIR` keeps it, and `swarm init` starts on yours.")
    return code


def _run(folder: Path, workers: int | None) -> int:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SwarmError(f"--dir {folder} is not an empty folder", "Name a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    say(*create(folder, cc=shutil.which("cc") is not None).notices, "")
    repo = Repository.create(folder, "Start a C compiler")
    code = attend(repo, Options(workers, until_done=True), advise=False)
    if code == 0:
        say("", compare_here(folder, (), fresh=False).summary())
    return code
