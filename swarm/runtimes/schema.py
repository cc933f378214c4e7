"""The report as a JSON schema, for the CLIs that can hold their model to one."""

from typing import Any

_VERDICT: dict[str, Any] = {
    "verdict": {"type": "string", "enum": ["approve", "reject"]},
    "findings": {
        "type": "array",
        "items": {"type": "string"},
        "description": "What the author must change: one problem an item, with its place.",
    },
    "summary": {"type": "string", "description": "Why, in a sentence or two."},
}
_WORK: dict[str, Any] = {
    "summary": {"type": "string", "description": "What you changed and why: the commit's body, and notes for later."},
    "question": {"type": "string", "description": "Only if you cannot go on without a person's answer."},
    "more": {"type": "boolean", "description": "true only if the work is unfinished, to go on with a fresh context."},
    "sleep": {"type": "string", "description": 'Only to wait for something and then go on: a duration, such as "10m".'},
    "retry_after_s": {
        "type": "number",
        "exclusiveMinimum": 0,
        "description": "Only if the model provider's limit was hit. It pauses every worker for this many seconds.",
    },
    "cost_usd": {"type": "number", "minimum": 0, "description": "Leave it out unless you were told this run's cost."},
}


def report_schema(read_only: bool) -> dict[str, Any]:
    keys, required = (_VERDICT, ["verdict", "findings"]) if read_only else (_WORK, [])
    return {"type": "object", "properties": keys, "required": required, "additionalProperties": False}
