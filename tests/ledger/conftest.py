import os

import pytest

from swarm.git.repository import Repository
from swarm.ledger.ledger import Ledger


@pytest.fixture
def open_ledger(monkeypatch):
    """Each ledger has its own git processes, in the scratch repository's environment."""
    opened = []

    def make(repo, *listener):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", repo.env)
            opened.append(Repository.find(repo.path))
        return Ledger(opened[-1], *listener)

    yield make
    for each in opened:
        each.close()
