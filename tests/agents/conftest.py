import os
import socket
from pathlib import Path

import pytest
from agents.bench import Bench
from agents.clis import CLIS

from support.mock_model import MockModel

INSTALLED = os.environ.get("SWARM_TEST_AGENTS")


@pytest.fixture(autouse=True)
def installed():
    """The folder of the pinned CLIs. Outside run.sh, a test could start the user's own CLI, with their login."""
    if INSTALLED is None:
        pytest.skip("the real agent CLIs run only under tests/agents/run.sh")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the network should have only loopback"
    return INSTALLED


@pytest.fixture
def model():
    with MockModel() as server:
        yield server


@pytest.fixture(params=CLIS)
def cli(request):
    return CLIS[request.param] if isinstance(request.param, str) else request.param


@pytest.fixture
def bench(cli, model, tmp_path, monkeypatch):
    made = Bench(cli, model, tmp_path / "bench")
    monkeypatch.setenv("HOME", str(made.home))  # A reader looks for the CLI's session files there.
    return made


@pytest.fixture
def claude(model, tmp_path):
    return Bench(CLIS["claude"], model, tmp_path / "bench")


@pytest.fixture
def hire(cli, repo, model, installed):
    """Gives both roles to the CLI."""
    repo.env["PATH"] = f"{Path(installed, 'node_modules', '.bin')}:{repo.env['PATH']}"
    repo.env |= cli.prepare(repo.home, model.url)

    def configure(tables=None, **keys):
        role = {"command": None, **cli.role, **keys}
        repo.configure(tables={"roles.doer": role, "roles.reviewer": role, **(tables or {})})

    return configure
