"""Looking one path up in a tree, with no process of its own."""

from swarm.git.repository import Repository


def entry_at(repo: Repository, tree: str, path: str) -> tuple[str, str] | None:
    """Return the mode and id that a commit or tree has at this path."""
    parent, _, name = path.rpartition("/")
    folder = repo.objects.read(f"{tree}:{parent}")
    return folder.entries().get(name) if folder and folder.kind == "tree" else None
