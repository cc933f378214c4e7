"""One daemon for each repository, and how other commands find it."""

import fcntl
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from swarm.core.errors import SwarmError
from swarm.core.text import digest


@dataclass(frozen=True)
class Daemon:
    pid: int
    host: str
    ready: bool
    config: str
    remote: str | None = None


def seat(git_dir: Path) -> str:
    """How the owner of a lease starts, if it is a daemon of this clone."""
    return f"{socket.gethostname()}:{digest(str(git_dir))[:6]}:"


def _card(git_dir: Path) -> Path:
    return git_dir / "swarm" / "daemon.json"


def find(git_dir: Path) -> Daemon | None:
    """A card counts only while its writer holds a lock on it, so a pid that was reused is never believed."""
    while True:
        try:
            with _card(git_dir).open() as card:
                try:
                    fcntl.flock(card, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return Daemon(**json.load(card))
                if os.fstat(card.fileno()).st_ino == _card(git_dir).stat().st_ino:
                    return None
        except FileNotFoundError:
            return None


class Presence:
    def __init__(self, git_dir: Path, config: Path, remote: str | None) -> None:
        self._path, self._config, self._remote = _card(git_dir), config, remote
        self._card: IO[str] | None = None

    def announce(self, ready: bool) -> None:
        draft = self._path.with_suffix(".new")
        card = draft.open("w")
        fcntl.flock(card, fcntl.LOCK_EX)
        json.dump(asdict(Daemon(os.getpid(), socket.gethostname(), ready, str(self._config), self._remote)), card)
        card.flush()
        draft.replace(self._path)
        self.withdraw()
        self._card = card

    def withdraw(self) -> None:
        if self._card:
            self._card.close()


@contextmanager
def exclusive(git_dir: Path) -> Iterator[None]:
    """The daemon's lock. It is in the git dir, so that it holds whatever SWARM_HOME is."""
    from filelock import FileLock, Timeout

    _card(git_dir).parent.mkdir(exist_ok=True)
    lock = FileLock(_card(git_dir).with_suffix(".lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        other = find(git_dir)
        raise SwarmError(
            "swarm is already running on this repository" + (f", as pid {other.pid} on {other.host}" if other else ""),
            "`swarm status` shows it, and `swarm down` stops it.",
        ) from None
    try:
        yield
    finally:
        lock.release()
