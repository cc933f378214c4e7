"""A loopback HTTP server, and a proxy that injects faults."""

import re
import threading
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Server:
    """`answer(method, target, headers, body)` gives (status, headers, body), or None to hang up."""

    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if not (reply := answer(self.command, self.path, self.headers, body)):
                    return
                status, headers, content = reply
                self.send_response_only(status)
                for name, value in {**headers, "content-length": len(content), "connection": "close"}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_any

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A client that was killed.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@dataclass
class Fault:
    pattern: str
    how: object
    times: float
    headers: dict
    hits: int = 0
    over: threading.Event = field(default_factory=threading.Event)

    def end(self):
        self.times = 0
        self.over.set()


class Proxy(Server):
    def __init__(self, upstream):
        self._upstream, self._faults = urlsplit(upstream).netloc, []
        self.seen = []  # ("METHOD /path?query", status)
        super().__init__(self._answer)

    def fault(self, pattern, how, times=1, headers=None):
        """For requests whose "METHOD /path?query" matches, `how` is one of:

        a status   answer with it, and pass nothing on
        "lost"     pass it on, and hang up in place of the reply
        "held"     pass it on, and keep silent until the fault's `end()`
        """
        self._faults.append(Fault(pattern, how, times, headers or {}))
        return self._faults[-1]

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line, _ in self.seen)

    def _answer(self, method, target, headers, body):
        line = f"{method} {target}"
        fault = next((each for each in self._faults if each.hits < each.times and re.search(each.pattern, line)), None)
        if fault and isinstance(fault.how, int):
            reply = fault.how, fault.headers, b'{"message": "injected"}'
        else:
            connection = HTTPConnection(self._upstream)
            connection.request(method, target, body, dict(headers))
            got = connection.getresponse()
            kept = {name.lower(): value for name, value in got.getheaders() if name.lower() != "transfer-encoding"}
            reply = got.status, kept, got.read()
            connection.close()
        self.seen.append((line, reply[0]))
        if fault:
            fault.hits += 1
            if fault.how == "held":
                fault.over.wait()
        return None if fault and fault.how in ("lost", "held") else reply

    def close(self):
        for fault in self._faults:
            fault.end()
        super().close()
