"""Where swarm keeps one repository's slots and logs: outside that repository."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from swarm.core.text import digest, safe_name


def state_folder() -> Path:
    return Path(os.environ.get("SWARM_HOME") or user_state_path("swarm")).expanduser().resolve()


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def of(cls, git_dir: Path) -> Self:
        """`git_dir` is the common one, so that all worktrees of a repository share a home."""
        name = git_dir.parent.name if git_dir.name == ".git" else git_dir.name
        return cls(state_folder() / f"{safe_name(name).partition('+')[0]}-{digest(str(git_dir))[:8]}")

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
