"""How long a daemon rests between pushes to a shared remote.

Only one of two overlapping pushes can win. A rejection doubles the rest and each success shortens it a little, so
whatever the network's speed and the number of daemons, it settles where about one push in eleven is rejected.
Decisions that come up meanwhile share the next push.
"""

_LONGER, _SHORTER = 2.0, 0.935


def next_rest(rest: float, rejected: bool, took: float, longest: float) -> float:
    return min(max(rest * _LONGER, 4 * took), longest) if rejected else rest * _SHORTER
