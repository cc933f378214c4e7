"""The daemon's life: recover, check, run the loops, and stop with all work saved."""

import math
import os
import resource
import signal
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import current_default_thread_limiter, run_sync

from swarm.core import landing, pauses
from swarm.core.errors import FAULTS, SwarmError
from swarm.core.proposals import INITIALIZER
from swarm.core.scope import Scope
from swarm.core.state import Event, GateRun, State
from swarm.core.text import count, listing
from swarm.daemon import preflight
from swarm.daemon.housekeeping import Housekeeper
from swarm.daemon.options import Options
from swarm.daemon.presence import Presence, exclusive
from swarm.git.repository import Repository
from swarm.ledger.keeper import keep
from swarm.ledger.ledger import Ledger
from swarm.ledger.live import LiveLedger
from swarm.merging.mover import carry_out
from swarm.merging.queue import MergeQueue
from swarm.merging.runs import GateRuns
from swarm.planning.agenda import Agenda
from swarm.planning.intake import Intake
from swarm.planning.scout import Scout
from swarm.project.task_folder import TaskFolder
from swarm.workers.crew import Crew
from swarm.workers.recovery import recover
from swarm.workspace.slot import Slot, Use

SCAN = 1.0
PATIENCE = 600


class Daemon:
    def __init__(self, repo: Repository, options: Options, tell: Callable[[Event], None]) -> None:
        self._repo, self._options, self._tell = repo, options, tell
        repo.check_version()
        self.config = options.load(repo)
        self.ledger = Ledger(repo, tell)
        self._presence = Presence(repo.common_dir, options.config_path(repo))
        self._owner = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:8]}"
        self.problems: tuple[str, ...] = ()
        self.scope = Scope()
        self.signal: int | None = None

    def run(self) -> None:
        with suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8 * self.config.workers.count)), hard))
        try:
            with exclusive(self._repo.common_dir):
                anyio.run(self._live)
        except ExceptionGroup as group:
            raise _first(group) from None
        finally:
            self._presence.withdraw()

    async def _live(self) -> None:
        self._stop = anyio.Event()
        self._live_ledger = LiveLedger(self.ledger, self._stop)
        # Slots are reset in these threads. More of them would only fight over the cores and the disk.
        current_default_thread_limiter().total_tokens = min(8 + 2 * (os.cpu_count() or 1), 40)
        async with anyio.create_task_group() as background:
            await background.start(self._stop_on_signal)
            if self._options.ends_when_done or self._options.deadline < math.inf:
                background.start_soon(self._stop_when_due)
            self._presence.announce(ready=False)
            await run_sync(self._prepare)
            background.start_soon(keep, self._live_ledger, self._owner, self.config.workers.lease)
            background.start_soon(self._housekeeper.run)
            await self._work()
            await self._housekeeper.round()
            background.cancel_scope.cancel()

    def _prepare(self) -> None:
        site = self._site = self._options.site(self._repo, self.config, self.ledger.read())
        site.home.logs.mkdir(parents=True, exist_ok=True)
        recover(site, self.ledger, socket.gethostname())
        preflight.check_agents(site)
        preflight.check_signing(site)
        self._housekeeper = Housekeeper(site, self._live_ledger, self._tell)
        self._intake = Intake(TaskFolder(self._repo.root, self.config.repo.tasks), site.target)

    async def _work(self) -> None:
        site, ledger = self._site, self._live_ledger
        await ledger.refresh()
        await carry_out(site, ledger)
        await self._take_in(strict=True)
        preflight.check_task_prices(self.config, (t.spec for t in ledger.state.tasks.values() if not t.finished))
        self.scope = self._options.scope(ledger.state)
        await ledger.update(partial(self._restart, tip=site.target.tip()))
        for notice in preflight.notices(site):
            self._tell(Event(None, "note", notice))
        if self.scope.only:
            self._tell(Event(None, "note", f"working only on {listing(sorted(self.scope.only), 20)}"))
        site.founding = _starts_a_project(ledger.state) and site.is_bare()
        runs = GateRuns(site, ledger.wake)
        # Planning alone lands nothing, so it need not wait for the gate.
        if not self.scope.only or not all(ledger.state.tasks[id].plans for id in self.scope.only):
            await self._check_base(runs)
        scout = Scout(site, ledger, runs.gate.ratchet, self._stop)
        await scout.start()
        if self._stop.is_set():
            return
        self._presence.announce(ready=True)
        self._tell(Event(None, "up", f"{count(self.config.workers.count, 'worker')}, landing on {site.branch}"))
        crew = Crew(site, ledger, self._owner, self.scope, self._stop)
        queue = MergeQueue(site, ledger, runs, self.scope, self._stop)
        creates = not (self._options.only or self._options.max_tasks)
        agenda = Agenda(site, ledger, self._stop, creates, once=self._options.until_done)
        over = {loop.id for loop in ledger.state.meta.loops.values() if loop.ended}
        parts = (crew, queue, scout, agenda)
        async with anyio.create_task_group() as loops:
            for part in parts:
                loops.start_soon(part.run)
            await self._oversee(lambda state: all(part.settled(state) for part in parts))
        unmet = (
            loop.id
            for loop in ledger.state.meta.loops.values()
            if creates and loop.until and not loop.met and loop.id not in over
        )
        self.problems += (*scout.problems, *agenda.faults.values(), *unmet)

    def _restart(self, state: State, tip: str) -> None:
        meta, branch, now = state.meta, self._site.branch, time.time()
        first = meta.first_target or (None if self._options.target else branch)
        state.meta = meta.but(target=branch, first_target=first, since={branch: tip, **meta.since})
        pauses.restart(state, now, {pauses.agent_name(agent) for _, agent in self.config.roles.agents()})
        landing.restart(state, self.config, now)

    async def _check_base(self, runs: GateRuns) -> None:
        site, ledger = self._site, self._live_ledger
        green = ledger.state.queue.green
        if green and (green.commit, green.gate) == (site.target.tip(), runs.gate.digest):
            runs.evidence.add(green.commit, True, 0, 0)
            runs.seconds = green.seconds
            return
        self._tell(Event(None, "gating", f"{site.branch}, before any agent starts"))

        async def show(*running: GateRun) -> None:
            await ledger.update(partial(landing.explain, reasons={}, problem=None, running=running))

        async with anyio.create_task_group() as meanwhile:
            meanwhile.start_soon(self._warm_slots)
            tries = await preflight.gate_base(site, runs.gate, Slot(site, Use.GATE, 0), self._stop, show)
            meanwhile.cancel_scope.cancel()
        await show()
        if self._stop.is_set():
            return
        for judgement in tries:
            runs.note(judgement)
        if not tries[-1].failure:
            passed, flaky = runs.gate.receipt(tries[-1]), len(tries) > 1
            await ledger.update(partial(landing.base_passed, passed=passed, flaky=flaky))
        elif self._options.allow_red_base or site.founding:
            self._tell(Event(None, "note", f"{site.branch} is red, so only a change that mends it can land"))
        else:
            raise preflight.red_base(site, tries[-1])

    async def _warm_slots(self) -> None:
        site, tasks = self._site, self._live_ledger.state.tasks.values()
        wanted = sum(not task.finished and not task.spec.depends_on and task.id in self.scope for task in tasks)
        with suppress(*FAULTS):  # The first job in that slot will say what is wrong.
            for index in range(min(wanted, self.config.workers.count, self.scope.most or wanted)):
                await run_sync(Slot(site, Use.DOER, index).warm, site.target.tip())

    async def _take_in(self, strict: bool = False) -> None:
        if not (news := await run_sync(self._intake.look, self._live_ledger.state)):
            return
        if strict:
            news.refuse_problems()
        for problem in news.problems:
            if problem not in self.problems:
                self._tell(Event(None, "warning", problem))
        self.problems = news.problems
        await self._live_ledger.update(partial(news.apply, config=self.config))

    async def _oversee(self, settled: Callable[[State], bool]) -> None:
        ledger, next_scan = self._live_ledger, 0.0
        while not self._stop.is_set():
            changed = ledger.changed
            ending = self._options.ends_when_done and settled(ledger.state)
            if ending or anyio.current_time() >= next_scan:
                began = anyio.current_time()
                with suppress(*FAULTS):  # The loops that need git will say what is wrong with it.
                    await self._take_in()
                # A large folder is scanned less often, so that an idle daemon stays idle.
                next_scan = began + min(max(SCAN, 200 * (anyio.current_time() - began)), 10 * SCAN)
            if ending and settled(ledger.state):
                self._halt()
            with anyio.move_on_after(min(next_scan - anyio.current_time(), SCAN)):
                await changed.wait()

    def _halt(self) -> None:
        self._stop.set()
        self._live_ledger.wake()

    async def _stop_when_due(self) -> None:
        """At the deadline. Or when asked to end by itself, once the ledger has been unwritable for long."""
        stuck = 0.0
        while time.time() < self._options.deadline and not (self._options.ends_when_done and stuck > PATIENCE):
            await anyio.sleep(min(SCAN, self._options.deadline - time.time()))
            stuck = stuck + SCAN if self._live_ledger.fault else 0
        self._tell(Event(None, "stopping", self._live_ledger.fault or "the time that --until gave has come"))
        self._halt()

    async def _stop_on_signal(self, task_status: TaskStatus[None]) -> None:
        # `nohup` asks us to ignore SIGHUP.
        hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            task_status.started()
            async for number in signals:
                self._tell(Event(None, "stopping", "saving all work"))
                self.signal = self.signal or number
                self._halt()


def _starts_a_project(state: State) -> bool:
    """Before the initializer has landed, there is nothing that a gate could pass on."""
    planned = any(task.plans for task in state.tasks.values()) or any(loop.plan for loop in state.meta.loops.values())
    return planned or INITIALIZER in state.tasks


def _first(error: Exception) -> Exception:
    """Several loops can trip over one fault. A bug keeps its whole group."""
    if not isinstance(error, ExceptionGroup):
        return error
    inner = [_first(each) for each in error.exceptions]
    return inner[0] if all(isinstance(each, SwarmError | OSError) for each in inner) else error
