"""Spending caps."""

from swarm.core.config import LimitsConfig
from swarm.core.state import State
from swarm.core.task import Task


def pool_refusal(state: State, limits: LimitsConfig) -> str | None:
    if limits.budget_usd and state.pool.spent_usd >= limits.budget_usd:
        return f"the budget is spent: ${state.pool.spent_usd:.2f} of limits.budget_usd = {limits.budget_usd:g}"
    return None


def task_refusal(task: Task, limits: LimitsConfig) -> str | None:
    if limits.task_budget_usd and (cost := task.cost_usd or 0) >= limits.task_budget_usd:
        return f"its budget is spent: ${cost:.2f} of limits.task_budget_usd = {limits.task_budget_usd:g}"
    return None


def refusal(state: State, task: Task, limits: LimitsConfig) -> str | None:
    """Why no doer may start on this task."""
    return pool_refusal(state, limits) or task_refusal(task, limits)
