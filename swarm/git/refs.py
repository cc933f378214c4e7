"""Moving swarm's own refs, by compare-and-swap."""

import threading
import time
from pathlib import Path

from swarm.git.command import Git, GitError
from swarm.git.objects import Objects
from swarm.process.short import Conversation

NAMESPACE = "refs/swarm/"
_ABANDONED = 10  # Seconds. git holds a ref's lock for milliseconds.


class Refs:
    def __init__(self, git: Git, objects: Objects, common_dir: Path) -> None:
        self._git = git.but("-c", "core.filesRefLockTimeout=2000", "-c", "core.logAllRefUpdates=false")
        self._objects, self._common_dir = objects, common_dir
        self._writer: Conversation | None = None
        self._turn = threading.Lock()

    def get(self, ref: str) -> str | None:
        found = self._objects.read(ref)
        return found.id if found else None

    def under(self, prefix: str) -> dict[str, str]:
        lines = self._git.text("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.split(" ") for line in lines)

    def set(self, ref: str, new: str) -> None:
        if refusal := self._transact(ref, f"update {ref} {new}"):
            raise GitError(f"cannot write {ref}: {refusal}")

    def swap(self, ref: str, new: str, old: str | None) -> bool:
        """False if the ref is no longer at `old`."""
        refusal = self._transact(ref, f"update {ref} {new} {old or '0' * len(new)}")
        if refusal and (now := self.get(ref)) != new:
            if now == old:
                raise GitError(f"cannot write {ref}: {refusal}")
            return False
        return True

    def delete(self, refs: list[str]) -> None:
        assert all(ref.startswith(NAMESPACE) for ref in refs)
        if refs:
            self._git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs).encode())

    def _transact(self, ref: str, command: str) -> str | None:
        assert ref.startswith(NAMESPACE)
        with self._turn:
            refusal = self._try(command)
            # Only swarm writes under its namespace, so a lock that stays there is one that a kill left.
            while refusal and (age := self._lock_age(ref)) is not None:
                if abs(age) > _ABANDONED:
                    (self._common_dir / f"{ref}.lock").unlink(missing_ok=True)
                refusal = self._try(command)
            return refusal

    def _lock_age(self, ref: str) -> float | None:
        try:
            return time.time() - (self._common_dir / f"{ref}.lock").stat().st_mtime
        except FileNotFoundError:
            return None

    def _try(self, command: str) -> str | None:
        writer = self._writer = self._writer or self._git.converse("update-ref", "--stdin")
        if writer.ask(f"start\n{command}\ncommit\n".encode()) and writer.answers.readline():
            return None
        # The helper exits when a transaction fails.
        self._writer = None
        return writer.close() or "git exited"

    def close(self) -> None:
        with self._turn:
            if self._writer:
                self._writer.close()
            self._writer = None
