"""Runs a swarm command in a process of its own, forked from a server that has already imported swarm.

Importing is most of what a short command costs. Daemons that a test starts in the background still
start from nothing.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["__main__", "support.warm"])


def _become_swarm(args, cwd, env, folder):
    from swarm.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    for number, path in enumerate((os.devnull, f"{folder}/out", f"{folder}/err")):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv = ["swarm", *args]
    main()


def run(args, cwd, env, timeout):
    with tempfile.TemporaryDirectory() as folder:
        process = _CONTEXT.Process(target=_become_swarm, args=(args, cwd, env, folder))
        # The server's own Python does not get pytest's `pythonpath`.
        before, os.environ["PYTHONPATH"] = os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])
        try:
            process.start()
        finally:
            os.environ.pop("PYTHONPATH") if before is None else os.environ.update(PYTHONPATH=before)
        process.join(timeout)
        process.kill()
        process.join()
        out, err = (Path(folder, name).read_text() for name in ("out", "err"))
    return subprocess.CompletedProcess(args, process.exitcode, out, err)
