"""Turning a role's `command` into a program to look for, and a command line."""

import re
from collections.abc import Sequence

from swarm.core.model import Command, argv

_PLAIN = re.compile(r"\s*([\w./+-]+)(?:[ \t][^\n;|&]*)?\s*")
_SHELL_WORDS = re.compile(
    r"\.|alias|break|case|cd|command|continue|eval|exec|exit|export|for|if|read|readonly|return|set|shift|source"
    r"|time|times|trap|type|ulimit|umask|unset|until|wait|while"
)


def program(command: Command) -> str | None:
    """Of a string, only a single plain command is understood. The rest is the shell's business."""
    if not isinstance(command, str):
        return command[0]
    plain = _PLAIN.fullmatch(command)
    return plain[1] if plain and not _SHELL_WORDS.fullmatch(plain[1]) else None


def command_line(command: Command, arguments: Sequence[str]) -> tuple[str, ...]:
    """Appends the arguments, which the shell never gets to interpret."""
    if isinstance(command, str) and arguments:
        return (*argv(f'{command.rstrip()} "$@"'), "sh", *arguments)
    return (*argv(command), *arguments)
