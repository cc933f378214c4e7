"""The bubblewrap command line: all is read-only but a job's own folders, and the user's keys are hidden."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from swarm.core.cluster_config import CERTS
from swarm.process import short

_ISOLATION = ("--die-with-parent", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--cap-drop", "ALL")
_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp")
CACHES = (
    *("~/.cache", "~/.npm", "~/.yarn/berry", "~/.bun/install/cache", "~/.local/share/pnpm/store"),
    *("~/.cargo/registry", "~/.cargo/git", "~/go/pkg", "~/.gradle/caches", "~/.m2/repository", "~/.ccache"),
)
SECRETS = (
    *("~/.ssh", "~/.gnupg", "~/.git-credentials", "~/.config/git/credentials", "~/.config/gh", "~/.kube"),
    *("~/.pypirc", "~/.cargo/credentials.toml", "~/.docker/config.json", "~/.password-store", CERTS),
    "~/.local/share/keyrings",
    # A browser's history has the board's token.
    *("~/.mozilla", "~/snap/firefox", "~/snap/chromium"),
    *(f"~/.config/{name}" for name in ("mozilla", "google-chrome", "chromium", "microsoft-edge", "BraveSoftware")),
    *("/run/docker.sock", f"/run/user/{os.getuid()}"),
)


def why_unavailable() -> str | None:
    if not (bwrap := shutil.which("bwrap")):
        return "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap needs Linux"
    probe = short.run((bwrap, *_ISOLATION, *_ROOT, "true"), Path("/"), os.environ, timeout=30)
    return f"bubblewrap does not work here ({probe.err})" if probe.code else None


@lru_cache(maxsize=4096)
def _real(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


def _present(paths: Iterable[str | Path]) -> list[Path]:
    return [real for path in paths if os.path.exists(real := _real(path))]  # noqa: PTH110 (Path.exists can raise)


def _moved_secrets() -> list[str]:
    """Those whose place the environment gives. `gh` keeps its token in its folder, or in a keyring on the bus."""
    get = os.environ.get
    gh = (get("GH_CONFIG_DIR"), get("XDG_CONFIG_HOME") and f"{get('XDG_CONFIG_HOME')}/gh")
    bus = re.findall(r"path=([^,;]+)", get("DBUS_SESSION_BUS_ADDRESS", ""))
    return [path for path in (get("SSH_AUTH_SOCK"), *gh, *bus) if path]


@dataclass(frozen=True)
class Sandbox:
    guarded: tuple[Path, ...]  # The user's checkout and repository: read-only even inside a writable folder.
    state: Path  # swarm's own folder: hidden, but for what a job is given.
    writable: tuple[str, ...]
    secrets: tuple[str, ...] = ()  # Hidden, whatever else is shown.

    def jail(
        self,
        *,
        cwd: Path,
        own: Sequence[Path],
        writable: Sequence[str],
        readable: Sequence[str],
        mentioned: Iterable[str],
        network: bool,
        hidden: Sequence[str] = (),
    ) -> list[str]:
        """/tmp is private, apart from a read-only view of its entries that `mentioned` texts name."""
        for folder in ("~/.cache", "~/.npm", *self.writable, *writable):
            if not os.path.lexists(path := _real(folder)) and path.suffix != ".json":
                with suppress(OSError):
                    path.mkdir(parents=True)
        texts = (*mentioned, *map(str, self.guarded), sys.prefix, __file__)
        in_tmp = {entry for text in texts for entry in re.findall(r"(?<![\w.-])/tmp/[^/:'\"\n]+", text)}
        in_tmp |= {entry.split()[0] for entry in in_tmp}
        # A later entry for a path replaces an earlier one, and a deeper mount covers a shallower one.
        mounts = {
            **dict.fromkeys(_present(in_tmp), "--ro-bind"),
            **dict.fromkeys(_present((*SECRETS, *_moved_secrets(), self.state)), "hide"),
            **dict.fromkeys(_present((*CACHES, *self.writable, *writable, *own)), "--bind"),
            **dict.fromkeys(_present((*self.guarded, *readable)), "--ro-bind"),
            **dict.fromkeys(_present((*hidden, *self.secrets)), "hide"),
        }
        line = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_ROOT, *(() if network else ("--unshare-net",))]
        for path, how in sorted(mounts.items(), key=lambda mount: len(mount[0].parts)):
            if how != "hide":
                line += (how, str(path), str(path))
            else:
                line += ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        return [*line, "--chdir", str(cwd), "--"]
