"""What a change does to each file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """A rename is two of these, so that no guard can miss either end."""

    path: str
    old: str | None  # The blob before, if the file existed.
    new: str | None
    lines: int  # Added and removed. None of a binary file's count, nor those that a rename only moves.
    size: int = 0  # Of the new blob, in bytes.
    markers: bool = False  # It gained conflict markers.
    secret: str | None = None  # The variable or file whose secret it gained, in its content or its name.
