"""Durable state, as commits on one ref that are published by compare-and-swap."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar
from uuid import uuid4

from swarm.core.errors import SwarmError
from swarm.core.state import Event, State
from swarm.git.repository import Repository
from swarm.ledger.layout import REF, Version, dump, load

T = TypeVar("T")
_MOST_SWAPS = 200
_MOST_LISTED = 100


class Ledger:
    """For one thread at a time. Any number of processes may each have one."""

    def __init__(self, repo: Repository, listener: Callable[[Event], None] = lambda event: None) -> None:
        self._repo, self._listener = repo, listener
        self.version = Version()
        self.commits = 0
        # Without it, two writers with one edit in one second would make one commit, and both would win the swap.
        self._author = f"swarm <{uuid4().hex[:12]}@localhost>"

    def read(self) -> State:
        commit = self._repo.refs.get(REF)
        if commit and commit != self.version.commit:
            self.version = load(self._repo.objects, commit, self.version)
        elif not commit and self.version.commit:
            # The ref was deleted under a running daemon, which still knows what it held.
            self._repo.refs.swap(REF, self.version.commit, None)
        return self.version.state

    def update(self, decide: Callable[[State], T]) -> T:
        """`decide` edits the state that it is given. It runs again whenever another writer got in first."""
        for _ in range(_MOST_SWAPS):
            state = self.read().fork()
            result = decide(state)
            if self._publish(state):
                return result
        raise SwarmError(f"{REF} changed under each of {_MOST_SWAPS} tries to write it", "Try again.")

    def complain(self, fault: Exception) -> None:
        self._listener(Event(None, "paused", f"the ledger cannot be written: {fault}"))

    def _publish(self, state: State) -> bool:
        repo, old = self._repo, self.version
        folders, objects = dump(repo.objects, state, old)
        if objects:
            lines = [str(event) for event in state.events[:_MOST_LISTED]] or ["Bookkeeping"]
            message = f"{lines[0]}\n\n" + "\n".join(lines[1:])
            commit = repo.draft(objects[-1].id, old.commit, message, self._author)
            repo.objects.store([*objects, commit])
            if not repo.refs.swap(REF, commit.id, old.commit):
                return False
            self.version = Version(commit.id, replace(state, events=()), folders)
            self.commits += 1
        for event in state.events:
            self._listener(event)
        return True
