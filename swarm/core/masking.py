"""Taking known secrets out of text that leaves the machine."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from swarm.core.config import Config
from swarm.core.notify_config import expanded
from swarm.core.secrets import TOKEN_SHAPES, holds_secret

MASK = "[redacted]"
SHORTEST = 8  # Anything shorter would also match ordinary words and numbers.

_URL_PASSWORD = re.compile(r"(://[^\s:/@\"\\]{0,200}:)[^\s/@\"\\]{1,500}(?=@)")


def in_environment(environ: Mapping[str, str]) -> Iterator[str]:
    return (value for name, value in environ.items() if holds_secret(name, value))


def in_config(config: Config, environ: Mapping[str, str]) -> Iterator[str]:
    notify = config.notify
    yield from (environ.get(name, "") for name in (*config.private_env, *(notify.variables if notify else ())))
    yield from (expanded(url, environ) for url in (notify.urls if notify else ()))
    for _, agent in config.roles.agents():
        for env in (agent.env, *(server.env for server in agent.mcp.values())):
            yield from env.values()


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        values = {secret.strip() for secret in secrets if len(secret.strip()) >= SHORTEST}
        # Also as an agent's stream of JSON spells them, and as a patch that adds them does.
        spellings = {
            spelling
            for value in values
            for text in (value, value.replace("\n", "\n+"))
            for spelling in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)  # One may be part of another.

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return _URL_PASSWORD.sub(rf"\1{MASK}", TOKEN_SHAPES.sub(MASK, text))
