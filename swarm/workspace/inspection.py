"""Looking inside a change's files, for the guards that a list of paths cannot answer."""

from dataclasses import replace

from swarm.core import guards
from swarm.core.diff import Edit
from swarm.core.task import Change, Spec
from swarm.git import changes
from swarm.workspace.site import Site

_LARGEST_SECRET_FILE = 100_000


class Inspector:
    def __init__(self, site: Site) -> None:
        self._site, self._objects = site, site.repo.objects
        self._public: dict[bytes, bool] = {}

    def violations(self, change: Change, spec: Spec) -> tuple[str, ...]:
        secrets = self._secrets()
        edits = changes.edits(self._site.repo, change.base, change.commit)
        moved = {edit.old for edit in edits if not edit.new}
        opened = [self._open(edit, secrets, change.base) if edit.new not in moved else edit for edit in edits]
        return guards.violations(opened, spec, self._site.config, self._site.fixed)

    def redact(self, text: str) -> str:
        for secret in self._secrets():
            text = text.replace(secret.decode(errors="replace"), "[redacted]")
        return text

    def _secrets(self) -> dict[bytes, str]:
        paths = ((name, self._site.repo.root / name) for name in self._site.copied)
        small = ((name, path) for name, path in paths if path.is_file() and path.stat().st_size < _LARGEST_SECRET_FILE)
        return {secret: name for name, path in small for secret in guards.secrets_in(path.read_bytes())}

    def _open(self, edit: Edit, secrets: dict[bytes, str], base: str) -> Edit:
        if not edit.new:
            return edit
        size = self._objects.size(edit.new) or 0
        if size > self._site.config.gate.max_file_mb * 1e6:
            return replace(edit, size=size)
        content = self._objects.need(edit.new).data
        markers = guards.marker_count(content)
        if markers and edit.old and (before := self._objects.read(edit.old)):
            markers -= guards.marker_count(before.data)
        leaks = (name for secret, name in secrets.items() if secret in content and not self._is_public(secret, base))
        return replace(edit, size=size, markers=markers > 0, secret=next(leaks, None))

    def _is_public(self, secret: bytes, base: str) -> bool:
        """Placeholders such as those of .env.example are in the repository already."""
        if secret not in self._public:
            lines = [line for line in secret.splitlines() if line.strip()]
            found = (self._site.repo.git.attempt("grep", "-qFf", "-", base, stdin=line).code == 0 for line in lines)
            self._public[secret] = all(found)
        return self._public[secret]
