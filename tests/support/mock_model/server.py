"""The HTTP server, which finds the dialect for a request and the rule for its prompt."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import urlsplit

from . import anthropic, chat, gemini, responses
from .script import Conversation, Hang, Response, Rule, Step, unscripted

# Each has `serves(path)`, `conversation(path, body)` and `response(conversation, reply)`.
DIALECTS = (anthropic, chat, gemini, responses)


class MockModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Conversation] = []
        self.headers: dict[str, str] = {}  # For every response.
        self._rules: list[Rule] = []
        self._closing = threading.Event()

    def on(self, text: str, *steps: Step, reviewer: bool | None = None) -> None:
        """Gives each run whose prompt holds `text` these replies, one a turn. The newest rule that matches wins."""
        self._rules.insert(0, Rule(text, reviewer, steps))

    def answer(self, path: str, body: str) -> Response | None:
        dialect = next((dialect for dialect in DIALECTS if dialect.serves(path)), None)
        if dialect is None:
            return Response(404, {}, "")
        asked = dialect.conversation(path, body)
        self.requests.append(asked)
        reply = next((rule for rule in self._rules if rule.matches(asked)), unscripted(asked)).reply(asked)
        if isinstance(reply, Hang):
            self._closing.wait()
            return None
        return dialect.response(asked, reply)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: MockModel

    def do_POST(self) -> None:
        with suppress(ConnectionError):  # Tests kill their clients.
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            if response := self.server.answer(urlsplit(self.path).path, body):
                payload = response.body.encode()
                self.send_response(response.status)
                for name, value in (
                    self.server.headers | response.headers | {"content-length": str(len(payload))}
                ).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(payload)

    def log_message(self, *_: object) -> None:
        """`requests` is the log."""
