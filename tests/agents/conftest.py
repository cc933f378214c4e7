import os
import socket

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
def bench(request, model, tmp_path):
    return Bench(request.param, model, tmp_path / "bench")


@pytest.fixture
def claude(model, tmp_path):
    return Bench("claude", model, tmp_path / "bench")
