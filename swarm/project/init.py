"""`swarm init`: a first swarm.toml and a tasks folder. Nothing that exists is replaced."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import get_args

from swarm.core.config import CONFIG_FILE, RuntimeName
from swarm.core.errors import SwarmError
from swarm.core.proposals import is_bare
from swarm.core.text import printable
from swarm.project.config_file import load_config
from swarm.project.task_file import LARGEST, render_task
from swarm.project.task_folder import TaskFolder
from swarm.project.text_file import create, decode, read_bytes
from swarm.project.toolchains import Toolchain, detect

# The other runtimes are named after their executable.
_NO_CLI = ("command", "acp")

_README = """\
# Tasks

Each `*.md` file here, except this one, is a task for swarm. Write one by hand, or run `swarm task add "TITLE"`.
The front matter is optional.

```markdown
---
depends_on: [lexer]
priority: 1
---
# Parse arrays

What to do, in any Markdown.

## Acceptance
- [ ] One criterion a line, each judged by the reviewer
```
"""


# For a project that has no tests yet. The initializer writes these two scripts.
_TO_BE_MADE = Toolchain("sh", "sh test.sh", "[ ! -e setup.sh ] || sh setup.sh", ("tests/",), ())


@dataclass(frozen=True)
class Initialised:
    created: tuple[str, ...]  # Files, relative to the root.
    notes: tuple[str, ...]  # What was found, and what is left to the user.


def initialise(root: Path, branch: str, tracked: Sequence[str], harness: bool = False) -> Initialised:
    path = root / CONFIG_FILE
    created: list[str] = []
    if not os.path.lexists(path):
        folder, toolchains = _free_folder(root, tracked), detect(root, tracked)
        if not toolchains and (harness or is_bare(tracked, folder)):
            toolchains = [_TO_BE_MADE]
        clis = [name for name in get_args(RuntimeName) if name not in _NO_CLI]
        agent = next((name for name in clis if shutil.which(name)), None)
        notes = _notes(root, folder, toolchains, agent, clis, tracked)
        if create(path, _config_text(branch, folder, toolchains, agent or clis[0])):
            created.append(CONFIG_FILE)
    if not created:
        notes = [f"{CONFIG_FILE} already exists, and is left as it is."]
        try:
            folder = load_config(path).repo.tasks
        except SwarmError as error:
            return Initialised((), (*notes, str(error)))
    if not os.path.lexists(root / folder) and create(root / folder / "README.md", _README):
        created.append(str(Path(folder, "README.md")))
    return Initialised(tuple(created), tuple(notes))


def _free_folder(root: Path, tracked: Sequence[str]) -> str:
    names = chain(("tasks", "swarm-tasks"), (f"swarm-tasks-{number}" for number in count(2)))
    return next(name for name in names if not _in_use(root, name, tracked))


def _in_use(root: Path, name: str, tracked: Sequence[str]) -> bool:
    """Agents may never touch the tasks folder, so it cannot be one that holds anything but tasks."""
    path = root / name
    if path.is_symlink() or (path.exists() and not path.is_dir()):
        return True
    files = chain(
        (file.rpartition("/")[2] for file in tracked if file == name or file.startswith(f"{name}/")),
        (file for _, _, found in os.walk(path) for file in found),
    )
    if any(not file.startswith(".") and ".md" not in file.lower()[-4:] for file in files):
        return True
    return not _is_swarms(root, name)


def _is_swarms(root: Path, name: str) -> bool:
    """Whether swarm made this folder, or wrote every task in it. Other Markdown may be notes, which must not be run."""
    if _text_of(root / name / "README.md") == _README:
        return True
    scan = TaskFolder(root, name).scan()
    return not scan.problems and all(_text_of(root / str(spec.file)) == render_task(spec) for spec in scan.specs)


def _text_of(path: Path) -> str | None:
    try:
        return decode(read_bytes(path, LARGEST), path.name, LARGEST)
    except (OSError, SwarmError):
        return None


def _notes(
    root: Path, folder: str, toolchains: list[Toolchain], agent: str | None, clis: list[str], tracked: Sequence[str]
) -> list[str]:
    notes = [f"The gate runs: {toolchain.test}" for toolchain in toolchains]
    if toolchains == [_TO_BE_MADE]:
        notes.append(
            'There is no test.sh yet. The first task of `swarm plan "IDEA"` or `swarm init --harness` writes it.'
        )
    if not toolchains:
        notes.append(f"Found no test command. Set gate.command in {CONFIG_FILE}: `swarm up` needs one.")
    notes += [f"Install `{each.program}`: it is not on PATH." for each in toolchains if not shutil.which(each.program)]
    if toolchains and not any(file.rpartition("/")[2] == ".gitignore" for file in tracked):
        notes.append("Commit a .gitignore: build output that git does not ignore becomes part of a change.")
    if agent:
        notes.append(f"`{agent}` does the tasks, and a fresh `{agent}` reviews each change.")
    else:
        notes.append(f"Found no agent CLI on PATH. Install {' or '.join(clis)}, or set [roles] in {CONFIG_FILE}.")
    if folder != "tasks":
        notes.append(f"tasks/ is in use, so tasks go in {folder}/. Move there any file that swarm should do.")
    scan = TaskFolder(root, folder).scan()
    if found := len(scan.specs) + len(scan.problems):
        notes.append(f"The Markdown in {folder}/ counts as tasks ({found} now). If it is not, change repo.tasks.")
    return notes


def _config_text(branch: str, folder: str, toolchains: list[Toolchain], agent: str) -> str:
    setup = " && ".join(toolchain.setup for toolchain in toolchains if toolchain.setup)
    test = " && ".join(toolchain.test for toolchain in toolchains)
    protect = _array(pattern for toolchain in toolchains for pattern in toolchain.protect)
    approve = _array(pattern for toolchain in toolchains for pattern in toolchain.approve)
    return f"""\
[repo]
{_line("target", branch, "main")}
tasks = {_string(folder)}

[workers]
count = 4
# Runs in each worktree, which starts with tracked files only. What it creates never lands.
{_line("setup", setup, "./install-dependencies.sh")}
# Untracked files that the tests need, copied from this checkout.
# copy = [".env"]

[roles.doer]
runtime = {_string(agent)}

# Judges each change with a fresh context. Without this table, changes go straight to the gate.
[roles.reviewer]
runtime = {_string(agent)}

[gate]
# Has to pass on every commit that the target moves to.{"" if test else " Required: `swarm up` will not start without."}
{_line("command", test, "make test")}
# Existing files here cannot be changed or deleted, unless a task lists them in `allow`. New ones can be added.
protect = {protect}
# These decide what the gate runs, so a change to them waits for `swarm approve`.
approve = {approve}

# With no budget, agents that are billed by use stop at $100 a day.
# [limits]
# budget_usd = 50
"""


def _line(key: str, value: str, example: str) -> str:
    return f"{key} = {_string(value)}" if value else f"# {key} = {_string(example)}"


def _array(values: Iterable[str]) -> str:
    return f"[{', '.join(map(_string, dict.fromkeys(values)))}]"


def _string(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
