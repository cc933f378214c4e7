import tomllib

import pytest

from swarm.project.init import initialise


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_init_chooses_the_cli_that_is_installed(name, tmp_path, monkeypatch):
    (tmp_path / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    initialise(tmp_path, "main", [])

    roles = tomllib.loads((tmp_path / "swarm.toml").read_text())["roles"]
    assert roles["doer"]["runtime"] == roles["reviewer"]["runtime"] == name
