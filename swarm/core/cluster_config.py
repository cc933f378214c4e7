"""The shape of swarm.toml's [cluster]."""

from swarm.core.model import Model


class ClusterConfig(Model):
    address: str
