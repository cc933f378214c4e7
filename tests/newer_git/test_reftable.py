"""A reftable has one lock for all refs, so one that a kill left would stop everything."""

import os
import signal

import pytest

from support.scratch import WRITE


@pytest.fixture
def repo(scratch):
    return scratch(init=("--ref-format=reftable",))


def leave_stale_lock(repo):
    lock = repo.path / ".git/reftable/tables.list.lock"
    lock.touch()
    os.utime(lock, (0, 0))
    return lock


def test_a_lock_that_a_kill_left_does_not_stop_the_next_daemon(repo):
    repo.configure(doer=f"{WRITE}; if [ $N = 1 ]; then mark working; hang a; fi")
    repo.add("a")
    daemon = repo.start()
    repo.wait("working")
    daemon.kill()
    repo.finish(daemon, -signal.SIGKILL)
    lock = leave_stale_lock(repo)

    repo.run()

    assert repo.landed() == ["a"] and repo.tasks()["a"]["attempts"] == 0
    assert not lock.exists()
    repo.check_promises()


def test_a_lock_that_a_running_program_has_open_is_left_alone(repo):
    repo.configure()
    repo.add("a")
    repo.run()
    lock = leave_stale_lock(repo)

    with lock.open():
        assert "cannot lock" in repo.swarm("pause", code=2)

    assert lock.exists()
    repo.swarm("pause")
    assert not lock.exists()
