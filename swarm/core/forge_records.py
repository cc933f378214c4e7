"""What the ledger remembers of a forge's issues and pull requests."""

from swarm.core.model import Model


class IssueRecord(Model):
    number: int


class ReviewRecord(Model):
    number: int
