import socket
from contextlib import closing

import pytest

from support.nodes import Nodes


@pytest.fixture(autouse=True)
def only_loopback(bubblewrap):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("these need a network namespace with only loopback: run tests/cluster/run.sh")


@pytest.fixture
def nodes(repo):
    with closing(Nodes(repo)) as made:
        yield made
