"""Work that holds a secret stays in its clone, and the other clones do without it."""

import pytest

from support.scratch import WRITE, need

VALUE = "madeUpValue0123456789"
TOKEN = "ghp_" + "madeUp0" * 6


def pushed(team):
    return team.git("log", "-p", "--text", "--format=%B", "--all")


@pytest.mark.parametrize("ending", ["", "exit 1", "sleep 60", """report '{"more": true}'"""])
def test_work_with_a_secret_is_not_pushed_and_another_clone_starts_afresh(team, ending):
    doer = f'if [ -z "$CLONE" ]; then cp .env leaked; {ending or ":"}; else {WRITE}; fi'
    limits = {"attempts": 1, "runs_per_task": 1}
    vm = team.configure(doer, tables={"workers": {"copy": [".env"]}, "limits": limits, "roles.doer": {"timeout": 3}})
    vm.write({".env": f"API_KEY={VALUE}\n"})
    vm.add("a")
    vm.run(code=1)
    assert VALUE in vm.swarm("diff", "a")
    laptop = team.clone("laptop")
    assert "was not pushed" in laptop.swarm("diff", "a", code=2)
    laptop.swarm("task", "retry", "a")
    laptop.run()
    assert team.landed() == ["a"] and "Start afresh" in vm.prompt("a", 2) and VALUE not in pushed(team)


def test_work_that_is_saved_after_a_crash_is_not_pushed_with_a_secret(team):
    doer = f"if [ $N = 1 ]; then cp .env leaked; mark copied; hang a; else rm leaked; {WRITE}; fi"
    vm = team.configure(doer, tables={"workers": {"copy": [".env"]}})
    vm.write({".env": f"API_KEY={VALUE}\n"})
    vm.add("a")
    daemon = vm.start()
    vm.wait("copied")
    daemon.kill()
    daemon.wait()
    vm.run()
    objects = team.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    assert team.landed() == ["a"] and vm.git("hash-object", ".env") not in objects


def test_a_persons_unpushed_commit_with_a_secret_does_not_leave_under_their_changes(team):
    vm = team.configure()
    vm.env["DEPLOY_TOKEN"] = VALUE
    vm.commit({"notes": VALUE})
    vm.write({"draft": "fine"})
    vm.swarm("task", "add", "Finish", "--from-changes")
    assert "finish" in pushed(team) and VALUE not in pushed(team)


def test_a_large_file_with_a_secret_is_not_uploaded(team):
    need("git-lfs")
    vm = team.first
    vm.git("remote", "set-url", "origin", team.bare.as_uri())
    vm.git("lfs", "install", "--skip-repo")
    vm.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    doer = "case $SWARM_TASK in lfs) cp .env a.bin;; *) { head -c 11000000 /dev/zero; cat .env; } > huge;; esac"
    team.configure(doer, tables={"workers": {"copy": [".env"]}, "limits": {"attempts": 1}})
    vm.write({".env": f"API_KEY={VALUE}\n"})
    vm.add("lfs", "huge")
    vm.run(code=1)
    assert team.git("for-each-ref", "refs/swarm/work/lfs") == "" and not list(team.bare.glob("lfs/objects/*/*/*"))
    # The saved work of `huge` has only a note in place of its file.
    assert "huge" in pushed(team) and VALUE not in pushed(team)


def test_another_clone_runs_a_masked_verify_from_its_file_or_else_asks(team):
    vm = team.configure(f"echo {TOKEN} > $SWARM_TASK.txt")
    vm.add("committed", "private", verify=f"grep -q {TOKEN} committed.txt")
    vm.add("private", verify=f"! grep -q {TOKEN}0 private.txt")
    vm.git("add", "tasks/committed.md")
    vm.git("commit", "-qm", "A task")
    vm.git("push", "-q", "origin", "main")
    vm.swarm("task", "push")
    laptop = team.clone("laptop")
    laptop.run(code=1)
    assert team.landed() == vm.runs() == ["committed"] and "gate.pass_env" in laptop.tasks()["private"]["reason"]
    assert TOKEN not in team.git("log", "-p", "refs/swarm/ledger")
