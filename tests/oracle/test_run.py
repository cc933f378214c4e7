"""`swarm oracle run`, as a user meets it."""

import os
import signal
import subprocess

import pytest

from support.scratch import wait_for

RUN = 'sh "$SWARM_CASE"'
COUNTED = f'basename "$SWARM_CASE" >> "$LOG/reference"; {RUN}'


def configure(repo, **keys):
    repo.configure(tables={"oracle": {"cases": "cases/*", "reference": RUN, "candidate": RUN, **keys}})


def run(repo, *args, code=0):
    """Each case's signature, or else its status, by file name."""
    cases = repo.json("oracle", "run", *args, code=code)["cases"]
    return {case["case"].removeprefix("cases/"): case["signature"] or case["status"] for case in cases}


def test_stdout_and_exit_code_are_compared_in_the_working_tree_whatever_the_names(repo):
    configure(repo, candidate=f"{RUN} | tr 2 9")
    repo.commit({"cases/deleted": "echo 2", ".gitignore": "ignored"})
    (repo.path / "cases/deleted").unlink()
    repo.write({"cases/é 'ok'": r"printf '\377\0'", "cases/$(x)": "echo 2", "cases/3": "exit 3", "cases/ignored": ""})
    assert run(repo, code=1) == {"é 'ok'": "pass", "$(x)": "wrong output", "3": "wrong exit code"}


def test_failures_print_as_one_line_for_each_cause(repo):
    configure(repo, candidate='echo "$SWARM_CASE:$$: error: no $(cat "$SWARM_CASE")" >&2; exit 1')
    repo.write({f"cases/{word}{n}": word for word in ("true", "pwd") for n in range(30)})
    lines = repo.swarm("oracle", "run", code=1).splitlines()
    assert lines[0] == "60 cases: 0 passed, 60 failed, 0 skipped"
    assert [line for line in lines if line.startswith("ERROR")] == [
        "ERROR wrong exit code: PATH:N: error: no pwd (30 cases, smallest cases/pwd0)",
        "ERROR wrong exit code: PATH:N: error: no true (30 cases, smallest cases/true0)",
    ]


def test_a_sample_is_fixed_for_a_task_and_differs_between_tasks(repo):
    configure(repo)
    repo.write({f"cases/{n}": "true" for n in range(60)})
    samples = []
    for task in ("a", "a", "b"):
        repo.env["SWARM_TASK"] = task
        samples.append(set(run(repo, "--sample", "5%")))
    assert samples[0] == samples[1] != samples[2] and len(samples[0]) == 3


