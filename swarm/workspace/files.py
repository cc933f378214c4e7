"""Handling files in folders that an agent has written to, where anything may be a link, a pipe or unreadable."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def open_up(folder: Path) -> None:
    """Gives the owner back the rights that a command took away."""
    folder.chmod(0o700 | folder.stat().st_mode)
    for parent, folders, files in os.walk(folder):
        for names, rights in ((folders, 0o700), (files, 0o400)):
            for path in (Path(parent, name) for name in names):
                mode = path.lstat().st_mode
                if not stat.S_ISLNK(mode) and mode & rights != rights:
                    path.chmod(mode | rights)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        open_up(path)
        shutil.rmtree(path)


def renew(folder: Path) -> None:
    remove(folder)
    folder.mkdir(parents=True)


def read_bytes(path: Path, limit: int = -1) -> bytes | None:
    """The start of a regular file. Links are not followed."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(limit)
    return None


def read(path: Path, limit: int) -> str | None:
    content = read_bytes(path, limit)
    return None if content is None else content.decode(errors="replace")


def write_whole(path: Path, content: str | bytes) -> None:
    """After a crash, the file is either as it was or complete."""
    draft = path.with_name(f"{path.name}.new")
    with draft.open("wb") as file:
        file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def stamp(path: Path) -> str:
    """Changes whenever the file does."""
    try:
        found = path.lstat()
    except OSError:
        return ""
    return f"{found.st_ino}:{found.st_size}:{found.st_ctime_ns}"


def copy_into(source: Path, tree: Path, name: str) -> None:
    """Does nothing if a link in `tree` would lead the copy out of it."""
    copy = tree / name
    if source.is_file() and copy.parent.resolve().is_relative_to(tree):
        copy.parent.mkdir(parents=True, exist_ok=True)
        remove(copy)
        shutil.copy2(source, copy)


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
