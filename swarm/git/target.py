"""The target branch: what landed on it, and moving it without harm to a checkout."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from swarm.core.errors import SwarmError
from swarm.core.message import TRAILER
from swarm.core.text import one_line
from swarm.git.command import Git, split
from swarm.git.remote import Update
from swarm.git.repository import Repository


@dataclass(frozen=True)
class Target:
    repo: Repository
    branch: str

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    def tip(self) -> str:
        if tip := self.repo.tip(self.branch):
            return tip
        remote = self.repo.remote
        mend = f"git push {remote.name} REV:{self.ref}" if remote else f"git branch {self.branch} REV"
        raise SwarmError(f"the target branch {self.branch} is gone", f"Bring it back: `{mend}`.")

    def create(self, start: str) -> None:
        if not (remote := self.repo.remote):
            self.repo.git("branch", "--no-track", "--", self.branch, start)
        elif not remote.push([Update(self.ref, start, old="")]):
            remote.fetch()  # Another daemon has just created it.

    def landed(self, tip: str, since: str | None = None, first_parent: bool = False) -> list[tuple[str, str]]:
        """The task and commit of each trailer, oldest first."""
        shape = f"--format=%H%n%(trailers:key={TRAILER},valueonly,unfold)"
        span = (*["--first-parent"] * first_parent, tip, *[f"^{since}"] * bool(since))
        log = self.repo.git("log", "-z", "--reverse", f"--grep=^{TRAILER}:", shape, *span, "--")
        entries = (entry.split("\n") for entry in split(log))
        return [(task, commit) for commit, *tasks in entries for task in tasks if task]

    def _checkout(self) -> Path | None:
        folder = None
        for field in split(self.repo.git("worktree", "list", "--porcelain", "-z")):
            if field.startswith("worktree "):
                folder = Path(field.removeprefix("worktree "))
            elif field == f"branch {self.ref}":
                # In a submodule, git names the git dir as the main worktree.
                return self.repo.root if folder == self.repo.common_dir else folder
        return None

    def obstacles(self, paths: Iterable[str]) -> set[str]:
        """Those of `paths` at which the checkout of the target has something that is not committed."""
        if self.repo.remote or not (checkout := self._checkout()):
            return set()
        asked = ("status", "-z", "--no-renames", "--ignore-submodules", "--untracked-files=all", "--ignored=matching")
        theirs = {entry[3:] for entry in split(Git(checkout, self.repo.git.env)(*asked))}
        ignored_folders = tuple(path for path in theirs if path.endswith("/"))
        return {
            path
            for path in paths
            if path in theirs
            or any(str(parent) in theirs for parent in PurePosixPath(path).parents)
            or (path.startswith(ignored_folders) and os.path.lexists(checkout / path))
        }

    def move(self, old: str, new: str, git: Git) -> str | None:
        """Fast-forwards from exactly `old`, or returns why it did not.

        Neither command compares and swaps: both would fast-forward a branch that was just rewound. So we look first.
        """
        git = git.but(GIT_REFLOG_ACTION="swarm")
        if checkout := self._checkout():
            git = Git(checkout, git.env, (*git.options, "-c", f"branch.{self.branch}.mergeOptions="))
            if git.optional("rev-parse", "HEAD", "--symbolic-full-name", "HEAD") != f"{old}\n{self.ref}":
                return f"{checkout} has just changed"
            # Plain --ff-only overwrites an ignored file. `update-ref` would make the user's next commit a revert.
            careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
            done = git.attempt("merge", "--quiet", *careful, new)
        elif self.tip() != old:
            return f"{self.branch} has just moved"
        else:
            # Unlike `update-ref`, this refuses a branch that is checked out or being rebased.
            alone = ("--no-write-fetch-head", "--no-tags", "--no-prune", "--no-recurse-submodules")
            done = git.but("-c", "protocol.file.allow=always").attempt("fetch", *alone, ".", f"{new}:{self.ref}")
        if self.repo.contains(self.tip(), new):
            return None
        return one_line(done.err, 400)
