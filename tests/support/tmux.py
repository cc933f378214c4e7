"""A real terminal: one pane of a tmux server that has a socket of its own."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.scratch import wait_for


class Pane:
    def __init__(self, repo, *command, **env):
        if not shutil.which("tmux"):
            pytest.skip("tmux is not installed")
        self._folder = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self._repo, self._env = repo, repo.env | env
        config = Path(self._folder.name, "config")
        config.write_text("set -g status off\nset -g default-terminal screen-256color\n")
        self.tmux("-f", config, "new-session", "-d", "-x", 80, "-y", 24, *command)

    def tmux(self, *args):
        argv = ["tmux", "-u", "-S", f"{self._folder.name}/socket", *map(str, args)]
        done = subprocess.run(argv, cwd=self._repo.path, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def shows(self, *words, flags=()):
        def complete():
            self.last = self.text(*flags)
            return all(word in self.last for word in words)

        try:
            wait_for(complete, f"{words} on the screen")
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.last}") from None
        return self.last

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def ask(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def run(self, command):
        """In the pane's shell. tmux itself at times misses the exit code of a pane."""
        self.keys(f"{command}; echo exit=$?.", "Enter")

    def close(self):
        self.tmux("kill-server")
        self._folder.cleanup()
