"""The part of GitHub's REST API that swarm uses, over a bare repository. All traffic is checked by the description."""

import hashlib
import itertools
import json
import re
import threading
import time
import traceback
from collections import defaultdict
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.forges.people import BOT, MAINTAINER
from support.forges.serving import Server

TOKEN = "dummy-token-of-the-bot"
REPO = f"{MAINTAINER}/project"


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))  # Its own clock lags by a tick.


def _invalid(message):
    return 422, {"message": message, "documentation_url": ""}


class GitHub(Server):
    def __init__(self, description, git):
        self._description, self.git = description, git  # `git` runs in the bare repository.
        self.lock, self.ids, self.mistakes = threading.RLock(), itertools.count(1000), []
        self.issues, self.pulls = {}, {}
        self.comments, self.events, self.reviews, self.inline = (defaultdict(list) for _ in range(4))
        self.statuses, self.check_runs = defaultdict(dict), defaultdict(dict)
        self._operations = {
            "users/get-authenticated": lambda: (200, {"login": BOT}),
            "repos/get-collaborator-permission-level": self._permission,
            "issues/list-for-repo": self._list_issues,
            "issues/get": lambda issue_number: (200, self.issues[issue_number]),
            "issues/update": lambda issue_number, **body: (200, self.update(issue_number, **body)),
            "issues/list-events": lambda issue_number: (200, self.events[issue_number]),
            "issues/list-comments": lambda issue_number: (200, self.comments[issue_number]),
            "issues/create-comment": lambda issue_number, body: (201, self.comment(issue_number, body, BOT)),
            "issues/update-comment": self._update_comment,
            "pulls/list": self._list_pulls,
            "pulls/create": lambda **body: self.open_pull(by=BOT, **body),
            "pulls/get": lambda pull_number: (200, self.pull(pull_number)),
            "pulls/update": lambda pull_number, **body: (
                self.update(pull_number, **body) and (200, self.pull(pull_number))
            ),
            "pulls/list-reviews": lambda pull_number: (200, self.reviews[pull_number]),
            "pulls/create-review": lambda pull_number, **body: self.review(pull_number, BOT, **body),
            "pulls/list-review-comments": lambda pull_number: (200, self.inline[pull_number]),
            "pulls/create-reply-for-review-comment": lambda **given: (201, self.reply(by=BOT, **given)),
            "repos/get-combined-status-for-ref": lambda ref: (200, {"statuses": [*self.statuses[ref].values()]}),
            "checks/list-for-ref": lambda ref, filter: (200, {"check_runs": [*self.check_runs[ref].values()]}),
        }
        super().__init__(self._answer)

    def _answer(self, method, target, headers, content):
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {}, b'{"message": "Bad credentials"}'
        try:
            with self.lock:
                status, more, data = self._serve(method, urlsplit(target), json.loads(content) if content else None)
        except Exception:
            self.mistakes.append(f"{method} {target}\n{traceback.format_exc()}")
            return 500, {}, b"{}"
        content = json.dumps(data).encode()
        etag = f'W/"{hashlib.sha256(content).hexdigest()}"'
        if method == "GET" and headers.get("if-none-match") == etag:
            return 304, {"etag": etag}, b""
        return status, {"content-type": "application/json", "etag": etag, **more}, content

    def _serve(self, method, url, body):
        assert url.path.startswith("/api/v3/")
        id, given = self._description.route(method, url.path.removeprefix("/api/v3"), self._operations)
        query = dict(parse_qsl(url.query))
        self._description.check_request(id, given | query, body)
        given = {
            name: int(text) if re.search("_(number|id)$", name) else text for name, text in (given | query).items()
        }
        page, size = int(given.pop("page", 1)), min(int(given.pop("per_page", 30)), 100)
        repo, more = f"{given.pop('owner', MAINTAINER)}/{given.pop('repo', 'project')}", {}
        numbers = ((given.get("issue_number"), self.issues), (given.get("pull_number"), self.pulls))
        self.notice_pushes()
        if repo != REPO or any(number is not None and number not in known for number, known in numbers):
            status, data = 404, {"message": "Not Found"}
        else:
            status, data = self._operations[id](**given, **body or {})
        if isinstance(data, list):
            if len(data) > page * size:
                more["link"] = f'<{self.url}{url.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
            data = data[(page - 1) * size : page * size]
        return status, more, self._description.reply(id, status, data)

    def _permission(self, username):
        return 200, {"permission": {MAINTAINER: "admin", BOT: "write"}.get(username, "read")}

    def _list_issues(self, state, labels):
        found = (each for each in reversed(self.issues.values()) if each["state"] == state)
        return 200, [each for each in found if {"name": labels} in each["labels"]]

    def _made(self, by, body):
        id = next(self.ids)
        return {"id": id, "user": {"login": by}, "body": body, "html_url": f"{self.url}/{REPO}/{id}"}

    def open_issue(self, title, body, by):
        number = len(self.issues) + 1
        self.issues[number] = self._made(by, body or None) | {"number": number, "title": title, "labels": []}
        return self.update(number, state="open")["number"]

    def update(self, number, **changes):
        self.issues[number] |= changes | {"updated_at": now()}
        return self.issues[number]

    def comment(self, number, body, by):
        self.update(number)
        self.comments[number].append(self._made(by, body))
        return self.comments[number][-1]

    def _update_comment(self, comment_id, body):
        found = next(each for listed in self.comments.values() for each in listed if each["id"] == comment_id)
        found["body"] = body
        return 200, found

    def tip(self, ref):
        return self.git("for-each-ref", "--format=%(objectname)", ref)

    def notice_pushes(self):
        for number, pull in self.pulls.items():
            if self.issues[number]["state"] != "open":
                continue
            if not (tip := self.tip(pull["ref"])):
                self.update(number, state="closed")
            elif tip != pull["head"]:
                pull["head"] = tip
                self.git("update-ref", f"refs/pull/{number}/head", tip)
                self.update(number)

    def open_pull(self, head, base, title, by, body="", fork=False):
        ref = f"refs/fork/{head}" if fork else f"refs/heads/{head}"
        if any(pull["ref"] == ref and self.issues[n]["state"] == "open" for n, pull in self.pulls.items()):
            return _invalid("A pull request already exists")
        if not self.tip(ref) or not self.git("rev-list", f"{base}..{ref}"):
            return _invalid(f"No commits between {base} and {head}")
        number = self.open_issue(title, body, by)
        self.issues[number]["pull_request"] = {"url": f"{self.url}/pulls/{number}"}
        self.pulls[number] = {"ref": ref, "branch": head, "base": base, "fork": fork, "head": None, "merge": None}
        self.notice_pushes()
        return 201, self.pull(number)

    def pull(self, number, whole=True):
        pull, issue = self.pulls[number], self.issues[number]
        shown = {key: value for key, value in issue.items() if key != "pull_request"} | {
            "head": {"ref": pull["branch"], "sha": pull["head"], "repo": {"id": 2 if pull["fork"] else 1}},
            "base": {"ref": pull["base"], "repo": {"id": 1}},
            "merged_at": issue["updated_at"] if pull["merge"] else None,
            "merge_commit_sha": pull["merge"] or "f" * 40,  # Until the merge, that of a trial.
        }
        return shown | {"merged": bool(pull["merge"]), "mergeable": self._mergeable(pull)} if whole else shown

    def _mergeable(self, pull):
        try:
            return None if pull["merge"] else bool(self.git("merge-tree", "--write-tree", pull["base"], pull["head"]))
        except AssertionError:
            return False

    def _list_pulls(self, state, head):
        own = (n for n, pull in self.pulls.items() if not pull["fork"] and head == f"{MAINTAINER}:{pull['branch']}")
        return 200, [self.pull(n, whole=False) for n in own if state in ("all", self.issues[n]["state"])]

    def review(self, number, by, body, event, comments, commit_id=None):
        pull = self.pulls[number]
        commit = commit_id or pull["head"]
        if event != "COMMENT" and by == self.issues[number]["user"]["login"]:
            return _invalid("Can not approve your own pull request")
        for each in comments:
            diff = self.git("diff", f"{pull['base']}...{commit}", "--", each["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff)
            if not any(int(start) <= each["line"] < int(start) + int(length or 1) for start, length in hunks):
                return _invalid("Line could not be resolved")
        state = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}[event]
        self.reviews[number].append(self._made(by, body) | {"state": state, "commit_id": commit})
        self.inline[number] += [self._made(by, each["body"]) | each for each in comments]
        self.update(number)
        return 200, self.reviews[number][-1]

    def reply(self, pull_number, comment_id, body, by):
        first = next(each for each in self.inline[pull_number] if each["id"] == comment_id)
        assert "in_reply_to_id" not in first, "GitHub takes no reply to a reply"
        self.inline[pull_number].append(first | self._made(by, body) | {"in_reply_to_id": comment_id})
        self.update(pull_number)
        return self.inline[pull_number][-1]
