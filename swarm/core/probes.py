"""Which prefixes of the stack to gate.

A run on prefix i answers one question: is the first bad change beyond i? Each free gate slot takes the question
whose answer is least certain. That one rule makes large batches while failures are rare, small ones when they are
frequent, a bisection once a prefix is red, and a run of its own for a change that has failed before.
"""

import math
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from operator import mul

WORTH_A_RUN = 0.3  # Bits. A spare slot stays idle rather than learn less.
LIKELY = 0.5  # The next stack is gated on top of a running one that is at least this likely to pass.


def _bits(mass: float) -> float:
    return -mass * math.log2(mass) if mass > 0 else 0


def choose(risks: Sequence[float], red: bool, running: Collection[int], free: int, batch: int) -> list[int]:
    """`risks` has each change's chance of being bad. If `red`, the whole of them is known to fail."""
    passes = [1.0, *accumulate((1 - risk for risk in risks), mul)]
    if red:
        passes = [(chance - passes[-1]) / (1 - passes[-1]) for chance in passes]
    passes.append(0)  # The end of the last interval.
    end = len(risks) if red else len(risks) + 1
    cuts, chosen = sorted({0, *running}), list[int]()
    while len(chosen) < free:
        gains = {
            i: _bits(passes[low] - passes[i]) + _bits(passes[i] - passes[high]) - _bits(passes[low] - passes[high])
            for low, high in pairwise((*cuts, end))
            for i in range(low + 1, min(high, low + batch + 1))
        }
        needed = len(cuts) == 1 or (not red and passes[cuts[-1]] >= LIKELY)
        worthy = [i for i, gain in gains.items() if gain >= WORTH_A_RUN or (needed and i > cuts[-1])]
        if not worthy:
            break
        chosen.append(max(worthy, key=gains.__getitem__))
        cuts = sorted((*cuts, chosen[-1]))
    return chosen
