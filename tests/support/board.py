"""A running `swarm web`, and Chromium to look at it with."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import sync_playwright

from support.scratch import PATIENCE


@contextmanager
def chromium():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser
        browser.close()


class Board:
    def __init__(self, repo, port=0):
        self.process = repo.start_command("web", "--port", str(port), stdout=subprocess.PIPE)
        with self.process.stdout as out:
            self.address = out.readline().decode().strip()
        assert self.address, repo.output()
        parts = urlsplit(self.address)
        self.port, self.token = parts.port, parts.fragment.removeprefix("token=")

    def request(self, path, body=None, **headers):
        """Returns the response, with its body as `text`. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        sent = {name: value for name, value in headers.items() if value is not None}
        connection.request("GET" if body is None else "POST", path, body, sent)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def read(self, view, status=200, **query):
        return self._document(self.request(f"/api/{view}?{urlencode(query)}"), status)

    def act(self, action, status=200, **fields):
        return self._document(self.request("/api/act", json.dumps({"action": action, **fields})), status)

    def page(self, id):
        return self.read("task", id=id)["page"]

    def _document(self, response, status):
        assert response.status == status, response.text
        return json.loads(response.text)

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)
