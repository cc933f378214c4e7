"""How to point each real CLI at the mock model. An entry here puts a runtime through the conformance tests."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cli:
    package: str
    environment: Callable[[str], dict[str, str]]  # From the mock's URL. It has a dummy key, and few retries.
    subscription: dict[str, str]  # Added to log in as a subscriber.
    patient: dict[str, str]  # Added to bring back the CLI's usual retries.


CLIS = {
    "claude": Cli(
        package="@anthropic-ai/claude-code",
        environment=lambda url: {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
        },
        subscription={"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy"},
        patient={"CLAUDE_CODE_MAX_RETRIES": "10"},
    ),
}
