"""Telling from a project's tracked files how to test it in a fresh worktree."""

import json
import re
import shlex
import shutil
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm.core.errors import FAULTS
from swarm.core.patterns import matcher
from swarm.project.text_file import decode, read_bytes

_LARGEST_MANIFEST = 4 * 1024 * 1024
_TEST_FOLDERS = ("tests/", "test/", "/spec/", "__tests__/", "testdata/")
_TEST_GROUPS = ("test", "tests", "testing", "dev")  # The first that exists is taken.
_PYTEST_SETTINGS = (
    "conftest.py",
    "/pyproject.toml",
    "/setup.cfg",
    "/setup.py",
    "/tox.ini",
    "/*pytest.ini",
    "/*pytest.toml",
)
# The folder ignores itself, so it survives from one run to the next whatever the project's .gitignore says.
_VENV = "{ test -x .venv/bin/pip || python3 -m venv .venv; } && echo '*' > .venv/.gitignore"
_PIP = ".venv/bin/python -m pip install -q"
_PYTHON = ". .venv/bin/activate && python"  # Tests often run the project's own commands from PATH.


@dataclass(frozen=True)
class Toolchain:
    program: str  # Has to be on PATH.
    test: str
    setup: str | None
    protect: tuple[str, ...]  # The tests.
    approve: tuple[str, ...]  # What decides which tests run. A new file could too, so these need not exist.


class _Project:
    def __init__(self, root: Path, tracked: Sequence[str]) -> None:
        self._root = root
        self.files = frozenset(tracked)

    def text(self, file: str) -> str:
        """Empty for a file that a fresh worktree would lack, or that cannot be read."""
        if file not in self.files:
            return ""
        try:
            return decode(read_bytes(self._root / file, _LARGEST_MANIFEST), file, _LARGEST_MANIFEST)
        except FAULTS:
            return ""

    def table(self, file: str, *keys: str) -> dict[str, Any]:
        try:
            found = (json.loads if file.endswith(".json") else tomllib.loads)(self.text(file))
        except (ValueError, RecursionError):
            return {}
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    def tests(self, *patterns: str) -> tuple[str, ...]:
        """The usual test folders that exist, and those of `patterns` that match a file outside them."""
        used: list[str] = []
        left = set(self.files)
        for pattern in (*_TEST_FOLDERS, *patterns):
            if matched := set(filter(matcher((pattern,)), left)):
                used.append(pattern)
                left -= matched
        return tuple(used)


def detect(root: Path, tracked: Sequence[str]) -> list[Toolchain]:
    """One for each language at the root. Make comes last, since its recipes often assume a prepared machine."""
    project = _Project(root, tracked)
    found = [toolchain for language in (_python, _node, _cargo, _go) if (toolchain := language(project))]
    return found or ([made] if (made := _make(project)) else [])


def _python(project: _Project) -> Toolchain | None:
    manifests = {"pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini", "manage.py"}
    if not manifests & project.files and (
        {"package.json", "Cargo.toml", "go.mod"} & project.files or _make(project) is not None
    ):
        return None
    runner = _python_runner(project)
    if runner is None:
        return None
    protect = project.tests("test_*.py", "*_test.py", "tests.py", "/test.py")
    approve = _PYTEST_SETTINGS + (("/manage.py",) if "manage.py" in project.files else ())
    extra = _first(_extras(project))
    group = _first(project.table("pyproject.toml", "dependency-groups"))
    choice = (f" --extra {extra}" if extra else "") + (f" --group {group}" if group else "")
    if "uv.lock" in project.files and shutil.which("uv"):
        added = "" if 'name = "pytest"' in project.text("uv.lock") or "pytest" not in runner else " --with pytest"
        return Toolchain(
            "uv", f"uv run --no-sync{added} python {runner}", f"uv sync --frozen{choice}", protect, approve
        )
    poetry = project.table("pyproject.toml", "tool", "poetry")
    if (poetry or "poetry.lock" in project.files) and (shutil.which("poetry") or "dependencies" in poetry):
        group = _first(project.table("pyproject.toml", "tool", "poetry", "group"))
        choice = (f" --extras {extra}" if extra else "") + (f" --with {group}" if group else "")
        # Poetry prefers an existing .venv, so no slot shares the user's environment or writes outside itself.
        setup = f"{_VENV} && poetry install --no-interaction{choice}"
        if "pytest" in runner and "pytest" not in project.text("pyproject.toml"):
            setup += f" && {_PIP} pytest"
        return Toolchain("poetry", f"{_PYTHON} {runner}", setup, protect, approve)
    return Toolchain("python3", f"{_PYTHON} {runner}", _pip_setup(project, extra, group), protect, approve)


