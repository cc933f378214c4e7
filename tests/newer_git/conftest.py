import os
from pathlib import Path

import pytest


@pytest.fixture(params=["2.54", "2.56"], autouse=True)
def newer_git(request, tmp_path, monkeypatch):
    """Makes this the git of every scratch repository."""
    program = Path(__file__).parents[2] / ".gits" / request.param / "bin/git"
    if not program.exists():
        pytest.skip("run tests/newer_git/install.sh")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
