"""The real CLIs in the sandbox, on a made-up subscription whose login is due for renewal."""

import base64
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agents.clis import only

from support.sandboxes import put

CLAUDE_HOST = "platform.claude.com"


def jwt(**claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode() for part in ({"a": 1}, claims))
    return ".".join((*parts, "x"))


@contextmanager
def token_service(certificate=None):
    """Like a provider's, it takes each refresh token once. With a certificate, it is also a proxy to itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            if not self.path.startswith(CLAUDE_HOST):
                return self.send_error(403)
            self.send_response(200)
            self.end_headers()
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.request = context.wrap_socket(self.connection, server_side=True)
            self.setup()
            return self.handle_one_request()

        def do_POST(self):
            given = self.rfile.read(int(self.headers["Content-Length"])).decode()
            with server.turn:
                if f"refresh-{server.renewals}" not in given:
                    return self.send_error(400)
                server.renewals += 1
            access = jwt(exp=int(time.time()) + 86400)
            tokens = {"access_token": access, "refresh_token": f"refresh-{server.renewals}", "expires_in": 86400}
            body = json.dumps(tokens | {"scope": "user:inference user:profile"}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.renewals, server.turn, server.url = 0, threading.Lock(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def claude_login(repo):
    certificate = repo.root / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={CLAUDE_HOST} -addext subjectAltName=DNS:{CLAUDE_HOST}"
    made = subprocess.run(["openssl", *request.split(), "-keyout", "-"], check=True, capture_output=True)
    certificate.write_bytes(made.stdout)
    tokens = {"accessToken": "old", "refreshToken": "refresh-0", "expiresAt": 1, "scopes": ["user:inference"]}
    put(repo.home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": tokens})})
    del repo.env["ANTHROPIC_API_KEY"]
    with token_service(certificate) as service:
        repo.env |= {"HTTPS_PROXY": service.url, "NO_PROXY": "127.0.0.1", "NODE_EXTRA_CA_CERTS": str(certificate)}
        yield service, repo.home / ".claude/.credentials.json"


@contextmanager
def codex_login(repo):
    identity = jwt(**{"https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}})
    tokens = {"id_token": identity, "access_token": jwt(exp=1), "refresh_token": "refresh-0", "account_id": "made-up"}
    settings = (repo.home / ".codex/config.toml").read_text()
    settings = settings.replace('env_key = "MOCK_KEY"', "requires_openai_auth = true")
    put(repo.home, {".codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})})
    with token_service() as service:
        put(repo.home, {".codex/config.toml": f'chatgpt_base_url = "{service.url}"\n{settings}'})
        repo.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = service.url
        yield service, repo.home / ".codex/auth.json"


@only("claude", "codex")
@pytest.mark.parametrize("mode", ["bwrap", "landlock"])
def test_a_renewed_login_is_written_back_and_nothing_else_is(cli, repo, hire, mode):
    with {"claude": claude_login, "codex": codex_login}[cli.role["runtime"]](repo) as (service, login):
        hire({"sandbox": {"mode": mode}, "workers": {"stagger": 0}})  # So that all try to renew it at once.
        for id in "abcd":
            repo.add(id, text=f"mock-run: echo {id} > {id}.txt")
        before = {path: path.read_bytes() for path in repo.home.rglob("*") if path.is_file() and path != login}

        repo.run(n=4)

    assert service.renewals == 1 and "refresh-1" in login.read_text()
    assert {path: path.read_bytes() for path in repo.home.rglob("*") if path.is_file() and path != login} == before
    assert sorted(repo.landed()) == list("abcd")
    assert [task["attempts"] for task in repo.tasks().values()] == [0] * 4
