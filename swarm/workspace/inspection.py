"""Looking inside a change's files, for the guards that a list of paths cannot answer."""

import os
from dataclasses import replace

from swarm.core import guards
from swarm.core.diff import Edit
from swarm.core.masking import Mask
from swarm.core.task import Change, Spec
from swarm.git import changes, leaks
from swarm.workspace.secrets import secrets_of
from swarm.workspace.site import Site


class Inspector:
    def __init__(self, site: Site) -> None:
        self._site, self._objects = site, site.repo.objects
        self.secrets = secrets_of(site.repo, site.config)

    def violations(self, change: Change, spec: Spec) -> tuple[str, ...]:
        edits = changes.edits(self._site.repo, change.base, change.commit)
        moved = {edit.old for edit in edits if not edit.new}
        return self.judge([edit if edit.new in moved else self._open(edit) for edit in edits], change.base, spec)

    def judge(self, edits: list[Edit], base: str, spec: Spec) -> tuple[str, ...]:
        """Apply the guards to these edits, once they have been searched for secrets."""
        site, mask = self._site, self.secrets.mask()
        searched = [self._search(edit, base, mask) for edit in edits] if mask.secrets else edits
        return guards.violations(searched, spec, site.config, site.fixed, site.repo.programs.scripts)

    def _open(self, edit: Edit) -> Edit:
        if not edit.new:
            return edit
        size = self._objects.size(edit.new) or 0
        if size > self._site.config.gate.max_file_mb * 1e6:
            return replace(edit, size=size)
        markers = guards.marker_count(self._objects.need(edit.new).data)
        if markers and edit.old and (before := self._objects.read(edit.old)):
            markers -= guards.marker_count(before.data)
        return replace(edit, size=size, markers=markers > 0)

    def _search(self, edit: Edit, base: str, mask: Mask) -> Edit:
        if not edit.new:
            return edit
        repo = self._site.repo
        found = leaks.in_object(repo, edit.new, mask) | mask.found_in(os.fsencode(edit.path))
        if not (sources := self.secrets.sources(each for each in found if not leaks.is_public(repo, each, base))):
            return edit
        self.secrets.remember(sources)
        return replace(edit, secret=min(sources.values()))
