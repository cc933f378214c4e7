"""Runs one adapter's command line against the mock model, with nothing else of swarm around it."""

import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

from agents.clis import CLIS

from swarm.core.config import RoleConfig
from swarm.core.job import Exit, Stop
from swarm.runtimes.protocol import Request
from swarm.runtimes.registry import runtime

DEADLINE = 60
PROMPT = "Mend the caf\u00e9's $PRICE `list`.\n" * 5000  # Too long for an argument.


class Bench:
    stop_signal = signal.SIGTERM

    def __init__(self, name, model, folder: Path):
        self.name, self.model, self.cli = name, model, CLIS[name]
        self.home, self.exchange, self.tmp = folder / "home", folder / "exchange", folder / "tmp"
        self.worktree = folder / "slot [é] (0)"
        for path in (self.home, self.exchange, self.tmp, self.worktree):
            path.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", self.worktree], check=True)

    def write(self, files):
        for name, text in files.items():
            (self.worktree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.worktree / name).write_text(text)

    def run(self, *steps, reviewer=False, sandboxed=False, uid=None, stop_when=None, env=None, **role):
        """Returns the outcome. `stop_when(reader)` is asked after each line, and sends `stop_signal`."""
        self.model.on("", *steps)  # Also for a request in which the CLI has compacted the prompt away.
        adapter = runtime(self.name)
        config = RoleConfig(runtime=self.name, env=self.cli.environment(self.model.url) | (env or {}), **role)
        launch = adapter.launch(Request(config, PROMPT, reviewer, self.worktree, self.exchange, sandboxed))
        for name, text in launch.files.items():
            (self.exchange / name).write_text(text)
        reader, lines, stop = adapter.reader(), [], Stop.EXITED
        (prompt := self.tmp / "stdin").write_text(launch.stdin)
        with (
            prompt.open() as stdin,
            subprocess.Popen(
                [*self._confinement(launch, sandboxed, uid), *launch.argv],
                cwd=self.worktree,
                env={"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.tmp)} | launch.env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as process,
        ):
            deadline = threading.Timer(DEADLINE, process.kill)
            deadline.start()
            try:
                for line in process.stdout:
                    lines.append(line)
                    reader.feed(line)
                    if stop is Stop.EXITED and stop_when and stop_when(reader):
                        stop = Stop.DISMISSED if reader.over else Stop.CANCELLED
                        process.send_signal(self.stop_signal)
                code = process.wait()
            finally:
                deadline.cancel()
                process.kill()
        assert code != -signal.SIGKILL, f"no end within {DEADLINE}s:\n{''.join(lines)}"
        self.exit = Exit(stop=stop, code=code, output="".join(lines))
        return reader.outcome(self.exit)

    @property
    def asked(self):
        return self.model.requests[-1]

    def _confinement(self, launch, sandboxed, uid):
        if not sandboxed and uid is None:
            return []
        words = [shutil.which("bwrap"), "--die-with-parent"]
        if uid is not None:
            words += ["--unshare-user", "--uid", str(uid), "--gid", str(uid)]
        if not sandboxed:
            return [*words, "--dev-bind", "/", "/"]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--cap-drop", "ALL"]
        state = [self.home / path.removeprefix("~/") for path in launch.writable]
        for path in (self.worktree, self.exchange, self.tmp, *state):
            path.mkdir(parents=True, exist_ok=True)
            words += ["--bind", path, path]
        return words
