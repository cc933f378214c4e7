"""Runs swarm, and kills it with SIGKILL at its k-th durable step. Usage: dying.py K ARGUMENTS...

Steps are counted both before and after each write of a ref (the ledger, a snapshot) and each move of the target.
"""

import itertools
import os
import signal
import sys

from swarm.cli.main import main
from swarm.git.refs import Refs
from swarm.git.target import Target

fatal, steps = int(sys.argv.pop(1)), itertools.count(1)


def step(name):
    if next(steps) == fatal:
        os.write(2, f"killed {name}\n".encode())
        os.kill(os.getpid(), signal.SIGKILL)


def mortal(function):
    def wrapper(*args):
        step(f"before {function.__name__}")
        result = function(*args)
        step(f"after {function.__name__}")
        return result

    return wrapper


Refs.swap, Refs.set, Target.move = mortal(Refs.swap), mortal(Refs.set), mortal(Target.move)
main()
