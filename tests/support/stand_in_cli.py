"""A shell script in the place of Claude Code, for what depends on a role's runtime but not on the real CLI."""

from support.sandboxes import on_path
from support.scratch import WRITE

_RESULT = '{"type": "result", "is_error": false, "total_cost_usd": 0.01, "structured_output": {"verdict": "approve"}}'


def hire_claude(repo, doer=WRITE, reviewer=None, gate="true", tables=None):
    """Gives it the doer's role, and with a `reviewer` script that role too, in which it approves."""
    scripts = {"doer": doer, "reviewer": reviewer} if reviewer else {"doer": doer}
    for role, body in scripts.items():
        repo.script(f"claude.{role}", body)
    on_path(repo, "claude", f"""cat > /dev/null; "$LOG/claude.$SWARM_ROLE" >&2; echo '{_RESULT}'""")
    tables = {"workers": {"stagger": 0}, **(tables or {})}
    for role in scripts:
        tables[f"roles.{role}"] = {"runtime": "claude", "command": None, **tables.get(f"roles.{role}", {})}
    repo.configure(gate=gate, tables=tables)
