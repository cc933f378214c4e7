"""Machines with each kind of sandbox, or with none, made by changing what `bwrap` and the kernel answer."""

import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from swarm.process.sandbox import has_overlays
from swarm.workspace import files

from support.scratch import Scratch

MACHINES = ("overlays", "no overlays", "landlock")

BLOCKED_BWRAP = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
_OLD_BWRAP = """for word; do [ "$word" != --overlay-src ] || {{ echo "bwrap: Unknown option $word" >&2; exit 1; }}; done
exec {bwrap} "$@" """
# Runs a command under a seccomp filter that answers Landlock's first system call as an old kernel does.
_WITHOUT_LANDLOCK = """
import ctypes, errno, os, struct, sys
load_number, jump_if_equal, answer, fail_with, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
is_landlock, refuse = (jump_if_equal, 0, 1, 444), (answer, 0, 0, fail_with | errno.ENOSYS)
steps = [(load_number, 0, 0, 0), is_landlock, refuse, (answer, 0, 0, allow)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc, no_new_privileges, set_seccomp, filter_mode = ctypes.CDLL(None), 38, 22, 2
assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
assert libc.prctl(set_seccomp, filter_mode, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def put(folder, contents):
    """Writes files. One that starts with #! is executable."""
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def on_path(repo, name, script):
    put(repo.root / "bin", {name: f"#!/bin/sh\n{script}\n"})
    repo.env["PATH"] = f"{repo.root / 'bin'}:{repo.env['PATH']}"


def without_any_sandbox(repo):
    """It holds for commands that are started with `repo.start`."""
    on_path(repo, "bwrap", BLOCKED_BWRAP)
    if sys.platform == "linux":
        repo.command = [sys.executable, "-c", _WITHOUT_LANDLOCK, *repo.command]


@contextmanager
def scratch_on(machine):
    """It is not under /tmp, which the sandbox treats apart. As on a real machine, all else is in the home folder."""
    root = Path(tempfile.mkdtemp(prefix="swarm-test-", dir="/var/tmp")).resolve()
    repo = Scratch(root, name="home/code/project")
    try:
        repo.machine, repo.state = machine, repo.home / ".local/state/swarm"
        repo.env["SWARM_HOME"] = str(repo.state)
        if machine == "landlock":
            on_path(repo, "bwrap", BLOCKED_BWRAP)
        elif machine == "no overlays":
            on_path(repo, "bwrap", _OLD_BWRAP.format(bwrap=shutil.which("bwrap")))
        elif not has_overlays(root):
            pytest.skip("needs bubblewrap 0.11 or newer")
        yield repo
    finally:
        repo.close()
        files.remove(root)
