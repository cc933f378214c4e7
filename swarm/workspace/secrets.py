"""Every secret that swarm can know of on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from swarm.core import guards, masking
from swarm.core.config import Config
from swarm.git.repository import Repository
from swarm.workspace.home import Home

_LARGEST = 100_000


def service_env(home: Home) -> Path:
    """The variables of a daemon that runs as a service. The sandbox hides this folder from agents."""
    return home.root / "service.env"


def _small(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < _LARGEST:
            return path.read_bytes()
    return b""


def known_secrets(repo: Repository, config: Config | None) -> masking.Mask:
    lines = _small(service_env(Home.of(repo.common_dir))).decode(errors="replace").splitlines()
    service = {name.strip(): value.strip().strip("\"'") for name, _, value in (line.partition("=") for line in lines)}
    secrets: list[str] = []
    for environ in (os.environ, service):
        secrets += (*masking.in_environment(environ), *(masking.in_config(config, environ) if config else ()))
    for name in repo.untracked(config.workers.copied) if config and config.workers.copied else ():
        secrets += (secret.decode(errors="replace") for secret in guards.secrets_in(_small(repo.root / name)))
    return masking.Mask(secrets)
