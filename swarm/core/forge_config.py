"""The shape of swarm.toml's [forge]."""

from typing import Literal

from swarm.core.model import Duration, Model

_USUAL_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN")


class ForgeConfig(Model):
    kind: Literal["github", "gitea"] | None = None
    url: str | None = None
    repo: str | None = None
    label: str = "swarm"
    token_env: str | None = None
    poll: Duration = 60
    land: Literal["push", "pull_request", "pull_request_per_task"] = "push"
    auto_approve: bool = False

    @property
    def token_names(self) -> tuple[str, ...]:
        """The variables that no command may see."""
        return (*filter(None, [self.token_env]), *_USUAL_TOKENS)
