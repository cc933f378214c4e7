"""git's records of its linked worktrees, which say which of them are this repository's."""

import os
from pathlib import Path

from swarm.git.repository import Repository


def git_dirs(repo: Repository) -> dict[Path, Path]:
    """Return the git dir of each linked worktree, by its folder."""
    found = ((_worktree_of(git_dir), git_dir) for git_dir in (repo.common_dir / "worktrees").glob("*"))
    return {folder: git_dir for folder, git_dir in found if folder}


def _worktree_of(git_dir: Path) -> Path | None:
    try:
        pointer = os.fsdecode((git_dir / "gitdir").read_bytes()).removesuffix("\n")
    except OSError:
        return None
    return Path(os.path.normpath(git_dir / pointer)).parent
