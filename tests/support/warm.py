"""What the fork server loads once."""

import gc
import importlib
import pkgutil

import swarm
from swarm.core.model import Model

_HEAVY = ("swarm.ui.mcp_server", "swarm.ui.web")

for name in ("anyio._backends._asyncio", "filelock", "typer._adapters", "yaml"):
    importlib.import_module(name)
for module in pkgutil.walk_packages(swarm.__path__, "swarm."):
    if module.name.startswith(
        ("swarm.cli", "swarm.control", "swarm.ui", "swarm.oracle.ratchet")
    ) and not module.name.startswith(_HEAVY):
        importlib.import_module(module.name)


def _build(model):
    model.model_rebuild(raise_errors=False)
    for each in model.__subclasses__():
        _build(each)


_build(Model)
gc.freeze()
