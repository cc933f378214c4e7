"""The message of a landed commit."""

import re

from swarm.core.masking import Mask
from swarm.core.task import Task
from swarm.core.text import clip, one_line

TRAILER = "Swarm-Task"
# In an agent's text, these would pass for our trailer, or end the message before it.
_STRUCTURE = re.compile(rf"^(?=\s*{TRAILER}\s*:|---|# -+ >8)", re.IGNORECASE | re.MULTILINE)


def commit_message(task: Task, mask: Mask) -> str:
    parts = (one_line(mask(task.spec.title), 100) or task.id, clip(mask(task.summary), 4000))
    return "".join(f"{_STRUCTURE.sub('> ', part)}\n\n" for part in parts if part) + f"{TRAILER}: {task.id}\n"
