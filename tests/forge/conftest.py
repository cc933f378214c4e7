from contextlib import closing
from pathlib import Path

import pytest

from support.forges.gitea import Gitea, GiteaPeople
from support.forges.github import GitHubPeople
from support.forges.openapi import Description

FORGES = Path(__file__).parents[2] / ".forges"


def installed(name):
    if not (FORGES / "installed").exists():
        pytest.skip("the forges are not installed: run tests/forge/install.sh")
    return FORGES / name


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with closing(Gitea(installed("gitea/bin/gitea"), tmp_path_factory.mktemp("gitea"))) as server:
        yield server


@pytest.fixture(scope="session")
def description():
    return Description(installed("api.github.com.json"))


@pytest.fixture
def gitea(tmp_path, gitea_server):
    people = GiteaPeople(tmp_path, gitea_server)
    yield people
    people.shut()


@pytest.fixture
def github(tmp_path, description):
    people = GitHubPeople(tmp_path, description)
    yield people
    people.shut()


@pytest.fixture(params=["github", "gitea"])
def forge(request):
    return request.getfixturevalue(request.param)
