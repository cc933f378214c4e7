from swarm.core.agent import Ending
from swarm.core.task import Hold, Stage

from support.world import World


def test_an_edit_during_a_run_does_not_let_its_change_past_the_guards():
    world = World("a", reviewer=True)
    lease = world.claim()
    world.edit("a", body="More.")
    world.end(lease, snapshot=world.change(), faults=("A secret",))
    assert (world["a"].stage, world["a"].attempts) == (Stage.DO, 0)
    assert "A secret" in world["a"].feedback


def test_a_machine_fault_on_the_last_run_holds_the_task():
    world = World("a", limits={"runs_per_task": 1})
    world.end(world.claim(), Ending.MACHINE_FAULT)
    assert (world["a"].hold, world["a"].attempts) == (Hold.RUNS, 0)


def test_a_reviewer_with_no_verdict_costs_no_attempt_and_an_edit_lifts_its_hold():
    world = World("a", reviewer=True)
    world.make("a")
    while not world["a"].hold:
        world.wait()
        world.end(world.claim())
    assert (world["a"].hold, world["a"].attempts) == (Hold.REVIEW, 0)
    world.edit("a", body="Clearer.")
    assert (world["a"].stage, world["a"].hold) == (Stage.REVIEW, None)


def test_undoing_an_edit_ends_the_review_of_the_edited_text():
    world = World("a", reviewer=True)
    world.make("a")
    world.end(world.claim(), verdict="approve")
    world.edit("a", body="More.")
    world.claim()
    world.edit("a", body="")
    assert world["a"].stage is Stage.QUEUE and not world.state.locks
