import hashlib

from hypothesis import given
from hypothesis import strategies as st

from swarm.core.oracle_outcome import KEPT, Capture, Ending, Folders

FOLDERS = Folders({rb"/w/tree/tmp/\d\d": b"<tmp>", rb"/w/tree": b"<root>"})
PIECES = st.lists(st.sampled_from([b"/w", b"/tree", b"/w/tree", b"/tmp/", b"/w/tree/tmp/12", b"4", b"\xff", b"\n"]))


def captured(*chunks, stderr=()):
    capture = Capture(FOLDERS, None, None)
    for chunk in chunks:
        capture.stdout(chunk)
    for chunk in stderr:
        capture.stderr(chunk)
    return capture.outcome(Ending.EXITED, 0)


def test_folders_that_differ_between_slots_get_fixed_names():
    outcome = captured(b"/w/tree/a.c /w/tree/tmp/07/a.o", stderr=[b"/w/tree/a.c:1"])
    assert (outcome.stdout, outcome.stderr) == ("<root>/a.c <tmp>/a.o", "<root>/a.c:1")


@given(PIECES.map(b"".join), st.integers(1, 40))
def test_the_outcome_does_not_depend_on_how_the_pipe_cuts_the_output(data, size):
    assert captured(*(data[at : at + size] for at in range(0, len(data), size))) == captured(data)


def test_all_of_a_long_output_counts_and_little_of_it_is_kept():
    chunks = [b"x" * 65536] * 20 + [b"y"]
    outcome = captured(*chunks)
    assert outcome.digest == hashlib.sha256(b"".join(chunks)).hexdigest()
    assert (outcome.size, len(outcome.stdout)) == (20 * 65536 + 1, KEPT)


def test_a_long_stderr_keeps_whole_lines_from_both_ends():
    lines = captured(stderr=[b"first\n", *[b"a warning\n" * 500] * 50, b"last\n"]).stderr.splitlines()
    assert (lines[0], lines[-1], set(lines[1:-1])) == ("first", "last", {"a warning"})
    assert len(lines) < KEPT / 9
