"""The folders that take jobs' writes to tool caches, and keeping them within `sandbox.cache_mb`.

Each slot has one folder of its own. All slots of one use share another, for the caches that have no overlay.

Deleting single files would corrupt a cache, and a shared folder is in use nearly all the time. So folders go whole, by
generations: one that is marked as full gets no new job, and is deleted once its last job has let go of it.
"""

import fcntl
import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from swarm.workspace import files
from swarm.workspace.home import Home

OWN = "private"  # The name of a slot's folder.
_FULL = "full"
_COPIED_SHARE = 0.05  # Of the limit: what a shared folder may take of the user's caches to start warm.
_REST = 200  # Measuring may take one part in this many of the time.
_LONGEST_REST = 600


class Caches:
    def __init__(self, home: Home, limit_mb: float) -> None:
        self._home, self._limit = home, limit_mb * 1e6
        self._shared = home.cache / "tools"
        self._filling: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._trimming, self._next_trim = threading.Lock(), 0.0

    @contextmanager
    def own(self, slot: Path) -> Iterator[Path]:
        if (slot / OWN / _FULL).exists():
            _evict(slot / OWN)
        with _held(slot / OWN):
            yield slot / OWN

    @contextmanager
    def shared(self, use: str) -> Iterator[Path]:
        usable = (folder for folder in self._shared.glob(f"{use}-*") if not (folder / _FULL).exists())
        fresh = (folder for number in count() if not (folder := self._shared / f"{use}-{number}").exists())
        with self._filling[self._shared]:
            generation = next(usable, None) or next(fresh)
            generation.mkdir(parents=True, exist_ok=True)
        with _held(generation):
            # Jobs may write only to this inner folder, and so cannot touch the mark.
            (generation / "files").mkdir(exist_ok=True)
            yield generation / "files"

    def fill(self, cache: Path, theirs: Path) -> None:
        """Makes a cache in a shared folder, as a copy of the user's if that is small enough."""
        if cache.is_dir():
            return
        with self._filling[cache.parent]:
            if cache.is_dir():  # Another job has made it meanwhile.
                return
            files.remove(cache)
            if not self._copy(theirs, cache):
                cache.mkdir(exist_ok=True)

    def _copy(self, theirs: Path, cache: Path) -> bool:
        if not os.path.isdir(theirs):  # noqa: PTH112 (never raises)
            return False
        room = self._limit * _COPIED_SHARE - files.size_of(cache.parent)
        if files.size_of(theirs, enough=room) > room:
            return False
        draft = cache.parent.with_name("draft")
        files.remove(draft)
        try:
            shutil.copytree(theirs, draft, symlinks=True)
            draft.rename(cache)
        except OSError:
            files.remove(draft)  # Half a cache is worse than none.
            return False
        return True

    def trim(self) -> None:
        """Evicts the largest folders until the rest are within the limit. Does nothing if it has just done so."""
        began = time.monotonic()
        if began < self._next_trim or not self._trimming.acquire(blocking=False):
            return
        try:
            folders = (*self._shared.glob("*-*"), *self._home.slots.glob(f"*/{OWN}"))
            full = [folder for folder in folders if (folder / _FULL).exists()]
            sizes = {folder: files.size_of(folder) for folder in folders if folder not in full}
            while sum(sizes.values()) > self._limit:
                full.append(largest := max(sizes, key=sizes.__getitem__))
                del sizes[largest]
            for folder in full:
                _evict(folder)
        finally:
            now = time.monotonic()
            self._next_trim = now + min(_REST * (now - began), _LONGEST_REST)
            self._trimming.release()


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps every process from evicting it."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, fcntl.LOCK_SH) as descriptor:
            if os.fstat(descriptor).st_nlink:  # Otherwise it was evicted while we waited.
                yield
                return


def _evict(folder: Path) -> None:
    """Marks the folder as full, and deletes it unless a job holds it."""
    with suppress(OSError):
        (folder / _FULL).touch()
        with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # The mark goes last, so that nobody uses what a kill has left.
            for entry in [entry for entry in folder.iterdir() if entry.name != _FULL]:
                files.remove(entry)
            files.remove(folder)
