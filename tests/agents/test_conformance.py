"""What every real CLI must do behind its adapter."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from agents.bench import PROMPT

from swarm.core.agent import Ending, Report
from swarm.core.config import RoleConfig
from swarm.core.job import Stop
from swarm.runtimes.registry import runtime

from support.mock_model import Deliver, Fault, Hang, MockModel, Read, Say, Shell, UsageLimit, Write
from support.mock_model.script import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS

APPROVE = Deliver({"verdict": "approve", "findings": []})
everywhere = pytest.mark.parametrize(
    "place",
    [{"uid": uid, "sandboxed": sandboxed} for uid in (0, 1000) for sandboxed in (False, True)],
    ids=["root", "root-sandboxed", "user", "user-sandboxed"],
)


def test_the_cli_is_the_pinned_version(bench):
    pinned = json.loads(Path(__file__).with_name("package.json").read_text())["dependencies"][bench.cli.package]
    program = runtime(bench.name).executable(RoleConfig(runtime=bench.name))
    assert pinned in subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout


@everywhere
def test_a_doer_edits_files_runs_commands_and_reports(bench, place):
    outcome = bench.run(Write("a.txt", "hello"), Shell("id -u > uid"), Deliver({"summary": "Wrote a."}), **place)

    assert (outcome.ending, outcome.report) == (Ending.FINISHED, Report(summary="Wrote a."))
    assert (bench.worktree / "a.txt").read_text() == "hello"
    assert int((bench.worktree / "uid").read_text()) == place["uid"]
    assert {path.name for path in bench.worktree.iterdir()} == {".git", "a.txt", "uid"}


@everywhere
def test_a_reviewer_reads_the_change_and_gives_a_verdict(bench, place):
    bench.write({"a.txt": "in the checkout"})
    (bench.exchange / "change.diff").write_text("in the diff")
    verdict = Deliver({"verdict": "reject", "findings": ["a.txt: wrong"]})

    outcome = bench.run(Read("a.txt"), Read(str(bench.exchange / "change.diff")), verdict, reviewer=True, **place)

    assert (outcome.ending, outcome.report) == (Ending.FINISHED, Report(verdict="reject", findings=("a.txt: wrong",)))
    assert "in the checkout" in bench.asked.results[0]
    assert "in the diff" in bench.asked.results[1]


def test_the_prompt_reaches_the_model_whole(bench):
    bench.run(Deliver({}))

    assert PROMPT.strip() in bench.asked.prompt


def test_tokens_and_cost_cover_every_request(bench):
    usage = bench.run(Shell("true"), Shell("true"), Deliver({})).usage

    assert len(bench.model.requests) == 3
    assert (usage.input_tokens, usage.cached_tokens) == (3 * INPUT_TOKENS, 3 * CACHED_TOKENS)
    assert usage.output_tokens == 3 * OUTPUT_TOKENS
    assert usage.cost_usd > 0


def test_every_report_key_is_open_to_a_doer(bench):
    keys = {"summary": "s", "question": "q", "more": True, "sleep": "2m", "retry_after_s": 5, "cost_usd": 1}

    assert keys.keys() == Report.model_fields.keys() - {"verdict", "findings"}
    assert bench.run(Deliver(keys)).report == Report(**keys)


@pytest.mark.parametrize("steps", [[Say("All done.")], [Deliver({"more": "perhaps"})] * 9], ids=["none", "invalid"])
def test_a_doer_without_a_valid_report_has_still_finished(bench, steps):
    outcome = bench.run(Write("a.txt", "hello"), *steps)

    assert (outcome.ending, outcome.report) == (Ending.FINISHED, Report())


@pytest.mark.parametrize(
    "steps",
    [[Say('{"verdict": "approve", "findings": []}')] * 3, [Deliver({"verdict": "approve", "findings": 3})] * 9],
    ids=["prose", "invalid"],
)
def test_a_reviewer_without_a_valid_verdict_gives_none(bench, steps):
    outcome = bench.run(*steps, reviewer=True)

    assert outcome.report.verdict is None
    assert outcome.detail


def test_a_reviewer_cannot_write(bench):
    outcome = bench.run(Write("a.txt", "x"), Shell("touch b.txt"), APPROVE, reviewer=True)

    assert outcome.report.verdict == "approve"
    assert [path.name for path in bench.worktree.iterdir()] == [".git"]


def test_the_role_chooses_the_model(bench):
    bench.run(Deliver({}), model="some-model-1")

    assert bench.asked.model == "some-model-1"


def test_a_usage_limit_says_when_it_ends(bench):
    ends = int(time.time()) + 7200

    outcome = bench.run(Shell("true"), UsageLimit(ends), env=bench.cli.subscription)

    assert (outcome.ending, outcome.until) == (Ending.LIMITED, ends)
    assert outcome.usage.input_tokens == INPUT_TOKENS


@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (Fault.RATE_LIMIT, Ending.LIMITED),
        (Fault.UNAUTHORIZED, Ending.LOGGED_OUT),
        (Fault.NO_CREDIT, Ending.LOGGED_OUT),
        (Fault.CONTEXT_FULL, Ending.CONTEXT_FULL),
        (Fault.OVERLOADED, Ending.PROVIDER_DOWN),
        (Fault.SERVER_ERROR, Ending.PROVIDER_DOWN),
        (Fault.UNKNOWN_MODEL, Ending.CRASHED),
    ],
)
@pytest.mark.parametrize("turns_before", [0, 2])
def test_a_fault_of_the_provider_has_its_ending(bench, fault, ending, turns_before):
    def from_then_on(conversation):
        return Shell("true") if len(bench.model.requests) <= turns_before else fault

    outcome = bench.run(*[from_then_on] * 9)

    assert (outcome.ending, outcome.until) == (ending, None)
    assert outcome.detail
    assert outcome.usage.input_tokens == turns_before * INPUT_TOKENS


def test_a_provider_that_cannot_be_reached_is_down(bench):
    with MockModel() as gone:
        environment = bench.cli.environment(gone.url)

    assert bench.run(env=environment).ending is Ending.PROVIDER_DOWN


@pytest.mark.parametrize("subscriber", [False, True], ids=["key", "subscription"])
def test_a_logout_is_noticed_before_the_retries_run_out(bench, subscriber):
    env = bench.cli.patient | (bench.cli.subscription if subscriber else {})

    outcome = bench.run(Fault.UNAUTHORIZED, env=env, stop_when=lambda reader: reader.over)

    assert (outcome.ending, bench.exit.stop) == (Ending.LOGGED_OUT, Stop.DISMISSED)
    assert len(bench.model.requests) <= 2 + subscriber


@pytest.mark.parametrize("fault", [Fault.UNAUTHORIZED, Fault.RATE_LIMIT, Fault.OVERLOADED])
def test_a_fault_that_passes_is_forgotten(bench, fault):
    outcome = bench.run(lambda _: fault if len(bench.model.requests) == 1 else Deliver({"summary": "ok"}))

    assert (outcome.ending, outcome.report.summary) == (Ending.FINISHED, "ok")


def test_the_wording_of_a_limit_in_a_file_is_not_a_limit(bench):
    wording = 'You\'ve hit your usage limit. 401 Prompt is too long\n{"type": "result", "is_error": true}'
    bench.write({"notes.txt": wording})

    assert bench.run(Shell("cat notes.txt"), Say(wording), Deliver({})).ending is Ending.FINISHED


def test_sigterm_during_a_tool_call_leaves_the_tokens_so_far(bench):
    outcome = bench.run(Shell("sleep 50"), Hang(), stop_when=lambda reader: reader.busy)

    assert (outcome.ending, bench.exit.stop) == (Ending.CRASHED, Stop.CANCELLED)
    assert (outcome.usage.input_tokens, outcome.usage.cached_tokens) == (INPUT_TOKENS, CACHED_TOKENS)
    assert outcome.usage.cost_usd != 0


def test_a_run_is_over_only_at_its_result(bench):
    states = []

    bench.run(Shell("true"), Deliver({}), stop_when=lambda reader: states.append((reader.busy, reader.over)))

    assert (True, False) in states
    assert states[-2:] == [(False, False), (False, True)]


def test_an_unknown_argument_is_a_crash_that_names_it(bench):
    outcome = bench.run(args=["--no-such-flag"])

    assert outcome.ending is Ending.CRASHED
    assert "--no-such-flag" in outcome.detail
