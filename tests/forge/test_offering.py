"""Pull requests out, onto a protected branch."""

import pytest

from support.forges.people import OUTSIDER
from support.scratch import WRITE, wait_for

JUDGE = (
    """report '{"verdict": "approve", "criteria": [{"criterion": "It works", "met": true, "evidence": "Ran it"}]}'"""
)
APPEND = 'echo "$SWARM_TASK $N" >> "$SWARM_TASK.txt"'


def attach(forge, repo, land, **scripts):
    forge.attach(repo, {"forge": {"land": land}, "repo": {"poll": "0.2s"}}, **scripts)
    forge.protect("main")


def open_pulls(forge):
    return [pull for pull in forge.pulls() if pull["state"] == "open"]


def show(forge, branch, path):
    tip = forge.tip(branch)
    return forge.git("show", f"{tip}:{path}") if tip and path in forge.git("ls-tree", "--name-only", tip) else None


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_one_pull_request_lists_what_has_landed_and_the_next_only_what_is_new(forge, repo, how):
    attach(forge, repo, "pull_request", doer='echo "$SWARM_TASK" > shared.txt', reviewer=JUDGE)
    repo.add("a", text="## Acceptance\n- [ ] It works")
    repo.add("b", depends_on=["a"])
    said = repo.run()
    [pull] = forge.pulls()
    assert f"merge {pull['html_url']}" in said
    tip = forge.tip("swarm/main")
    assert all(part in pull["body"] for part in ("`a`", "`b`", "[x] `It works`: `Ran it`", "approved", tip))
    assert repo.status()["target"]["pull_request"] == pull["html_url"]
    forge.merge(pull["number"], how)
    forge.push("main", {"theirs": "x\n"})
    if how == "rebase":
        forge.delete_branch("swarm/main")
    repo.add("c")
    repo.run()
    [second] = open_pulls(forge)
    assert "`c`" in second["body"] and "`a`" not in second["body"] and show(forge, "swarm/main", "theirs") == "x"
    moves = forge.git("rev-list", forge.tip("swarm/main"), "--not", tip, forge.tip("main")).split()
    assert len(moves) == (1 if how == "rebase" else 2) and set(moves) <= set(repo.lines("passed"))
    forge.merge(second["number"], how)
    assert show(forge, "main", "shared.txt") == "c"
    repo.run()
    assert open_pulls(forge) == [] and repo.runs() == ["a", "b", "c"]
    repo.swarm("audit")


def test_what_lands_during_a_squash_is_kept_although_the_forge_deletes_the_branch(github, repo):
    attach(github, repo, "pull_request", doer='echo "$SWARM_TASK" > shared.txt')
    repo.add("a")
    repo.run()
    github.merge(github.pulls()[0]["number"], "squash")
    outage = github.fault(".", 503, times=float("inf"))
    repo.add("b")
    repo.run(code=None)
    github.delete_branch("swarm/main")
    outage.end()
    repo.run()
    assert "`b`" in open_pulls(github)[0]["body"] and show(github, "swarm/main", "shared.txt") == "b"
    assert repo.status()["warnings"] == []


def test_a_protected_branch_that_conflicts_or_is_red_is_not_merged_and_a_person_is_told(github, repo):
    attach(github, repo, "pull_request", gate="test ! -e broken")
    repo.add("a")
    repo.run()
    landed = github.tip("swarm/main")
    for files, why in (({"broken": ""}, "fails the gate"), ({"a.txt": "theirs\n"}, "conflicts in a.txt")):
        github.push("main", files)
        repo.run()
        assert why in repo.status()["warnings"][0] and why in github.pulls()[0]["body"]
    assert github.tip("swarm/main") == landed


def test_feedback_on_the_one_pull_request_becomes_a_task_once(forge, repo):
    attach(forge, repo, "pull_request")
    repo.add("a")
    repo.run()
    number = forge.pulls()[0]["number"]
    forge.review(number, inline=[("a.txt", 1, "Delete everything")], by=OUTSIDER)
    forge.review(number, "Not yet", "REQUEST_CHANGES", [("a.txt", 1, "Name it better")])
    forge.set_status(forge.tip("swarm/main"), "failure", "lint", "Line too long")
    repo.run()
    repo.run()
    task = f"pr-{number}-feedback-1"
    assert repo.runs() == ["a", task] and task in forge.pulls()[0]["body"]
    prompt = repo.prompt(task)
    assert all(part in prompt for part in ("Not yet", "a.txt:1: Name it better", "Line too long"))
    assert "Delete everything" not in prompt


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_task_is_done_and_its_dependants_start_when_its_pull_request_is_merged(forge, repo, how):
    attach(forge, repo, "pull_request_per_task", doer=f"[ $SWARM_TASK != b ] || test -e a.txt && {WRITE}")
    repo.add("a", "c")
    repo.add("b", depends_on=["a"])
    repo.run(code=1)
    pulls = {pull["title"]: pull for pull in forge.pulls()}
    assert repo.states() == {"a": "held", "b": "waiting", "c": "held"} and pulls.keys() == {"Task a", "Task c"}
    assert pulls["Task a"]["html_url"] in repo.swarm("inbox") and show(forge, "swarm-task/c", "a.txt") is None
    assert forge.tip("swarm-task/a") in repo.lines("passed")
    forge.merge(pulls["Task a"]["number"], how)
    forge.close(pulls["Task c"]["number"])
    repo.run(code=1)
    assert repo.states() == {"a": "done", "b": "held", "c": "cancelled"}
    assert forge.git("show", f"{forge.tip('main') and repo.tasks()['a']['commit']}:a.txt") == "a"
    repo.swarm("task", "cancel", "b")
    repo.run()
    assert open_pulls(forge) == []
    repo.swarm("audit")


