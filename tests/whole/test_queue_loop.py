"""When the merge queue lets `--until-done` exit."""

import shutil

from support.scratch import WRITE


def test_a_mend_that_comes_after_many_probes_of_a_red_base_is_still_gated(repo):
    late = """until [ $(wc -l < "$LOG/gated") -ge 8 ]; do sleep 0.05; done; rm bad"""
    repo.commit({"bad": ""})
    repo.configure(doer=f"{WRITE}; [ $SWARM_TASK = a ] || {{ {late}; }}", gate="! ls bad")
    repo.add("a", "mend")
    repo.run("--allow-red-base")
    assert repo.landed() == ["mend", "a"]


def test_a_move_that_keeps_failing_ends_the_run(repo):
    repo.configure()
    repo.git("worktree", "add", "-b", "other", str(repo.root / "gone"))
    shutil.rmtree(repo.root / "gone")
    repo.add("a")
    repo.finish(repo.start("--until-done", "--target", "other"), 1)
    assert repo.states() == {"a": "queued"}