def _python_runner(project: _Project) -> str | None:
    usual = any(re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", file) for file in project.files)
    settings = "".join(map(project.text, ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")))
    if "manage.py" in project.files and "DJANGO_SETTINGS_MODULE" not in settings:
        return "manage.py test --noinput"
    if usual or "python_files" in settings:
        return "-m pytest -q"
    # pytest collects these only when they are named.
    lone = sorted(file for file in project.files if re.fullmatch(r"(\w[^/]*/){0,2}tests?\.py", file))
    return f"-m pytest -q {shlex.join(lone)}" if lone else None


def _extras(project: _Project) -> list[str]:
    declared = project.text("setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    return [
        *project.table("pyproject.toml", "project", "optional-dependencies"),
        *project.table("pyproject.toml", "tool", "poetry", "extras"),
        *re.findall(r"^(\w+) *=", declared, re.MULTILINE),
        *re.findall(r"""["'](\w+)["'] *:""", project.text("setup.py").partition("extras_require")[2]),
    ]


def _first(names: Sequence[str] | dict[str, Any]) -> str | None:
    return next((name for name in _TEST_GROUPS if name in names), None)


def _pip_setup(project: _Project, extra: str | None, group: str | None) -> str:
    wanted: list[str] = []
    packaged = {"project", "build-system"} & project.table("pyproject.toml").keys()
    if packaged or "setup.py" in project.files:
        wanted += ["-e", f".[{extra}]" if extra else "."]
    forms = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
    places = (*forms, "requirements/{}.txt", "{}/requirements.txt")
    lists = [place.format(name) for name in _TEST_GROUPS for place in places if place.format(name) in project.files]
    for file in ["requirements.txt", *lists[:1]]:
        if file in project.files:
            wanted += ["-r", file]
    install = f"{_PIP} {shlex.join([*wanted, 'pytest'])}"
    if group:
        install = f"{_PIP} 'pip>=25.1' && {_PIP} {shlex.join([*wanted, '--group', group, 'pytest'])}"
    # pip takes seconds to find that it has nothing to do, and setup runs before every job.
    # Ignored files that it generates, such as a version module or an extension, are gone from a gate's slot by then.
    settings = "".join(map(project.text, ("pyproject.toml", "setup.py", "setup.cfg")))
    if re.search(r"version[-_]file|write_to|ext[-_]modules|maturin|meson|scikit[-_]build|build\.hooks", settings):
        return f"{_VENV} && {install}"
    manifests = "git ls-files -s pyproject.toml setup.py setup.cfg '*requirements*'"
    return (
        f"{{ {manifests} | cmp -s - .venv/installed || {{ {_VENV} && {install} && {manifests} > .venv/installed; }}; }}"
    )


def _node(project: _Project) -> Toolchain | None:
    script = project.table("package.json", "scripts").get("test")
    if not isinstance(script, str) or not script.strip() or "no test specified" in script:
        return None
    declared = str(project.table("package.json").get("packageManager")).partition("@")[0]
    locks = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock", "npm": "package-lock.json"}
    tool = declared if declared in locks else next((t for t, lock in locks.items() if lock in project.files), "npm")
    if locks[tool] not in project.files:
        setup = "npm install --no-package-lock --no-audit --no-fund" if tool == "npm" else f"{tool} install"
    elif tool == "npm":
        setup = "npm ci --no-audit --no-fund"
    else:
        modern_yarn = tool == "yarn" and "__metadata:" in project.text("yarn.lock")
        setup = f"{tool} install {'--immutable' if modern_yarn else '--frozen-lockfile'}"
    runners = {"jest": "jest.config.*", "vitest": "vite*.config.*", "mocha": ".mocharc*"}
    settings = [pattern for runner, pattern in runners.items() if runner in project.text("package.json")]
    protect = project.tests("*.test.*", "*.spec.*", "/test.js")
    # Without CI, some runners watch for edits and never exit, and pnpm stops to ask questions.
    setup = f"CI=true {setup}" if tool == "pnpm" else setup
    return Toolchain(tool, f"CI=true {tool} test", setup, protect, ("package.json", "/.npmrc", *settings))


def _cargo(project: _Project) -> Toolchain | None:
    if "Cargo.toml" not in project.files:
        return None
    return Toolchain("cargo", "cargo test --workspace", "cargo fetch", project.tests(), ("Cargo.toml", "/.cargo/"))


def _go(project: _Project) -> Toolchain | None:
    if "go.mod" not in project.files:
        return None
    return Toolchain("go", "go test ./...", "go mod download", project.tests("*_test.go"), ("go.mod", "/go.work"))


def _make(project: _Project) -> Toolchain | None:
    names = ("GNUmakefile", "makefile", "Makefile")
    recipes = next(filter(None, map(project.text, names)), "")
    targets = " ".join(re.findall(r"^([\w.-][\w .-]*+)::?(?![:=])", recipes, re.MULTILINE)).split()
    target = next((name for name in ("test", "check", "tests") if name in targets), None)
    if target is None:
        return None
    return Toolchain("make", f"make {target}", None, project.tests(), ("/GNUmakefile", "[Mm]akefile", "*.mk"))
