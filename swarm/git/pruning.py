"""Keeping out of the way of `git gc --prune=now`.

An ordinary gc spares recent objects. This one deletes any that no ref led to when it looked, and so also those that are
written while it runs. A ref that is then set to them is broken for good.
"""

import socket
import time

from swarm.git.repository import Repository
from swarm.process.others import command_line

_AT_ONCE = ("now", "all")


def wait_for_gc(repo: Repository) -> None:
    """Call this before writing objects and a ref to them. gc packs first, so a short write ends before it prunes."""
    while _is_pruning_recent_objects(repo):
        time.sleep(0.05)


def _is_pruning_recent_objects(repo: Repository) -> bool:
    try:
        pid, _, host = (repo.common_dir / "gc.pid").read_text(errors="replace").partition(" ")
    except OSError:
        return False
    if not pid.isdecimal() or host != socket.gethostname():
        return False
    arguments = command_line(int(pid))
    given = [each.removeprefix("--prune=") for each in arguments if each.startswith("--prune=")]
    expiry = given[-1] if given else repo.config.get("gc.pruneexpire")
    return "gc" in arguments and expiry in _AT_ONCE
