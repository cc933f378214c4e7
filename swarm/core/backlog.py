"""Copying task files into the ledger. A file that is faulty or gone changes no task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from swarm.core import graph, leases
from swarm.core.config import Config
from swarm.core.lifecycle import finish, reconsider
from swarm.core.state import State
from swarm.core.task import Spec, Stage, Task
from swarm.core.text import count, digest, listing


@dataclass(frozen=True)
class Intake:
    fresh: tuple[Spec, ...]  # New or edited, and sound.
    faults: dict[str, str]  # By file.

    @property
    def problems(self) -> list[str]:
        return [f"{file}: {why}\nCorrect its `depends_on`." for file, why in self.faults.items()]


def compare(state: State, files: Iterable[Spec]) -> Intake:
    found = list(files)
    ids = {spec.id.casefold(): spec.id for spec in found} | {id.casefold(): id for id in state.tasks}
    known = {id: task.spec for id, task in state.tasks.items()}
    fresh = {}
    for spec in found:
        id = ids[spec.id.casefold()]
        needs = tuple(dict.fromkeys(ids.get(needed.casefold(), needed) for needed in spec.depends_on))
        if (id, needs) != (spec.id, spec.depends_on):
            spec = spec.but(id=id, depends_on=needs)
        task = state.tasks.get(id)
        if task is None or (not task.spec.same_as(spec) and task.commit is None):
            fresh[id] = spec
    faults: dict[str, str] = {}
    # Leaving one task out can orphan another.
    while fresh and (wrong := {id: why for id, why in graph.faults(known | fresh).items() if id in fresh}):
        for id, why in wrong.items():
            faults[fresh.pop(id).file or id] = why
    return Intake(tuple(fresh.values()), faults)


def take_in(state: State, specs: Iterable[Spec], landed: Mapping[str, str], config: Config | None, now: float) -> None:
    """`landed` has the commit for each trailer on the target, by id without letter case."""
    added = []
    for spec in specs:
        if state.is_landing(spec.id):
            continue
        if old := state.tasks.get(spec.id):
            task = _edited(old, spec, config, now)
            if task.stage is not old.stage:
                leases.revoke(state, spec.id)  # A judge at work no longer has the next word.
            state.say(spec.id, "edited")
        else:
            task = Task(spec=spec)
            added.append(spec.id)
        commit = task.commit or landed.get(spec.id.casefold())
        if spec.done or commit:
            task = finish(task, commit)
            leases.revoke(state, spec.id)
        state.put(task)
        state.meta = state.meta.but(revision=state.meta.revision + 1, files=None)
    if added:
        state.say(None, "found", listing(added), count(len(added), "task"))


def _edited(old: Task, spec: Spec, config: Config | None, now: float) -> Task:
    task = old.but(spec=spec)
    if old.spec.done and not spec.done:
        return task.but(stage=Stage.DO)
    if config and task.identity != old.identity and task.stage in (Stage.REVIEW, Stage.QUEUE):
        return reconsider(task, config, now)
    return task


def recognise(state: State, landed: Mapping[str, str]) -> None:
    """A trailer on the target makes a task done, whoever put it there."""
    for task in list(state.tasks.values()) if landed else ():
        if task.stage is not Stage.DONE and (commit := landed.get(task.id.casefold())):
            leases.revoke(state, task.id)
            state.put(finish(task, commit))
            state.say(task.id, "done", f"found on the target as {commit[:12]}")


def version(spec: Spec) -> str:
    """On a shared remote many clones have a task's file, some of them an old one. So each version counts once."""
    return digest(spec.model_dump_json(exclude={"file"}, exclude_defaults=True))[:8]


def remember(state: State, versions: Mapping[str, Sequence[str]]) -> None:
    for id, found in versions.items():
        if (task := state.tasks.get(id)) and not state.is_landing(id):
            state.put(task.but(versions=tuple(dict.fromkeys((*task.versions, *found)))))
