"""The cases of one tree, and the files that the reference's results depend on."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from posixpath import normpath

from swarm.core.config import CONFIG_FILE
from swarm.core.errors import SwarmError
from swarm.core.model import Command
from swarm.core.oracle_config import OracleConfig
from swarm.core.patterns import matcher
from swarm.core.text import listing, one_line, shell_text

_REDIRECTION = re.compile(r">+&?\s*[^\s;&|()]*")  # What a command writes to is no input of it.
_PROGRAM = re.compile(r"(^|[;&|(\n])\s*[\w+.-]+(?=\s)")  # Found on PATH, even if the tree has a folder `cc`.


@dataclass(frozen=True, slots=True)
class File:
    content: str  # A hash of it.
    size: int


@dataclass(frozen=True)
class Suite:
    cases: Mapping[str, File]
    inputs: Mapping[str, File]  # What the reference's command names in the tree.
    reference: str  # A key that changes with anything, apart from the case, that the reference is known to depend on.


def cases_among(paths: Iterable[str], oracle: OracleConfig) -> list[str]:
    return sorted(filter(matcher(oracle.cases), paths))


def no_cases(oracle: OracleConfig, where: str, fix: str) -> SwarmError:
    return SwarmError(f"{CONFIG_FILE}: oracle.cases ({listing(oracle.cases)}) matches no file {where}", fix)


def words(command: Command, *, programs: bool = True) -> set[str]:
    """Whatever in a command could name a file that it reads or a program that it runs."""
    text = _REDIRECTION.sub(" ", shell_text(command))
    text = text if programs else _PROGRAM.sub(" ", text)
    found = set(re.split(r"""[\s"'`;&|<()=:,]+""", text))
    with suppress(ValueError):
        found.update(shlex.split(text))
    return {normpath(re.sub(r"^(\$PWD/|\$\{PWD\}/|-[IL])", "", word)) for word in found if word} - {".", "/"}


def inputs_among(paths: Iterable[str], oracle: OracleConfig) -> list[str]:
    """The files that the reference's command names, and those in the folders that it names."""
    named = words(oracle.reference, programs=False)
    folders = tuple(f"{word}/" for word in named)
    return sorted(path for path in paths if path in named or path.startswith(folders))


def changed_reference(base: Suite, changed: Suite, oracle: OracleConfig) -> list[str]:
    """Once landed, an edit to these would decide which cases count. One that the candidate names too is its own."""
    guarded = words(oracle.reference) - words(oracle.candidate)
    return [path for path, file in base.inputs.items() if path in guarded and changed.inputs.get(path) != file]


def chosen(cases: Collection[str], names: Mapping[str, str]) -> list[str]:
    """`names` maps what the user typed to that path from the root. Each is a case, a folder or a pattern."""
    found: set[str] = set()
    for typed, path in names.items():
        matches = _named(cases, path) or _named(cases, typed) or _matching(cases, typed)
        if not matches:
            raise SwarmError(
                f"no case matches {one_line(typed)}",
                f"Name a file, a folder or a pattern among the cases: {listing(cases, 3)}",
            )
        found.update(matches)
    return sorted(found if names else cases)


def _named(cases: Collection[str], path: str) -> list[str]:
    return [path] if path in cases else [case for case in cases if path == "." or case.startswith(f"{path}/")]


def _matching(cases: Collection[str], pattern: str) -> list[str]:
    try:
        return list(filter(matcher((pattern,)), cases))
    except ValueError:
        return []
