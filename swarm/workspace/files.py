"""Handling files in folders that an agent has written to, where anything may be a link, a pipe or unreadable."""

import math
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

_LONGEST_BELOW = 400  # Characters of a path, below a folder that is being removed.


def open_up(folder: Path) -> None:
    """Gives the owner back the rights that a command took away."""
    left = [folder]
    while left:
        parent = left.pop()
        with suppress(OSError):  # It is another user's, or its path is too long to name.
            _grant(parent, 0o700)
            for entry in list(os.scandir(parent)):
                if entry.is_dir(follow_symlinks=False):
                    left.append(Path(entry.path))
                elif not entry.is_symlink():
                    _grant(Path(entry.path), 0o400)


def _grant(path: Path, rights: int) -> None:
    mode = path.lstat().st_mode
    if mode & rights != rights:
        path.chmod(mode | rights)


def remove(path: Path) -> None:
    """Removes a file, a link or a folder, however deep that is and whatever rights were taken away in it."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # shutil.rmtree recurses, and the system refuses long paths. So a folder that lies too deep moves up to the top.
    _grant(path, 0o700)
    left, emptied = [path], []
    while left:
        emptied.append(folder := left.pop())
        for entry in list(os.scandir(folder)):
            inner = Path(entry.path)
            if not entry.is_dir(follow_symlinks=False):
                inner.unlink()
                continue
            _grant(inner, 0o700)
            if len(entry.path) > len(str(path)) + _LONGEST_BELOW:
                inner = inner.rename(path / uuid4().hex)
            left.append(inner)
    for folder in reversed(emptied):
        folder.rmdir()


def renew(folder: Path, mode: int = 0o777) -> None:
    remove(folder)
    folder.mkdir(mode, parents=True)


def read_bytes(path: Path, limit: int = -1) -> bytes | None:
    """The start of a regular file. Links are not followed."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(limit)
    return None


def read(path: Path, limit: int) -> str | None:
    content = read_bytes(path, limit)
    return None if content is None else content.decode(errors="replace")


def write_whole(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """After a crash, the file is either as it was or complete."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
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


def size_of(folder: Path, enough: float = math.inf, follow_links: bool = False) -> int:
    """The bytes of all that is in it. Counting stops once there are more than `enough`."""
    total, left = 0, [str(folder)]
    while left and total <= enough:
        with suppress(OSError), os.scandir(left.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    total += entry.stat(follow_symlinks=follow_links).st_size
                    if entry.is_dir(follow_symlinks=follow_links):
                        left.append(entry.path)
    return total


def make_parents(top: Path, name: str) -> None:
    """Makes the folders from `top` down to the parent of `name`. A link or a file in their way is removed."""
    folder = top
    for part in name.split("/")[:-1]:
        folder = folder / part
        if folder.is_symlink() or not folder.is_dir():
            remove(folder)
            folder.mkdir()
