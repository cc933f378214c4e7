"""Money: what runs cost, and whether another may start.

Each doer run reserves its expected cost when it starts, so that sixteen workers do not each spend the last dollar.
"""

import math
from dataclasses import dataclass
from datetime import date

from swarm.core.agent import Usage
from swarm.core.config import Config, LimitsConfig
from swarm.core.state import Lease, Pool, State, Total
from swarm.core.task import Role, Task

BLIND_RUNS = 3  # Whole doer runs with no cost, and none ever with one, before a budget counts as unenforceable.
LEAST_ALLOWANCE = 1.0  # Dollars. With less, a run would be cut off before it had read the code.


def day_of(time: float) -> str:
    return date.fromtimestamp(time).isoformat()


def total(pool: Pool, day: str | None = None, role: Role | None = None) -> Total:
    days = pool.spend.values() if day is None else [pool.spend.get(day, {})]
    return sum((each for roles in days for whose, each in roles.items() if role in (None, whose)), Total())


def typical_cost(pool: Pool, role: Role = Role.DOER) -> float | None:
    known = total(pool, role=role)
    return known.usd / (known.runs - known.unpriced_runs) if known.usd else None


def priced(usage: Usage, lease: Lease, config: Config) -> Usage:
    price = config.price(lease.runtime, lease.model)
    if usage.cost_usd is not None or not price:
        return usage
    cached = price.input if price.cached is None else price.cached
    by_token = price.input * usage.input_tokens + cached * usage.cached_tokens + price.output * usage.output_tokens
    # With no tokens reported, a price for tokens says nothing.
    return usage.but(cost_usd=round(by_token / 1e6 + price.run, 6)) if by_token or price.run else usage


def assumed(pool: Pool, role: Role, usage: Usage, cut_short: bool) -> float:
    """A run of unknown cost stays unknown in every report. Budgets assume that one which did work cost the usual."""
    return typical_cost(pool, role) or 0 if usage.cost_usd is None and (cut_short or usage.input_tokens) else 0


def charge(pool: Pool, lease: Lease, usage: Usage, assumed_usd: float, now: float) -> Pool:
    new = Total.of(usage).but(assumed_usd=assumed_usd)
    roles = pool.spend.get(day_of(now), {})
    return pool.but(spend={**pool.spend, day_of(now): {**roles, lease.role: roles.get(lease.role, Total()) + new}})


def _caps(pool: Pool, limits: LimitsConfig, now: float) -> dict[str, tuple[float, float]]:
    caps = {"budget_usd": (limits.budget_usd, None), "daily_usd": (limits.daily_usd, day_of(now))}
    return {key: (cap, total(pool, day).counted_usd) for key, (cap, day) in caps.items() if cap}


@dataclass(frozen=True)
class Refusal:
    reason: str
    until_tomorrow: bool = False


def pool_refusal(pool: Pool, limits: LimitsConfig, now: float) -> Refusal | None:
    """Why no doer may start."""
    if limits.stall_runs and pool.fruitless_runs >= limits.stall_runs:
        return Refusal(
            f"{pool.fruitless_runs} runs in a row landed nothing (limits.stall_runs); `swarm resume` goes on"
        )
    if limits.in_dollars and pool.blind_runs >= BLIND_RUNS and typical_cost(pool) is None:
        return Refusal("the doer reports no cost, so no budget can hold; set [prices], then run `swarm resume`")
    for key, (cap, spent) in _caps(pool, limits, now).items():
        if spent >= cap:
            return Refusal(f"the budget is spent: ${spent:.2f} of limits.{key} = {cap:g}", key == "daily_usd")
    return None


def task_refusal(task: Task, limits: LimitsConfig) -> str | None:
    if limits.task_budget_usd and (cost := task.counted_usd) >= limits.task_budget_usd:
        return f"its budget is spent: ${cost:.2f} of limits.task_budget_usd = {limits.task_budget_usd:g}"
    return None


@dataclass(frozen=True)
class Allowance:
    cap: float | None = None  # For a CLI that can stop itself.
    reserved: float = 0


def allowance(state: State, task: Task, config: Config, caps_itself: bool, now: float) -> Allowance | None:
    """None if the runs in flight may use up what is left."""
    limits = config.limits
    own = limits.task_budget_usd - task.counted_usd if limits.task_budget_usd else math.inf
    doers = [lease for lease in state.locks.values() if lease.role.leads]
    left = min((cap - spent for cap, spent in _caps(state.pool, limits, now).values()), default=math.inf)
    if math.isinf(left):
        return Allowance(own if caps_itself and limits.task_budget_usd else None)
    room, typical = left - sum(lease.reserved_usd for lease in doers), typical_cost(state.pool)
    if caps_itself:
        share = room / max(config.workers.count - len(doers), 1)
        wanted = min(own, max(share, 2 * (typical or 0), LEAST_ALLOWANCE))
    else:
        # With nothing to go by, the first run reserves all, and so runs alone.
        wanted = min(own, typical or left)
    if doers and room < wanted - 1e-9:
        return None
    return Allowance(min(wanted, room) if caps_itself else None, min(wanted, room))
