"""What tests do on either forge, as its people. The repository is maintainer/NAME, and swarm is `bot`.

Each forge adds: open_issue, label, unlabel, edit, close, reopen, comment, review, reply, set_status, merge, protect,
delete_branch, and for looking: issue, comments, reviews, inline and pulls.
"""

import os
import shutil
import subprocess
import time

from support.forges.serving import Proxy
from support.scratch import wait_for

MAINTAINER, OUTSIDER, BOT = "maintainer", "outsider", "bot"


class People:
    def __init__(self, root, kind, upstream, repo, token):
        self.kind, self.repo, self.token = kind, repo, token
        self.proxy = Proxy(upstream)
        self.fault = self.proxy.fault
        self.table = {"kind": kind, "url": self.proxy.url, "repo": repo, "token_env": "FORGE_TOKEN", "poll": "0.2s"}
        self._clone = root / "people"
        self._clone.mkdir()
        self._env = {"PATH": os.environ["PATH"], "HOME": str(self._clone), "GIT_CONFIG_NOSYSTEM": "1"}
        self.git("init", "-q")

    @property
    def git_url(self):
        """One that swarm can push to."""
        return self._git_url(BOT, fork=False)

    def attach(self, scratch, tables=None, **scripts):
        """Configures a scratch repository for this forge, and pushes its branch there as `origin`."""
        tables = tables or {}
        scratch.configure(**scripts, tables=tables | {"forge": self.table | tables.get("forge", {})})
        scratch.env["FORGE_TOKEN"] = self.token
        scratch.git("remote", "add", "origin", self.git_url)
        scratch.git("push", "-q", "origin", scratch.branch)
        self._await_branch(scratch.branch)

    def git(self, *args):
        who = ("-c", "user.name=Person", "-c", "user.email=person@example.invalid")
        argv = [shutil.which("git"), *who, *args]
        done = subprocess.run(argv, cwd=self._clone, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, f"git {args}: {done.stderr}"
        return done.stdout.rstrip("\n")

    def tip(self, branch, fork=False):
        """Fetches it too, so that `git` can look at it. None if there is no such branch."""
        url = self._git_url(OUTSIDER if fork else MAINTAINER, fork)
        if found := self.git("ls-remote", url, f"refs/heads/{branch}"):
            self.git("fetch", "-q", url, f"refs/heads/{branch}")
        return found.split()[0] if found else None

    def push(self, branch, files, fork=False, start=None):
        """A commit on the branch, or else on `start` or main. A fork is the outsider's."""
        url = self._git_url(OUTSIDER if fork else MAINTAINER, fork)
        self.git("checkout", "-q", "--detach", self.tip(start) if start else self.tip(branch, fork) or self.tip("main"))
        for name, text in files.items():
            (self._clone / name).parent.mkdir(parents=True, exist_ok=True)
            (self._clone / name).write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-q", "-m", f"Edit {', '.join(files)}")
        self.git("push", "-q", "--force", url, f"HEAD:refs/heads/{branch}")
        commit = self.git("rev-parse", "HEAD")
        self._await_push(branch, commit, fork)
        return commit

    def propose(self, branch, files, fork=False, title="A change"):
        self.push(branch, files, fork)
        return self._open_pull(branch, title, fork)

    def let_time_pass(self):
        """Forges keep whole seconds, and swarm allows for one between an event and its stamp."""
        until = int(time.time()) + 2
        wait_for(lambda: time.time() >= until, "the clock")

    def said(self, number):
        """swarm's plain comments."""
        return [each["body"] for each in self.comments(number) if each["user"]["login"] == BOT]

    def _await_branch(self, branch):
        pass

    def _await_push(self, branch, commit, fork):
        pass

    def shut(self):
        self.proxy.close()