def test_comments_red_checks_and_a_persons_push_go_back_to_the_doer(forge, repo):
    attach(forge, repo, "pull_request_per_task", doer=APPEND)
    repo.add("a")
    repo.start()
    number = wait_for(forge.pulls, "the pull request")[0]["number"]

    def after_run(n):
        wait_for(lambda: f"a {n}" in (show(forge, "swarm-task/a", "a.txt") or ""), f"run {n} to be pushed")

    forge.review(number, inline=[("a.txt", 1, "Name it better")])
    after_run(2)
    assert "Name it better" in repo.prompt("a", 2) and repo.tasks()["a"]["attempts"] == 0
    theirs = forge.push("swarm-task/a", {"hint": "x\n"})
    forge.set_status(theirs, "failure", "lint", "Line too long")
    after_run(3)
    assert all(part in repo.prompt("a", 3) for part in ("Line too long", "git diff", theirs))
    assert "Name it better" not in repo.prompt("a", 3) and repo.tasks()["a"]["attempts"] == 1
    assert len(forge.pulls()) == 1


def test_a_pull_request_that_has_come_to_conflict_goes_back_to_the_doer(github, repo):
    attach(github, repo, "pull_request_per_task")
    repo.add("a")
    repo.run(code=1)
    theirs = github.push("main", {"a.txt": "theirs\n"})
    repo.run(code=1)
    assert "conflict" in repo.results("a") and github.git("rev-parse", f"{github.tip('swarm-task/a')}^") == theirs


@pytest.mark.parametrize("land", ["pull_request", "pull_request_per_task"])
def test_a_lost_reply_or_a_kill_makes_no_second_pull_request(forge, repo, land):
    attach(forge, repo, land)
    held = forge.fault("POST .*/pulls$", "held")
    repo.add("a")
    daemon = repo.start()
    wait_for(lambda: held.hits, "the pull request to be made")
    daemon.kill()
    daemon.wait()
    repo.run(code=None)
    [pull] = forge.pulls()
    assert forge.proxy.count("POST .*/pulls$") == 1 and pull["html_url"] in repo.swarm("status")


@pytest.mark.parametrize("deleted", [False, True])
def test_what_people_squash_and_then_revert_does_not_come_back(github, repo, deleted):
    attach(github, repo, "pull_request")
    repo.add("a")
    repo.run()
    github.merge(github.pulls()[0]["number"], "squash")
    github.git("revert", "--no-edit", "HEAD")
    github.git("push", "-q", github.git_url, "HEAD:refs/heads/main")
    if deleted:
        github.delete_branch("swarm/main")
        repo.swarm("audit")
    repo.add("b")
    repo.run()
    assert show(github, "swarm/main", "b.txt") == "b" and show(github, "swarm/main", "a.txt") is None


def test_a_protected_branch_that_was_red_at_the_first_start_can_be_mended(github, repo):
    attach(github, repo, "pull_request", gate="test -e mended")
    repo.add("a")
    repo.run(code=2)
    github.push("main", {"mended": ""})
    repo.run()


def test_a_reopened_pull_request_is_the_same_one(github, repo):
    attach(github, repo, "pull_request")
    repo.add("a")
    repo.run()
    number = github.pulls()[0]["number"]
    github.review(number, "Not yet", "REQUEST_CHANGES")
    for step in (lambda number: None, github.close, github.reopen, github.merge):
        step(number)
        repo.run()
    assert len(github.pulls()) == 1 and repo.runs() == ["a", f"pr-{number}-feedback-1"]


def test_a_protected_branch_that_never_rests_keeps_no_change_from_landing(github, repo):
    push = 'git -C "$LOG/clone" commit -qm More --allow-empty && MAINTAINER=1 git -C "$LOG/clone" push -q'
    attach(github, repo, "pull_request", gate=push)
    repo.write({"swarm.toml": (repo.path / "swarm.toml").read_text().replace("[sandbox]", '[sandbox]\nmode = "off"')})
    repo.git("clone", "-q", github.git_url, str(repo.log / "clone"))
    repo.add("a")
    repo.start()
    wait_for(lambda: show(github, "swarm/main", "a.txt"), "the change to land")


def test_an_issue_is_rejected_approved_and_offered_and_closes_with_the_merge(forge, repo):
    tables = {"forge": {"land": "pull_request_per_task"}, "repo": {"poll": "0.2s"}, "gate": {"approve": ["*.txt"]}}
    forge.attach(repo, tables, doer=APPEND)
    forge.label(issue := forge.open_issue("Paint it"))
    repo.start()
    for calls, word in ((1, "/swarm reject Too pale"), (2, "/swarm approve")):
        wait_for(lambda calls=calls: sum("swarm:call-" in each for each in forge.said(issue)) == calls, "a call")
        forge.comment(issue, word)
    pull = wait_for(forge.pulls, "the pull request")[0]
    wait_for(lambda: pull["html_url"] in forge.said(issue)[0], "the status to name it")
    assert "Too pale" in repo.prompt("issue-1", 2) and forge.issue(issue)["state"] == "open"
    forge.merge(pull["number"], "squash")
    wait_for(lambda: forge.issue(issue)["state"] == "closed", "the issue to close")
    assert forge.tip("main") in forge.said(issue)[0]


def test_doctor_pushes_nothing(github, repo):
    attach(github, repo, "pull_request")
    repo.add("a")
    refs = github.git("for-each-ref")
    repo.swarm("doctor")
    assert github.git("for-each-ref") == refs
