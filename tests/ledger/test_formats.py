"""A repository that an earlier swarm left, as `git fast-export` wrote it. These files are never edited."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("stream", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda path: path.stem)
def test_a_stored_ledger_opens_whole_and_its_work_goes_on(repo, stream):
    repo.git("fast-import", "--force", "--quiet", stdin=stream.read_text())
    repo.git("reset", "-q", "--hard")
    assert repo.states() == {"landed": "done", "asking": "held", "approving": "held", "waiting": "waiting"}
    assert repo.status()["spend"]["usd"] == 1.5 and repo.results("landed") == ["handed in", "approved", "landed"]
    repo.swarm("answer", "asking", "Yes")
    repo.swarm("approve", "approving")
    repo.run()
    assert repo.read("asking.txt") == "asking\nasking" and repo.read("approving.txt") == "approving"
    assert repo.json("audit")["reviewed"] == 4
