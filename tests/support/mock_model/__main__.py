"""Serves until interrupted. From the tests folder: python -m support.mock_model [--port PORT]"""

import argparse
import signal
from contextlib import suppress

from .script import unscripted
from .server import MockModel

parser = argparse.ArgumentParser(prog="python -m support.mock_model", description=unscripted.__doc__)
parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default, a free one")

with MockModel(parser.parse_args().port) as model, suppress(KeyboardInterrupt):
    print(model.url, flush=True)
    signal.pause()
