"""A port of stats.awk. It has not learnt yet that awk takes `12kg` for 12."""

import sys
from pathlib import Path

numbers = [float(line) for line in Path(sys.argv[1]).read_text().splitlines()]
print("# made by stats.py")
print("count", len(numbers))
print("mean", sum(numbers) / len(numbers) if numbers else 0)
