"""What the oracle remembers between runs. Only swarm writes here; a sandboxed command cannot even read it.

Each entry is a file that is replaced whole, so readers need no lock. One that is missing or damaged is computed again.
"""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from swarm import __version__
from swarm.core.oracle import CaseResult, Results
from swarm.core.oracle_outcome import Outcome
from swarm.core.oracle_suite import Suite
from swarm.core.text import digest

T = TypeVar("T")

_OUTCOME = TypeAdapter(Outcome)
# Paths need not be UTF-8, and JSON must be.
_RESULTS = TypeAdapter(dict[bytes, CaseResult], config={"ser_json_bytes": "base64", "val_json_bytes": "base64"})
_KEPT_REFERENCES = 8
_KEPT_TREES = 256


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "oracle"
        self._references = self._folder / f"references-{__version__}"
        self._trees = self._folder / f"trees-{__version__}"
        self._merging = threading.Lock()

    def reference(self, suite: Suite, case: str) -> Outcome | None:
        return _load(self._entry(suite, case), _OUTCOME)

    def keep_reference(self, suite: Suite, case: str, outcome: Outcome) -> None:
        _save(self._entry(suite, case), _OUTCOME.dump_json(outcome))

    def results(self, key: str) -> dict[str, CaseResult]:
        return {os.fsdecode(case): result for case, result in (_load(self._trees / key, _RESULTS) or {}).items()}

    def keep_results(self, key: str, results: Results) -> None:
        """Adds to those that are known for this tree. Details are left out: a regression is always run afresh."""
        with self._merging:
            merged = {**self.results(key), **results}
            brief = {os.fsencode(case): CaseResult(result.status, result.reason) for case, result in merged.items()}
            _save(self._trees / key, _RESULTS.dump_json(brief, exclude_defaults=True))

    def prune(self, in_use: Suite) -> None:
        with suppress(OSError):
            os.utime(self._references / in_use.reference)
        for folder, kept in ((self._references, _KEPT_REFERENCES), (self._trees, _KEPT_TREES)):
            # Another process may be pruning too.
            with suppress(OSError):
                for old in sorted(folder.iterdir(), key=lambda entry: entry.stat().st_mtime)[:-kept]:
                    shutil.rmtree(old) if old.is_dir() else old.unlink()

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _entry(self, suite: Suite, case: str) -> Path:
        return self._references.joinpath(suite.reference, digest(case, suite.cases[case].content))


def _load(path: Path, shape: TypeAdapter[T]) -> T | None:
    try:
        return shape.validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _save(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    draft.write_bytes(data)
    draft.replace(path)
