"""Taking known secrets out of text that leaves the machine."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from swarm.core.config import Config
from swarm.core.environment import without_provider_keys
from swarm.core.notify_config import expanded

MASK = "[redacted]"
SHORTEST = 8  # Anything shorter would also match ordinary words and numbers.

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|(^|_)(AUTH|PASS|PAT|DSN)($|_)")
_PLACE_NAME = re.compile(r"_(SOCK|FILE|PATH|DIR)$|^GIT_CONFIG_KEY_")
_SHAPES = re.compile(
    r"""-----BEGIN[A-Z ]*PRIVATE\ KEY[A-Z ]*-----(?:[\w\s\\+/=:,-]{0,20000}?-----END[A-Z ]*-----|[\w\s+/=]{0,20000})
      | (?:(?<![A-Za-z0-9])|(?<=\\[nrt]))
        (?: sk-[\w-]{20,} | [sr]k_(?:live|test)_\w{16,} | gh[pousr]_\w{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
          | xox[a-z]-[\w-]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{35} | ya29\.[\w-]{20,} | hf_[A-Za-z0-9]{30,}
          | npm_[A-Za-z0-9]{36} | pypi-[\w-]{50,} | eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,} )
      | (?<=[Bb]earer\ )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*
      | (?<=hooks\.slack\.com/services/)[\w/]{20,}""",
    re.VERBOSE | re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@\"\\]{0,200}:)[^\s/@\"\\]{1,500}(?=@)")


def in_environment(environ: Mapping[str, str]) -> Iterator[str]:
    harmless = without_provider_keys(environ)
    for name, value in environ.items():
        if name not in harmless or (_SECRET_NAME.search(name.upper()) and not _PLACE_NAME.search(name.upper())):
            yield value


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
        return _URL_PASSWORD.sub(rf"\1{MASK}", _SHAPES.sub(MASK, text))
