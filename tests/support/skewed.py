"""Runs swarm with a wall clock that is wrong. Usage: skewed.py SECONDS ARGUMENTS..."""

import sys
import time

offset, true_time = float(sys.argv.pop(1)), time.time
time.time = lambda: true_time() + offset

from swarm.cli.main import main  # noqa: E402

main()
