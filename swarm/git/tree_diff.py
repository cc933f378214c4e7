"""Comparing two commits' trees without starting a process, for the few folders in which they differ."""

from typing import NamedTuple

from swarm.git.objects import FOLDER, SUBMODULE, Entries, Objects


class Blobs(NamedTuple):
    """The blob that a path has in each commit, or None where it is no file or link."""

    old: str | None
    new: str | None


def changed_files(objects: Objects, old: str, new: str) -> dict[str, Blobs]:
    """Return each file or link that differs between two commits."""
    found = {}
    folders = [("", _entries(objects, f"{old}^{{tree}}"), _entries(objects, f"{new}^{{tree}}"))]
    while folders:
        prefix, before, after = folders.pop()
        for name in {name for name, _ in before.items() ^ after.items()}:
            old_tree, old_blob = _tree_and_blob(before.get(name))
            new_tree, new_blob = _tree_and_blob(after.get(name))
            if old_tree or new_tree:
                folders.append((f"{prefix}{name}/", _entries(objects, old_tree), _entries(objects, new_tree)))
            if old_blob or new_blob:
                found[prefix + name] = Blobs(old_blob, new_blob)
    return found


def _entries(objects: Objects, tree: str | None) -> Entries:
    return objects.need(tree).entries() if tree else {}


def _tree_and_blob(entry: tuple[str, str] | None) -> tuple[str | None, str | None]:
    if not entry or entry[0] == SUBMODULE:
        return None, None
    mode, id = entry
    return (id, None) if mode == FOLDER else (None, id)
