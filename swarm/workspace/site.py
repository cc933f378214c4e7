"""What all slots of one repository have in common: how they are filled, and how a command is confined in one."""

import os
import shutil
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path

from swarm.core import proposals
from swarm.core.config import Config
from swarm.core.environment import inherited, relocated, without, without_provider_keys
from swarm.core.errors import SwarmError
from swarm.core.job import Step
from swarm.core.text import shell_text
from swarm.git.repository import Repository
from swarm.git.target import Target
from swarm.git.worktree import Worktree
from swarm.process.family import MARKER, sweep
from swarm.process.memory import available_memory
from swarm.process.sandbox import Sandbox, why_unavailable
from swarm.workspace import editable
from swarm.workspace.away import Cluster
from swarm.workspace.home import Home

LEAST_DISK = 100_000_000


def _template(root: Path, name: str) -> str:
    try:
        return (root / Path(name).expanduser()).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SwarmError(
            f"prompt_file {name} cannot be read: {error}", "Name a UTF-8 file in your checkout."
        ) from error


class Site:
    def __init__(
        self,
        repo: Repository,
        home: Home,
        config: Config,
        branch: str,
        fixed: tuple[str, ...] = (),
        templates: dict[str, str] | None = None,
    ) -> None:
        """A node is given the `templates`, since it has no checkout to read them from."""
        self.repo, self.home, self.config, self.branch = repo, home, config, branch
        self.target = Target(repo, branch)
        self.founding = False  # The target is bare, and a plan or the initializer is about to change that.
        self.cluster: Cluster | None = None  # While one is attached, jobs run there.
        self.shown_logs = home.logs  # Where people find them, which is with the daemon.
        named = (agent.prompt_file for _, agent in config.roles.agents())
        self.templates = templates or {name: _template(repo.root, name) for name in named if name}
        self.fixed = (*fixed, *self.templates)  # Files of the repository that configure this run.
        self.jobs_marker = f"{home.root}:job:"
        self._git_marker = f"{home.root}:git"
        # For commands that write to a working tree, which the next daemon must wait for.
        self.git = repo.git.but(**{MARKER: self._git_marker})
        self.worktree = cache(partial(Worktree, repo, self.git))  # Each remembers what it last saw.
        self.unconfined = 'sandbox.mode is "off"' if config.sandbox.mode == "off" else why_unavailable()
        if self.unconfined and config.sandbox.mode == "bwrap":
            raise SwarmError(
                f'sandbox.mode is "bwrap", but {self.unconfined}',
                'Install bubblewrap (`apt install bubblewrap`), or set sandbox.mode = "auto".',
            )
        if self.unconfined and not config.sandbox.network and not config.sandbox.wrap:
            raise SwarmError(
                f"sandbox.network = false needs the sandbox, but {self.unconfined}",
                "Install bubblewrap (`apt install bubblewrap`), or remove sandbox.network.",
            )
        writable = tuple(str(repo.root / Path(path).expanduser()) for path in config.sandbox.writable)
        keys = (str(repo.root / Path(config.cluster.certs).expanduser()),) if config.cluster else ()
        self.sandbox = None if self.unconfined else Sandbox((repo.root, repo.common_dir), home.root, writable, keys)

    def end_leftovers(self) -> None:
        """Only for the holder of the daemon's lock, to whom every marked process is a dead daemon's."""
        sweep(self.jobs_marker)
        sweep(self._git_marker, patience=300)

    @cached_property
    def copied(self) -> list[str]:
        patterns = self.config.workers.copied
        return self.repo.untracked(patterns) if patterns else []

    @cached_property
    def tags(self) -> dict[str, str]:
        """Builds take their version from these."""
        return self.repo.refs.under("refs/tags/")

    @cached_property
    def _environ(self) -> dict[str, str]:
        commands = (shell_text(each) for each in (self.config.gate.command, self.config.gate.check) if each)
        paths = editable.import_paths(self.repo.root, (word for command in commands for word in command.split()))
        # PYTHONPATH comes before any installed package, and is then led into the slot.
        first = {"PYTHONPATH": ":".join(filter(None, (os.environ.get("PYTHONPATH"), *paths)))} if paths else {}
        return without({**os.environ, **first}, self.config.private_env)

    def is_bare(self, commit: str | None = None) -> bool:
        """Whether a commit, by default the target's, has no project in it yet."""
        return proposals.is_bare(
            [*self.repo.objects.need(f"{commit or self.target.tip()}^{{tree}}").entries()], self.config.repo.tasks
        )

    def shortage(self, memory: bool) -> str | None:
        """Why no run should start just now."""
        for folder in (self.home.root, self.repo.common_dir):
            if shutil.disk_usage(folder).free < LEAST_DISK:
                return f"less than {LEAST_DISK // 1_000_000} MB are free on the disk of {folder}"
        if memory and not self.cluster and available_memory() < (least := self.config.workers.min_memory_mb) * 1e6:
            return f"less than workers.min_memory_mb ({least} MB) of memory is available"
        return None

    def room(self) -> int:
        """How many runs may start at once, before memory is looked at again."""
        if self.cluster:
            return self.cluster.agents
        return max(available_memory() // max(self.config.workers.min_memory_mb * 10**6, 1), 1)

    def locate(self, program: str) -> str:
        """An agent CLI is found on the user's PATH. A slot's may lack it, or lead to what a change put there."""
        found = shutil.which(program) if "/" not in program and not self.config.sandbox.wrap else None
        return str(Path(found).absolute()) if found else program

    def environment(self, step: Step, tree: Path) -> Mapping[str, str]:
        env = inherited(relocated(self._environ, str(self.repo.root), str(tree)))
        if self.sandbox:
            env.pop("SSH_AUTH_SOCK", None)
        return env if step.agent else without_provider_keys(env, self.config.gate.pass_env)
