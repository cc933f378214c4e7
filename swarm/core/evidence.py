"""What gate runs have shown. Changes are stacked as commits, and all that is known is known about a commit."""

from collections import defaultdict
from dataclasses import dataclass, field

MEMORY = 0.995  # Recent changes weigh most, so batches grow again after a bad spell.
LEAST_RISK, MOST_RISK = 0.0002, 0.9


@dataclass(frozen=True)
class Link:
    task: str
    commit: str
    parent: str
    failed_before: bool = False


@dataclass
class Record:
    green: bool = False  # The latest run.
    reds: int = 0  # In a row.
    red_since: float = 0
    red_at: float = 0  # When the latest red run ended, even if a green one has followed.


@dataclass
class Evidence:
    records: defaultdict[str, Record] = field(default_factory=lambda: defaultdict(Record))
    healthy_at: float = 0  # When the latest green run started.
    judged: float = 1
    bad: float = 0.02  # A first guess, which one change outweighs.
    slipped: float = 0  # Those of the bad that had passed a trial.

    def add(self, commit: str, green: bool, started: float, ended: float) -> None:
        old = self.records[commit]
        if green:
            self.records[commit] = Record(green=True, red_at=old.red_at)
            self.healthy_at = max(self.healthy_at, started)
        else:
            since = old.red_since if old.reds else ended
            self.records[commit] = Record(reds=old.reds + 1, red_since=since, red_at=ended)

    def count(self, bad: bool, screened: bool = False) -> None:
        self.judged = self.judged * MEMORY + 1
        self.bad, self.slipped = self.bad * MEMORY + bad, self.slipped * MEMORY + (bad and screened)

    def risk(self, suspects: int = 0) -> float:
        """That a change is bad, if these suspects are."""
        return min(max((self.bad + suspects) / (self.judged + suspects), LEAST_RISK), MOST_RISK)

    def screened_risk(self) -> float:
        """That a change fails on the stack although it passed a trial."""
        return min(max(self.slipped / self.judged, LEAST_RISK), MOST_RISK)
