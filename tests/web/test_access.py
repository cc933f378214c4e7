import json
import signal
import socket
import sys
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from support.board import Board
from support.scratch import PATIENCE, WRITE

PRIVATE = ("/api/board", "/api/graph", "/api/task?id=a", "/api/log?id=a&run=1", "/metrics", "/nothing")


def test_nothing_of_the_project_is_served_without_the_token(repo):
    repo.add("a")
    board = Board(repo)
    for given in (None, "", "Bearer", "Bearer ", f"Bearer {board.token[:-1]}", f"Basic {board.token}", "Bearer é"):
        assert {board.request(path, Authorization=given).status for path in PRIVATE} == {401}
        assert board.request("/api/act", '{"action": "cancel", "id": "a"}', Authorization=given).status == 401
    assert board.request(f"/api/board?token={board.token}", Authorization=None).status == 401
    assert repo.states() == {"a": "ready"}
    page = board.request("/", Authorization=None)
    assert page.status == 200 and board.token not in page.text and not page.getheader("Set-Cookie")
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")


def test_host_and_origin_must_be_the_boards_own_but_a_tunnel_may_change_the_port(repo):
    board = Board(repo)
    for host in ("localhost:9000", "127.0.0.1:9000", "[::1]:9000"):
        assert board.request("/api/board", Host=host, Origin=f"http://{host}").status == 200
    for host in ("example.invalid", "localhost.example.invalid:80", ""):
        assert board.request("/api/board", Host=host).status == board.request("/", Host=host).status == 403
    for origin in ("http://example.invalid", f"http://127.0.0.1:{board.port + 1}", "null"):
        assert board.request("/api/act", '{"action": "add", "title": "x"}', Origin=origin).status == 403
    assert repo.states() == {}
    listening = [each.laddr.ip for each in psutil.Process(board.process.pid).net_connections() if not each.raddr]
    assert listening == ["127.0.0.1"]


def test_the_token_is_new_at_each_start_and_in_no_file(repo):
    first = Board(repo)
    first.act("add", title="Something")
    first.process.send_signal(signal.SIGINT)
    assert first.process.wait(PATIENCE) == 130 and "Traceback" not in repo.output()
    second = Board(repo, first.port)
    assert second.request("/api/board", Authorization=f"Bearer {first.token}").status == 401
    written = b"".join(path.read_bytes() for path in repo.root.rglob("*") if path.is_file())
    assert first.token.encode() not in written and second.token.encode() not in written


AGENT = """import http.client, json, os, sys
port, pid, token_file, seen = sys.argv[1:]
def status(path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", int(port))
    connection.request("POST" if body else "GET", path, body)
    return connection.getresponse().status
print(json.dumps({
    "page": status("/"),
    "approval": status("/api/act", json.dumps({"action": "approve", "id": "held", "seen": seen})),
    "metrics": status("/metrics"),
    "sees the server": os.path.exists(f"/proc/{pid}/fd/1") and b"web" in open(f"/proc/{pid}/cmdline", "rb").read(),
    "sees the file": os.path.exists(token_file),
}))
"""


def test_an_agent_in_the_sandbox_reaches_the_port_but_cannot_approve(repo, bubblewrap):
    (repo.log / "agent.py").write_text(AGENT)
    trying = f'{Path(sys.executable).resolve()} "$LOG/agent.py" $(cat "$LOG/arguments") > "$LOG/found"'
    repo.configure(f'{WRITE}; [ "$SWARM_TASK" = held ] || {trying}', tables={"sandbox": {"mode": "bwrap"}})
    repo.add("held", approve=True)
    repo.run(code=1)
    repo.swarm("web", "--metrics-token")
    board, [file] = Board(repo), repo.root.glob("state/*/metrics.token")
    (repo.log / "arguments").write_text(f"{board.port} {board.process.pid} {file} {board.page('held')['seen']}")
    repo.add("trying")
    repo.run(code=1)
    found = json.loads((repo.log / "found").read_text())
    assert found == {"page": 200, "approval": 401, "metrics": 401, "sees the server": False, "sees the file": False}
    assert repo.states() == {"held": "held", "trying": "done"}


def test_a_scraper_has_a_lasting_token_that_opens_only_the_metrics(repo):
    repo.configure(f"""{WRITE}; report '{{"cost_usd": 0.25}}'""")
    repo.add("a")
    repo.add("b", approve=True)
    repo.run(code=1)
    board, token = Board(repo), repo.swarm("web", "--metrics-token").strip()
    assert repo.swarm("web", "--metrics-token").strip() == token
    scraped = board.request("/metrics", Authorization=f"Bearer {token}")
    families = text_string_to_metric_families(scraped.text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["swarm_tasks", "done"] == values["swarm_tasks_held", "approval"] == values["swarm_landed_total",] == 1
    assert values["swarm_spend_usd_total", "doer"] == 0.5 and values["swarm_daemon_up",] == 0
    assert board.request("/api/board", Authorization=f"Bearer {token}").status == 401
    assert board.request("/api/act", '{"action": "cancel", "id": "b"}', Authorization=f"Bearer {token}").status == 401
    [file] = repo.root.glob("state/*/metrics.token")
    assert file.stat().st_mode & 0o777 == 0o600
    file.unlink()
    assert board.request("/metrics", Authorization=f"Bearer {token}").status == 401
    assert board.request("/metrics").status == 200


def test_a_port_in_use_or_out_of_range_is_a_clear_error(repo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = repo.swarm("web", "--port", port, code=2)
    assert f"port {port} is in use" in said and "--port 0" in said
    assert "65535" in repo.swarm("web", "--port", 70000, code=2)


def test_a_missing_extra_gets_one_line(repo):
    repo.command = [sys.executable, "-c", "import sys; sys.modules['uvicorn'] = None; import swarm.__main__"]
    repo.finish(repo.start_command("web"), code=2)
    assert len(repo.output().splitlines()) == 1 and "[web]" in repo.output()


def test_an_address_that_goes_to_a_file_gets_a_warning(repo):
    repo.start_command("web", "--port", "0")
    repo.wait_until_said("the address went to a file")
