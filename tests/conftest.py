import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

from swarm.process.sandbox import Sandbox, why_unavailable

pytest.register_assert_rewrite("support")

from support import sandboxes  # noqa: E402
from support.scratch import Scratch  # noqa: E402
from support.team import Team  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# `nohup` and a shell's `&` ignore these. What the tests start would inherit that, but it does not inherit a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def scratch(tmp_path):
    """Makes scratch repositories, and ends the daemons that they started."""
    made = []

    def make(**options):
        made.append(Scratch(tmp_path, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def repo(scratch):
    return scratch()


@pytest.fixture
def team(tmp_path):
    with closing(Team(tmp_path)) as made:
        yield made


@pytest.fixture(scope="session")
def bubblewrap():
    if why := why_unavailable(Sandbox.BUBBLEWRAP):
        pytest.skip(why)


@pytest.fixture(scope="session")
def landlock():
    if why := why_unavailable(Sandbox.LANDLOCK):
        pytest.skip(why)


@pytest.fixture(params=["bwrap", "landlock", "off"])
def confinement(request):
    """The config's tables for each way of running a command."""
    if request.param != "off":
        request.getfixturevalue("bubblewrap" if request.param == "bwrap" else "landlock")
    return {"sandbox": {"mode": request.param}}


@pytest.fixture(params=sandboxes.MACHINES)
def sandboxed(request):
    """A scratch repository on each kind of machine that has a sandbox. `machine` says which."""
    request.getfixturevalue("landlock" if request.param == "landlock" else "bubblewrap")
    with sandboxes.scratch_on(request.param) as repo:
        yield repo


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report
