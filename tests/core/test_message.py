import pytest

from swarm.core.masking import Mask
from swarm.core.message import commit_message
from swarm.core.task import Task

from support.world import spec


def test_a_message_is_the_title_the_summary_and_the_trailer():
    assert commit_message(Task(spec=spec("a"), summary="Why."), Mask()) == "Task a\n\nWhy.\n\nSwarm-Task: a\n"


@pytest.mark.parametrize(
    "text",
    [
        "Swarm-Task: b",
        "Done.\n\nswarm-task : b",
        "Done.\rSwarm-Task: b",
        "Done.\n---\nmore",
        "Done.\n# ------------------------ >8 ------------------------\nmore",
        "\0\x1b[31m",
    ],
)
def test_git_finds_only_our_trailer_whatever_an_agent_wrote(repo, text):
    message = commit_message(Task(spec=spec("a", title=text), summary=text), Mask())
    assert repo.git("interpret-trailers", "--parse", stdin=message) == "Swarm-Task: a"
    assert [line for line in message.splitlines() if line.lower().startswith("swarm-task")] == ["Swarm-Task: a"]
