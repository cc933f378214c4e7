"""Starts an application, waits for its port, and then becomes the reviewer. Whatever ends a job ends them both.

Usage: serving.py SETTINGS COMMAND...
It runs inside the sandbox, so it imports nothing of swarm's.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

NOT_SERVING = 121


def is_open(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), timeout=1).close()
    except OSError:
        return False
    return True


def main(settings: str, command: list[str]) -> int:
    asked, port = json.loads(settings), int(os.environ["SWARM_PORT"])
    # The application is the change's code: it gets no key, and is not told where the verdict goes.
    env = {name: value for name, value in os.environ.items() if name not in asked["withheld"]}
    log, deadline = Path(os.environ["TMPDIR"], "serve.log"), time.monotonic() + asked["timeout"]
    with log.open("wb") as output:
        server = subprocess.Popen(asked["argv"], env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    while not is_open(port):
        if server.poll() or time.monotonic() > deadline:
            print(log.read_text(errors="replace")[-8000:], f"\nnothing listens on port {port}", file=sys.stderr)
            return NOT_SERVING
        time.sleep(0.1)
    return os.execvp(command[0], command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
