"""What one command did on one case. A shard imports this, so it stays on the standard library."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

KEPT = 16_384  # Bytes of each output that are kept as text, to explain a failure.
SKIP_CODE = 125
UNSTARTED_CODES = (126, 127)


class Ending(StrEnum):
    EXITED = "exited"
    TIMEOUT = "timeout"
    LINGERED = "lingered"  # It exited, but something that it started held its output open until the timeout.
    FLOODED = "flooded"
    UNSTABLE = "unstable"  # A second run gave another result.


@dataclass(frozen=True, slots=True)
class Outcome:
    ending: Ending
    code: int  # As a shell gives it: 128 + N for signal N.
    digest: str  # Of all of stdout.
    size: int
    stdout: str  # Its start.
    stderr: str  # Its start and its end.

    def fields(self) -> dict[str, object]:
        """Like `dataclasses.asdict`, without the deep copy that would show in the time of a trivial case."""
        return {name: getattr(self, name) for name in self.__match_args__}

    def without_text(self) -> "Outcome":
        return Outcome(self.ending, self.code, self.digest, self.size, "", "")

    def agrees(self, other: "Outcome") -> bool:
        return (self.ending, self.code, self.digest) == (other.ending, other.code, other.digest)

    @property
    def unstarted(self) -> bool:
        return self.ending is Ending.EXITED and self.code in UNSTARTED_CODES

    @property
    def answered(self) -> bool:
        """As a reference's outcome, a candidate can be held to it."""
        return self.ending is Ending.EXITED and self.code != SKIP_CODE and not self.unstarted

    @property
    def lasting(self) -> bool:
        """As a reference's outcome, it tells of the case and not of the machine, so it may be cached."""
        return self.ending in (Ending.EXITED, Ending.UNSTABLE) and not self.unstarted


class Folders:
    """Replaces the folders that differ from run to run with fixed names, so that results hold in any slot."""

    def __init__(self, names: Mapping[bytes, bytes]) -> None:
        """`names` maps regular expressions, which match no more bytes than they are long, to their replacements."""
        # An empty group tells which one matched. Groups around the patterns would make the search 60 times slower.
        self._pattern = re.compile(b"|".join(b"%s()" % pattern for pattern in names))
        self._names = list(names.values())
        self._reach = max(map(len, names))

    def mask(self, data: bytes, *, last: bool = True) -> tuple[bytes, bytes]:
        """Returns what is settled, and the rest, in which a folder may yet be completed by the next chunk."""
        settled = len(data) if last else max(0, len(data) - self._reach)
        parts, done = [], 0
        for match in self._pattern.finditer(data):
            if match.start() >= settled:
                break
            parts += [data[done : match.start()], self._names[(match.lastindex or 1) - 1]]
            done = match.end()
        settled = max(settled, done)
        return b"".join([*parts, data[done:settled]]), data[settled:]


class Capture:
    """Turns any amount of output into an Outcome, in bounded memory."""

    def __init__(self, folders: Folders, most_stdout: int | None, most_stderr: int | None) -> None:
        self._folders, self._most_stdout, self._most_stderr = folders, most_stdout, most_stderr
        self._hash = hashlib.sha256()
        self._size = self._stderr_size = 0
        self._stdout = self._unsettled = self._stderr = self._stderr_end = b""

    def stdout(self, chunk: bytes, *, last: bool = False) -> bool:
        """Returns whether there is room for more."""
        settled, self._unsettled = self._folders.mask(self._unsettled + chunk, last=last)
        self._hash.update(settled)
        self._size += len(settled)
        self._stdout += settled[: KEPT - len(self._stdout)]
        return self._most_stdout is None or self._size <= self._most_stdout

    def stderr(self, chunk: bytes) -> bool:
        room = KEPT // 2 - len(self._stderr)
        self._stderr += chunk[:room]
        self._stderr_end = (self._stderr_end + chunk[room:])[-KEPT // 2 :]
        self._stderr_size += len(chunk)
        return self._most_stderr is None or self._stderr_size <= self._most_stderr

    def outcome(self, ending: Ending, code: int) -> Outcome:
        self.stdout(b"", last=True)
        stderr = self._stderr + self._stderr_end
        if self._stderr_size > len(stderr):
            # A line that is cut in two would make a signature of its own.
            whole = self._stderr.rpartition(b"\n")[0] or self._stderr
            stderr = whole + b"\n" + self._stderr_end.partition(b"\n")[2]
        texts = (data.decode(errors="backslashreplace") for data in (self._stdout, self._folders.mask(stderr)[0]))
        return Outcome(ending, code, self._hash.hexdigest(), self._size, *texts)
