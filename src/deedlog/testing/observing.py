"""After the workflow has ended: check the store, reconcile, and write down what is there."""

from typing import Any

import msgspec

from deedlog.events.codec import Event
from deedlog.memory.handles import with_masks
from deedlog.memory.memory import Memory
from deedlog.testing import world
from deedlog.testing.evidence import Evidence
from deedlog.testing.plan import Scenario
from deedlog.testing.site import Site


def observe(scenario: Scenario, site: Site, evidence: Evidence) -> None:
    # Until `settle` has passed, a missing receipt is only unknown.
    site.now += max(provider.settle for provider in scenario.providers)
    with site.open() as mem:
        evidence.verification = mem.verify(anchor=_anchor(evidence))
        _read_log(mem, scenario, evidence)
        evidence.repair = mem.reconcile(*scenario.providers, *scenario.mirrors, repair=True)
        evidence.report = mem.reconcile(*scenario.providers, *scenario.mirrors)
        mem.digests()  # Brings the live views to the head, where a rebuild can be compared with them.
        evidence.rebuilt = mem.rebuild()
        evidence.events = [_plain(event) for event in mem.events()]
        evidence.guards = {name: each.count for name, each in mem.guards().items() if each.count}
        evidence.database = mem._runtime.store.log.describe()
        keys = [*(effect.key for effect in mem.effects()), *(mark.key for mark in evidence.marks if mark.key)]
        evidence.world = world.read(scenario, site, keys, [record.id for record in mem.records()])
    evidence.requests = scenario.requests() if scenario.requests else None
    evidence.attempts = scenario.attempts() if scenario.attempts else len(evidence.calls)
    evidence.missed = scenario.missed()


def _read_log(mem: Memory, scenario: Scenario, evidence: Evidence) -> None:
    """As the workflow left it, before any repair."""
    evidence.conversations = {each.id: list(mem.conversation(each.id).messages()) for each in mem.conversations()}
    evidence.runs = {
        each.id: {"status": each.status, "steps": sorted(with_masks(mem.run(each.id)).steps())} for each in mem.runs()
    }
    evidence.effects = mem.effects()
    evidence.rollbacks = mem.rollbacks()
    if scenario.trace and evidence.trial.kill is None:
        evidence.trace = scenario.trace(list(mem.events()))


def _anchor(evidence: Evidence) -> tuple[int, str] | None:
    """The last position that has to have survived: the backup's, or the last acknowledged before the kill."""
    if evidence.restore and evidence.restore.backup.ok:
        point = evidence.restore.backup.tenants[evidence.tenant][-1]
        return point.head, point.link
    position = None
    for start in evidence.starts:
        position = next((mark.position for mark in reversed(start.marks) if mark.position), position)
        if start.ending.outcome == "killed":
            break
    return position


def _plain(event: Event) -> dict[str, Any]:
    envelope = {"seq": event.seq, "epoch": event.epoch, "type": event.type, "time": event.time}
    return envelope | {"link": event.link.hex(), "body": msgspec.to_builtins(event.body)}
