"""What [forge] adds to the daemon that runs the queue."""

from typing import TYPE_CHECKING

import anyio

from swarm.forge.connecting import connect
from swarm.ledger.live import LiveLedger
from swarm.workspace.site import Site

if TYPE_CHECKING:
    from swarm.forge.polling import Poller


def parts(site: Site, ledger: LiveLedger, stop: anyio.Event) -> list["Poller"]:
    forge = connect(site.repo, site.config)  # It says so if the extra is missing, which the rest needs.
    from swarm.forge.issues import Issues
    from swarm.forge.reviewing.watching import LabelledPulls

    kinds: list[type[Poller]] = [Issues, LabelledPulls] if site.config.roles.reviewer else [Issues]
    return [kind(site, ledger, stop, forge) for kind in kinds]
