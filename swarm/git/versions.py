"""Every version that some files have had, under every name."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection

from swarm.git.repository import Repository

_MOST_RENAMES = 5000  # In one commit, of files that were edited as well.


class Versions:
    """Remembers what it has read of the history, so that a newer commit costs only what is new. For any thread."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._blobs: dict[str, set[str]] = defaultdict(set)  # By path.
        self._older_names: dict[str, set[str]] = defaultdict(set)
        self._read_to: dict[frozenset[str], Collection[str]] = {}  # The tips last read, by the paths asked for.
        self._commits: set[str] = set()
        self._turn = threading.Lock()

    def of(self, tips: Collection[str], places: Collection[str], wanted: Callable[[str], bool]) -> set[str]:
        """Return the blobs that the wanted paths, which lie at or under `places`, have had up to `tips`."""
        with self._turn:
            searched = set(places)
            self._read(tips, places)
            while True:
                names = self._with_older_names({path for path in self._blobs if wanted(path)})
                folders = tuple(f"{place}/" for place in searched)
                elsewhere = {name for name in names if not f"{name}/".startswith(folders)}
                if not elsewhere:
                    return {blob for name in names for blob in self._blobs[name]}
                further = {name.rpartition("/")[0] or name for name in elsewhere}
                searched |= further
                self._read(tips, further)

    def _with_older_names(self, names: set[str]) -> set[str]:
        while older := {old for name in names for old in self._older_names.get(name, ())} - names:
            names |= older
        return names

    def _read(self, tips: Collection[str], places: Collection[str]) -> None:
        """Take in each commit that touches these places, whole, since a rename may come from anywhere."""
        git, key = self._repo.git.but("--literal-pathspecs"), frozenset(places)
        request = (*tips, *(f"^{tip}" for tip in self._read_to.get(key, ())), "--", *places)
        listed = git("rev-list", "--full-history", "--stdin", stdin=os.fsencode("\n".join(request) + "\n"))
        if commits := set(listed.decode().split()) - self._commits:
            asked = ("--stdin", "--no-commit-id", "-r", "-z", "-m", "--root", "--raw", "-M", f"-l{_MOST_RENAMES}")
            self._take_in(git("diff-tree", *asked, stdin="".join(f"{commit}\n" for commit in commits).encode()))
        self._commits |= commits
        self._read_to[key] = tips

    def _take_in(self, raw: bytes) -> None:
        fields = map(os.fsdecode, raw.split(b"\0")[:-1])
        for field in fields:
            _, mode, _, blob, status = field.split()
            path = next(fields)
            if status.startswith("R"):
                older, path = path, next(fields)
                self._older_names[path].add(older)
            if mode.startswith(("100", "120")):
                self._blobs[path].add(blob)
