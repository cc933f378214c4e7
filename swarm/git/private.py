"""A git dir for one job. It borrows the repository's objects and shares nothing else with it.

Linked worktrees share refs, config, hooks and the stash. With this in their place, whatever
git command an agent runs touches only a folder that is thrown away.
"""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from swarm.core.text import clip
from swarm.git.repository import Repository

_BORROWED_SETTINGS = (
    *("core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode"),
    *("core.excludesfile", "filter."),
)
_BORROWED_FILES = ("shallow", "info/exclude", "info/attributes")


def _config(repo: Repository) -> str:
    name, _, email = repo.identity.removesuffix(">").partition(" <")
    values = {key: value for key, value in repo.config.items() if key.startswith(_BORROWED_SETTINGS)}
    values |= {
        "user.name": name,
        "user.email": email,
        "commit.gpgsign": "false",
        "tag.gpgsign": "false",
        "gc.auto": "0",
        "core.usereplacerefs": "true",  # They hide held-out cases.
    }
    if repo.objects.algorithm != "sha1":
        values |= {"core.repositoryformatversion": "1", "extensions.objectformat": repo.objects.algorithm}
    lines = []
    for key, value in {"core.repositoryformatversion": "0", **values}.items():
        section, *middle, last = key.split(".")
        header = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{last} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _write(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    path.write_text(text, errors="surrogateescape")


def create(folder: Path, repo: Repository, source: Path, head: str, index: Path, refs: dict[str, str]) -> None:
    """`source` is the git dir to borrow from: the repository's, or one of its submodules'."""
    for inner in ("objects/info", "refs", "info"):
        (folder / inner).mkdir(parents=True)
    _write(folder / "objects/info/alternates", f"{source / 'objects'}\n")
    _write(folder / "config", _config(repo))
    _write(folder / "HEAD", f"{head}\n")
    _write(folder / "packed-refs", "".join(f"{id} {ref}\n" for ref, id in refs.items()))
    for name in _BORROWED_FILES:
        with suppress(FileNotFoundError):
            shutil.copyfile(source / name, folder / name)
    # With its time, by which git knows which entries it may trust.
    shutil.copy2(index, folder / "index")


def leave_out(folder: Path, paths: Iterable[str]) -> None:
    """Make it a sparse checkout, so that git writes none of these files, whichever commit is checked out."""
    escaped = (re.sub(r"([][*?\\ ])", r"\\\1", path).replace("\n", "?") for path in paths)
    # Setup has run by now, and may have left links.
    if not (folder / "info").is_symlink():
        _write(folder / "info/sparse-checkout", "/*\n" + "".join(f"!/{path}\n" for path in escaped))
        config = (folder / "config").read_text(errors="surrogateescape") if not (folder / "config").is_symlink() else ""
        _write(folder / "config", f"{config}[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n")


def keep_commits(folder: Path, repo: Repository, base: str, prefix: str) -> str:
    """Fetches what the agent committed or stashed to refs under `prefix`. Returns the messages on its HEAD."""
    objects = folder / "objects"
    if folder.is_symlink() or not objects.is_dir() or all(entry.name == "info" for entry in objects.iterdir()):
        return ""
    # An agent can wreck its git dir. Its files are saved all the same, so that is no fault.
    with suppress(OSError):
        _write(folder / "config", _config(repo))
        (folder / "commondir").unlink(missing_ok=True)
    wanted = ["refs/heads/*:heads/*", "refs/stas*:stas*"]
    rebasing = any((folder / name).is_dir() for name in ("rebase-merge", "rebase-apply"))
    if rebasing and (folder / "ORIG_HEAD").is_file():
        with suppress(OSError):
            (folder / "ORIG_HEAD").replace(folder / "refs/stash-before-rebase")
    git = repo.git.but("-c", "protocol.file.allow=always", "-c", "core.logAllRefUpdates=false")
    fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--no-tags", "--no-prune", "--no-recurse-submodules")
    # The second try is for a HEAD that names an unborn branch.
    for refs in (["HEAD:head", *wanted], wanted):
        specs = [f"+{ref.replace(':', f':{prefix}/')}" for ref in refs]
        if git.attempt(*fetch, str(folder), *specs, timeout=600).code == 0:
            break
    return clip(git.optional("log", "--reverse", "-50", "--format=%B", f"{base}..{prefix}/head", "--") or "")
