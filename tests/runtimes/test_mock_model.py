"""The mock model itself, which the tests of the real CLIs rely on."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

from support.mock_model import MockModel, Say


def ask(url, prompt, turn=0, tools=("Write",)):
    """Returns the reply's text, or its tool's arguments."""
    messages = [{"role": "user", "content": prompt}, *[{"role": "assistant", "content": "..."}] * turn]
    request = {"model": "m", "messages": messages, "tools": [{"name": tool} for tool in tools]}
    connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/v1/messages?beta=true", json.dumps(request))
    with connection.getresponse() as response:
        events = [json.loads(line.removeprefix(b"data:")) for line in response if line.startswith(b"data:")]
    delta = next(event["delta"] for event in events if event["type"] == "content_block_delta")
    return delta.get("text") or json.loads(delta["partial_json"])


def test_concurrent_runs_each_follow_their_own_script():
    runs = [(f"<task {number}>", turn) for number in range(16) for turn in (0, 1)]
    with MockModel() as model, ThreadPoolExecutor(16) as pool:
        for prompt, _ in runs:
            model.on(prompt, Say(f"{prompt} 0"), Say(f"{prompt} 1"))

        replies = list(pool.map(lambda run: ask(model.url, *run), runs))

    assert replies == [f"{prompt} {turn}" for prompt, turn in runs]


def test_a_rule_can_be_for_one_role():
    with MockModel() as model:
        model.on("task", Say("doing"), reviewer=False)
        model.on("task", Say("reviewing"), reviewer=True)

        assert (ask(model.url, "task"), ask(model.url, "task", tools=["Read"])) == ("doing", "reviewing")


def test_run_by_hand_it_takes_its_script_from_the_prompt():
    command = [sys.executable, "-m", "support.mock_model"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()

            assert ask(url, "Do it.\nmock-run: touch a\n") == {"command": "touch a"}
            assert ask(url, "Judge it.", tools=[]) == {"verdict": "approve", "findings": [], "criteria": []}
            assert ask(url, "mock-reject: too slow", tools=[]) == {
                "verdict": "reject",
                "findings": ["too slow"],
                "criteria": [],
            }
        finally:
            server.terminate()