def test_a_terminal_gets_a_progress_bar(repo):
    configure(repo, candidate='until [ -e "$LOG/mark.seen" ]; do sleep 0.05; done', timeout=60)
    repo.write({"cases/a": "true"})
    ours, theirs = os.openpty()
    command, shown = [*repo.command, "oracle", "run"], b""
    with subprocess.Popen(command, cwd=repo.path, env=repo.env, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        while b"0/1" not in shown.partition(b"oracle.candidate")[2]:
            shown += os.read(ours, 4096)
        repo.mark("seen")
        assert process.communicate(timeout=60)[0] == b"1 case: 1 passed, 0 failed, 0 skipped\n"
    os.close(ours)


def test_cases_are_named_from_the_current_folder(repo):
    configure(repo)
    repo.write({"cases/a": "true", "cases/b": "true"})
    repo.path /= "cases"
    assert run(repo, "a") == {"a": "pass"}
    assert "no case matches c" in repo.swarm("oracle", "run", "c", code=2)


def test_each_run_has_an_empty_tmpdir_no_stdin_and_no_provider_key(repo):
    configure(repo, candidate='ls -A "$TMPDIR"; touch "$TMPDIR/x"; cat; echo "$TMPDIR $ANTHROPIC_API_KEY"')
    repo.env["ANTHROPIC_API_KEY"] = "dummy"
    repo.write({f"cases/{n}": 'echo "$TMPDIR "' for n in range(8)})
    assert set(run(repo).values()) == {"pass"}


def test_a_package_named_swarm_in_the_tree_is_not_imported(repo):
    configure(repo)
    repo.write({"cases/a": "true", "swarm/__init__.py": "raise SystemExit(9)", "json.py": "raise SystemExit(9)"})
    assert run(repo) == {"a": "pass"}


def test_only_the_references_lasting_results_are_cached(repo):
    configure(repo, reference=COUNTED, timeout=1)
    cases = {"fixed": "true", "random": "od -N8 /dev/urandom", "own": "exit 125", "lost": "nope", "slow": "sleep 60"}
    repo.write({f"cases/{name}": text for name, text in cases.items()})
    assert run(repo) == dict.fromkeys(cases, "skip") | {"fixed": "pass"}
    assert sorted(repo.lines("reference")) == ["fixed", "fixed", "lost", "own", "random", "random", "slow"]
    assert "SKIP the reference gave two different results (1 case): cases/random" in repo.swarm("oracle", "run")
    assert sorted(repo.lines("reference")[7:]) == ["lost", "slow"]


def test_the_cache_follows_the_case_and_the_files_and_programs_that_the_reference_names(repo):
    (program,) = repo.script("program", "echo 1")
    configure(repo, reference=f"sh ref.sh; {program}; {RUN}", candidate="echo 1; echo 1; echo 1")
    repo.write({"cases/a": "echo 1", "ref.sh": "echo 1"})
    assert run(repo) == {"a": "pass"}
    for path in (repo.path / "cases/a", repo.path / "ref.sh", repo.log / "program"):
        before = path.read_text()
        path.write_text(before.replace("echo 1", "echo 22"))
        assert run(repo, code=1) == {"a": "wrong output"}
        path.write_text(before)


def test_a_damaged_or_forgotten_cache_is_filled_again(repo):
    configure(repo, reference=COUNTED)
    repo.write({"cases/a": "echo 1"})
    run(repo)
    (entry,) = (repo.root / "state").glob("*/cache/oracle/*/*/*")
    entry.write_text('{"ending"')
    assert run(repo) == run(repo, "--fresh") == {"a": "pass"}
    assert len(repo.lines("reference")) == 6


def test_it_works_where_swarms_home_cannot_be_written(repo):
    configure(repo)
    repo.write({"cases/a": "echo 1"})
    repo.env["SWARM_HOME"] = str(repo.path / "cases/a/below-a-file")
    assert run(repo) == {"a": "pass"}


def test_the_build_runs_once_and_its_failure_is_one_signature(repo):
    configure(repo, build='echo >> "$LOG/builds"; sh build.sh', candidate="sh built")
    repo.write({"cases/a": "echo 1", "cases/b": "echo 2", "build.sh": "echo 'x.c:3: error: no main'; exit 1"})
    assert set(run(repo, code=1).values()) == {"build failed: PATH:N: error: no main"}
    repo.write({"build.sh": "echo 'echo 1' > built"})
    assert run(repo, code=1) == {"a": "pass", "b": "wrong output"}
    assert len(repo.lines("builds")) == 2


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"cases": "nowhere/*.c"}, "oracle.cases (nowhere/*.c) matches no file"),
        ({"reference": "absent x", "candidate": "absent x"}, "oracle.reference could not start"),
        ({"reference": ["./README.md"]}, "./README.md: Permission denied"),
        ({"reference": ["absent"], "build": "false"}, "oracle.reference could not start"),
        (None, "has no [oracle]"),
    ],
)
def test_an_oracle_that_cannot_work_is_an_error(repo, keys, said):
    configure(repo, **keys) if keys else repo.configure()
    repo.write({"cases/a": "true"})
    assert said in repo.swarm("oracle", "run", code=2)


def test_skipping_every_case_is_no_success(repo):
    configure(repo, reference="exit 125")
    repo.write({"cases/a": "true"})
    assert "Nothing was compared" in repo.swarm("oracle", "run", code=1)


def test_a_candidate_that_hangs_forks_or_floods_fails_that_case_only(repo):
    configure(repo, reference="true", candidate=f"exec {RUN}", timeout=2)
    cases = {
        "hangs": ('"$LOG/hang" hangs', "timeout"),
        "mute": ("exec >&- 2>&-; sleep 60", "timeout"),
        "forks": ('"$LOG/hang" forks detached', "left a process running"),
        "floods": ("yes", "too much output"),
        "shouts": ("cat /dev/zero >&2", "too much output"),
        "crashes": ("kill -SEGV $$", "crash (SIGSEGV)"),
        "kills its group": ("kill 0", "wrong exit code"),
        "locks its folder": ('mkdir "$TMPDIR/d"; touch "$TMPDIR/d/f"; chmod 0 "$TMPDIR/d"', "pass"),
        "slips away": ('"$LOG/hang" away detached >/dev/null 2>&1', "pass"),
        "works": ("true", "pass"),
    }
    repo.write({f"cases/{name}": text for name, (text, _) in cases.items()})
    assert run(repo, code=1) == {name: result for name, (_, result) in cases.items()}
    assert not any(repo.alive(name) for name in ("hangs", "forks", "away"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_case_outlives_the_command(repo, number):
    configure(repo, reference="true", timeout=60)
    repo.write({"cases/a": '"$LOG/hang" a'})
    env = repo.env | {"TMPDIR": str(repo.log)}
    with subprocess.Popen([*repo.command, "oracle", "run"], cwd=repo.path, env=env, stderr=subprocess.PIPE) as process:
        wait_for(lambda: repo.alive("a"), "the case to start")
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    wait_for(lambda: not repo.alive("a"), "the case to end")
