from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.core import budget, leases, schedule
from swarm.core.agent import Ending, Outcome, Usage, Window
from swarm.core.config import Config
from swarm.core.errors import SwarmError
from swarm.core.handin import hand_in
from swarm.core.results import Result
from swarm.core.schedule import Offer, Wait, agents_for
from swarm.core.scope import deadline
from swarm.core.task import Role

from support.world import World


def start_all(world, capping=()):
    started = []
    while len(world.state.locks) < world.config.workers.count:
        offer = schedule.next_run(world.state, sorted(world.state.tasks), (), world.config, world.now, capping)
        if not isinstance(offer, Offer):
            break
        lease = world.lease(offer).but(reserved_usd=offer.allowance.reserved, runtime="command")
        assert leases.grant(world.state, offer.task, lease)
        started.append((lease, offer.allowance.cap))
    return started


def end(world, lease, ending=Ending.OVER_BUDGET, window=None, **usage):
    outcome = Outcome(ending=ending, usage=Usage(**usage), window=window)
    hand_in(world.state, lease, Result(outcome), world.config, world.now)


def crowd(**limits):
    return World(*(f"t{n}" for n in range(40)), limits=limits, workers={"count": 16})


@settings(max_examples=20)
@given(st.floats(0.5, 200), st.lists(st.floats(0.3, 30), min_size=1, max_size=20), st.randoms(use_true_random=False))
def test_agents_that_cap_themselves_never_pass_the_budget(cap, costs, dice):
    world, running = crowd(budget_usd=cap), []
    while running := running + start_all(world, ["command"]):
        lease, allowed = running.pop(dice.randrange(len(running)))
        end(world, lease, cost_usd=max(min(dice.choice(costs), allowed), 1e-6))
    assert budget.total(world.state.pool).usd == pytest.approx(cap, abs=1e-4)


def test_other_agents_start_alone_and_then_reserve_the_usual_cost():
    world = crowd(budget_usd=10)
    [(first, _)] = start_all(world)
    end(world, first, cost_usd=2)
    assert len(start_all(world)) == 4


def test_a_tasks_budget_caps_its_run_and_then_holds_it():
    world = World("a", limits={"task_budget_usd": 5})
    for cost, expected in ((3, 5), (2, 2)):
        [(lease, cap)] = start_all(world, ["command"])
        assert cap == expected
        end(world, lease, cost_usd=cost)
    assert (world.standing("a").hold, world["a"].attempts, start_all(world)) == ("budget", 0, [])


def test_the_daily_budget_opens_again_at_midnight():
    world = crowd(daily_usd=1)
    end(world, start_all(world)[0][0], cost_usd=1)
    wait = world.outlook()
    assert isinstance(wait, Wait) and datetime.fromtimestamp(wait.until).hour == 0
    world.now = wait.until
    assert start_all(world)


def test_tokens_are_priced_from_the_config_and_are_otherwise_of_unknown_cost():
    tokens = {"input_tokens": 1_000_000, "cached_tokens": 2_000_000, "output_tokens": 100_000}
    for prices, cost in (({"command": {"input": 2, "cached": 0.5, "output": 10}}, 4), ({}, None)):
        world = World("a", prices=prices)
        end(world, start_all(world)[0][0], **tokens)
        assert world["a"].cost_usd == cost and budget.total(world.state.pool).cached_tokens == 2_000_000


def test_a_killed_run_counts_against_the_budget_but_is_reported_as_unknown():
    world = crowd(budget_usd=4)
    end(world, start_all(world)[0][0], cost_usd=2)
    end(world, start_all(world)[0][0], Ending.INTERRUPTED)
    spent = budget.total(world.state.pool)
    assert (spent.usd, spent.unpriced_runs, start_all(world)) == (2, 1, [])


def test_a_budget_stops_an_agent_that_never_says_what_it_costs():
    world = crowd(budget_usd=100)
    while started := start_all(world):
        end(world, started[0][0], Ending.FINISHED)
    assert budget.total(world.state.pool).runs == budget.BLIND_RUNS


def test_the_quota_leaves_the_rest_of_a_window_to_its_owner():
    world = World("a", limits={"quota": "80%"})
    end(world, start_all(world)[0][0], window=Window(used=0.79, resets=5000))
    end(world, start_all(world)[0][0], window=Window(used=0.8, resets=5000))
    assert world.outlook() == Wait(5000, hopeful=True)


def test_launches_are_staggered():
    world = World("a", "b", workers={"stagger": "2s"})
    assert len(start_all(world)) == 1 and world.outlook() == Wait(world.now + 2, hopeful=True)


def test_the_last_attempts_escalate_and_a_fallback_keeps_what_suits_it():
    doer = {"runtime": "claude", "model": "s", "args": ["-x"], "timeout": 5, "escalate": "big"}
    doer["fallback"] = ["small", {"runtime": "command", "command": "other"}]
    config = Config.model_validate({"roles": {"doer": doer}, "gate": {"command": "test"}})
    task = World("a")["a"]
    task = task.but(spec=task.spec.but(model="own"))
    assert [agents_for(task.but(attempts=n), Role.DOER, config)[0].model for n in range(5)] == ["own"] * 3 + ["big"] * 2
    fallbacks = [(each.runtime, each.model, each.args, each.timeout) for each in config.roles.doer.fallback]
    assert fallbacks == [("claude", "small", ("-x",), 5), ("command", None, (), 5)]


def test_a_deadline_is_the_next_such_time_or_a_duration():
    now = datetime(2026, 3, 1, 22, 0).timestamp()
    assert deadline("07:00", now) == datetime(2026, 3, 2, 7, 0).timestamp()
    assert deadline("23:30", now) == deadline("90m", now)
    for wrong in ("25:00", "7", "soon"):
        with pytest.raises(SwarmError):
            deadline(wrong, now)
