"""Where swarm keeps one repository's slots and logs: outside that repository."""

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs.unix import Unix

from swarm.core.text import digest, safe_name

_OWN_ENTRY = re.compile(r".*-[0-9a-f]{8}|nodes|logins\.lock")


def state_folder() -> Path:
    """Return the folder for all repositories. macOS's usual one has a space in its path, which breaks Makefiles."""
    return Path(os.environ.get("SWARM_HOME") or Unix("swarm").user_state_path).expanduser().resolve()


def temp_folder(slot: Path) -> Path:
    """Return a slot's $TMPDIR. It is outside the slot, since the path of a Unix socket ends at about 100 bytes."""
    return Path(tempfile.gettempdir()).resolve() / f"swarm-{digest(str(slot))[:8]}"


def make_private(folder: Path) -> None:
    """Creates a folder inside the state folder, and closes both to other users."""
    state = state_folder()
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    # SWARM_HOME may name a folder that is not swarm's alone, such as /data.
    with suppress(OSError):
        if all(_OWN_ENTRY.fullmatch(entry.name) for entry in state.iterdir()):
            state.chmod(0o700)


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def of(cls, git_dir: Path) -> Self:
        """`git_dir` is the common one, so that all worktrees of a repository share a home."""
        name = git_dir.parent.name if git_dir.name == ".git" else git_dir.name
        return cls(state_folder() / f"{safe_name(name).partition('+')[0]}-{digest(str(git_dir))[:8]}")

    def create(self) -> None:
        """Logs, prompts and copied files hold secrets, so no other user may look inside."""
        make_private(self.root)
        self.logs.mkdir(exist_ok=True)

    @property
    def slots(self) -> Path:
        return self.root / "slots"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def takeovers(self) -> Path:
        return self.root / "takeovers"

    @property
    def cache(self) -> Path:
        """Anything here can be computed again."""
        return self.root / "cache"
