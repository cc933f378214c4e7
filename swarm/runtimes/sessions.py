"""A CLI's own record of a session. It has what the stream lacks when a run fails or is stopped."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

LONGEST_SESSION = 50_000_000


def records(folder: str, pattern: str, holding: bytes) -> Iterator[Any]:
    """The lines of JSON with `holding` in them, near the end of the file. An agent may have put anything there."""
    with suppress(OSError, RuntimeError):
        for path in filter(Path.is_file, Path(folder).expanduser().glob(pattern)):
            with path.open("rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - LONGEST_SESSION))
                lines = file.read(LONGEST_SESSION).splitlines()
            for line in lines:
                with suppress(ValueError, RecursionError):
                    if holding in line:
                        yield json.loads(line)
