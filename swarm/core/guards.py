"""The rules that a change must keep, whatever its reviewer thinks of it."""

import re
from collections.abc import Iterator, Sequence
from posixpath import normpath

from swarm.core import omissions
from swarm.core.config import CONFIG_FILE, Config
from swarm.core.diff import Edit
from swarm.core.patterns import matcher
from swarm.core.task import Spec
from swarm.core.text import listing

# What agent CLIs read as instructions or settings. A reviewer gets these from the base.
INSTRUCTIONS = (
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "CONTEXT.md", "REVIEW.md"),
    *(".claude", ".codex", ".gemini", ".opencode", ".agents", ".cursor", ".cursorrules"),
    *(".mcp.json", "opencode.json", "opencode.jsonc", ".geminiignore", ".ignore", ".rgignore"),
)
_MOST_NOTES = 20
_MARKER = re.compile(rb"^(?:<{7}|>{7}|\|{7})(?: |\r?$)", re.MULTILINE)


def matching(patterns: tuple[str, ...], edits: Sequence[Edit]) -> list[str]:
    return [edit.path for edit in edits if matcher(patterns)(edit.path)] if patterns else []


def marker_count(content: bytes) -> int:
    return len(_MARKER.findall(content))


def violations(
    edits: Sequence[Edit], spec: Spec, config: Config, fixed: Sequence[str] = (), scripts: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the rules that a change breaks.

    `fixed` are further files that belong to the run itself, such as the config that `--config` named.
    `scripts` are those that git's config names.
    """
    gate = config.gate
    notes = [edit for edit in edits if edit.omission]
    found = [omissions.refusal(edit.path, edit.omission) for edit in notes[:_MOST_NOTES] if edit.omission]
    edits = [edit for edit in edits if not edit.omission]
    found += [f"{rule}: {listing(paths, 20)}" for rule, paths in _rules(edits, spec, config, fixed, scripts) if paths]
    if (lines := sum(edit.lines for edit in edits)) > gate.max_diff_lines:
        largest = listing(edit.path for edit in sorted(edits, key=lambda edit: -edit.lines))
        found.append(f"The change has {lines} lines, and gate.max_diff_lines is {gate.max_diff_lines}: {largest}")
    return tuple(found)


def _touching(paths: Sequence[str], edits: Sequence[Edit]) -> list[str]:
    """Return the edits at or under these paths, and those above one, where a link could take a folder's place."""
    # Without letter case, as some file systems are.
    folded = tuple(f"{normpath(path).casefold()}/" for path in paths)
    edited = ((edit.path, f"{edit.path.casefold()}/") for edit in edits)
    return [path for path, at in edited if at.startswith(folded) or any(each.startswith(at) for each in folded)]


def _rules(
    edits: Sequence[Edit], spec: Spec, config: Config, fixed: Sequence[str], scripts: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    gate = config.gate
    existing = [edit for edit in edits if edit.old]
    allowed = set(matching(spec.allow, edits))
    yield "A change may not touch swarm's config or tasks", _touching((CONFIG_FILE, config.repo.tasks, *fixed), edits)
    yield (
        "A change may not touch what git's config names, since git runs that with no sandbox",
        _touching(scripts, edits),
    )
    yield "A change may not touch the oracle's cases", matching(config.oracle.cases if config.oracle else (), existing)
    yield (
        "gate.protect forbids changing, renaming or deleting",
        [path for path in matching(gate.protect, existing) if path not in allowed],
    )
    if spec.paths:
        inside = set(matching(spec.paths, edits))
        yield f"Outside the task's paths ({listing(spec.paths)})", [e.path for e in edits if e.path not in inside]
    yield "Conflict markers are left in", [edit.path for edit in edits if edit.markers and edit.path not in allowed]
    yield (
        f"Larger than gate.max_file_mb ({gate.max_file_mb:g} MB)",
        [edit.path for edit in edits if edit.size > gate.max_file_mb * 1e6],
    )
    yield "A link may not lead out of the repository's files", [edit.path for edit in edits if edit.leads_out]
    yield (
        "A link may not stand where git ignores a folder, since a checkout would delete that folder",
        [edit.path for edit in edits if edit.hides_folder],
    )
    yield "A secret may not land", [f"{edit.path} (from {edit.secret})" for edit in edits if edit.secret]
