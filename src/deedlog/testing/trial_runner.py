"""Runner."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import msgspec

import deedlog
from deedlog.events.callbacks import resolve
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput
from deedlog.memory.handles import with_masks
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import IN_DOUBT
from deedlog.recovery import backups
from deedlog.relay import Topic, provisioning, publish
from deedlog.relay.topic import address_of
from deedlog.testing.scenario import Scenario
from deedlog.testing.trial_environment import (
    TrialEnvironment,
    put_copy_back,
    read_outside_state,
    read_receipts,
    revoke_approvals,
    unmet_expectation,
)
from deedlog.testing.trial_record import RestoreRecord, ReviewDecision, TrialRecord, WorkerEnding
from deedlog.testing.worker import Worker

# --- What the reviewer and the operator do between starts. All of it goes into the evidence.


def _decide_approvals(mem: Memory, scenario: Scenario, record: TrialRecord) -> bool:
    """Whether anything was waiting."""
    waiting = mem.approvals()
    for approval in waiting:
        if not isinstance(is_granted := resolve(scenario.approve(approval)), bool):
            raise InvalidInput(f"approve must give True or False, not {is_granted!r:.60}.")
        for _ in range(1 + record.trial.decides_twice):
            (mem.approve if is_granted else mem.deny)(approval.id, by="drill-reviewer")
        record.decisions.append(ReviewDecision(approval, is_granted))
    return bool(waiting)


def _settle_unknown_outcomes(mem: Memory, scenario: Scenario, env: TrialEnvironment, record: TrialRecord) -> bool:
    """Where deedlog cannot ask the provider, a person looks in its books. Whether there was anything to settle."""
    unsettled = mem.effects((*IN_DOUBT, "held"))
    by_provider = read_receipts(scenario, env, [effect.key for effect in unsettled])
    for effect in unsettled:
        if effect.provider in by_provider:
            results = [each.result for each in by_provider[effect.provider] if each.key == effect.key]
        else:
            results = [call.result for call in record.calls if call.key == effect.key and call.took_effect]
        mem.settle(
            effect.key,
            performed=bool(results),
            result=results[0] if results else None,
            attempt=effect.attempts[-1].number if effect.attempts else None,
            by="drill-operator",
            reason=f"Looked it up at {effect.provider}.",
        )
        record.operator.append(f"{effect.key} was {effect.status}; settled as {'not ' * (not results)}performed")
    return bool(unsettled)


# --- Takes one trial to its end: starts the workflow again and again, as a supervisor and its people would.

_MOST_STARTS = 100
_MOST_ERRORS = 3
_RESTART = timedelta(seconds=1)
# With no hint from deedlog: past a default lease, and then past a long one.
_WAITS = (timedelta(seconds=61), timedelta(hours=1))
_FINISHED = ("returned", "denied")


class TrialRunner:
    def __init__(self, scenario: Scenario, env: TrialEnvironment, record: TrialRecord, timeout_s: float) -> None:
        self._scenario, self._env, self._record, self._timeout_s = scenario, env, record, timeout_s
        self._trial = record.trial
        self._errors = self._waits = 0

    def run(self) -> None:
        while len(self._record.starts) < _MOST_STARTS:
            ending = self._start()
            self._env.now += _RESTART
            if not self._respond(ending):
                return
        self._record.aborted = f"The workflow had not finished after {_MOST_STARTS} starts."

    def _start(self) -> WorkerEnding:
        record, env = self._record, self._env
        # The kill needs a single worker to be sure of its place. It is the recovery that several race for.
        count, first = self._trial.workers if record.was_killed else 1, len(record.starts)
        workers = [
            Worker(self._scenario, env, self._trial, record.marks, env.folder / f"start-{number}", self._timeout_s)
            for number in range(first, first + count)
        ]
        starts = sorted((worker.wait() for worker in workers), key=lambda start: _severity(start.ending))
        record.starts += starts
        self._check_world_survived(starts[-1].ending)
        return starts[-1].ending

    def _respond(self, ending: WorkerEnding) -> bool:
        """Whether to start it again."""
        match ending.outcome:
            case "unusable":
                raise InvalidInput(ending.detail)
            case "hung" | "died":
                return False
            case "killed":
                return self._trial.backup is None or self._restore()
        with self._env.open() as mem:
            if _decide_approvals(mem, self._scenario, self._record):
                self._errors = self._waits = 0
                return True
            if ending.outcome in _FINISHED:
                # A workflow may catch OutcomeUnknown and return, to be called again later.
                if not mem.effects(("started", "unknown", "held")):
                    return False
            elif ending.outcome != "must_wait":
                self._errors += 1
                return self._errors < _MOST_ERRORS
            if self._waits < len(_WAITS):
                settle = max((each.settle for each in self._scenario.providers), default=timedelta(0))
                self._env.now += timedelta(seconds=ending.wait_s or 0) or max(_WAITS[self._waits], settle)
                self._waits += 1
                return True
            self._errors, self._waits = self._errors + 1, 0
            return self._errors < _MOST_ERRORS and _settle_unknown_outcomes(
                mem, self._scenario, self._env, self._record
            )

    def _restore(self) -> bool:
        env, scenario = self._env, self._scenario
        if not env.backup.exists():
            self._record.aborted = f"No backup was taken, since the workflow never came {self._trial.backup}."
            return False
        with env.open() as mem:
            if self._trial.revokes:
                revoke_approvals(mem, self._record)
            head, approved = mem.head, {each.key: each.decided_seq or 0 for each in mem.approvals("granted")}
            link = mem._runtime.reader.head().link.hex()
        self._record.restore = restore = RestoreRecord(
            artifacts=sorted(path.name for path in env.backup.iterdir()),
            backup=backups.verify_backup(env.backup),
            head_before=head,
            link_before=link,
            approved_before=approved,
            procedure=["back up the live store", "kill the worker", "verify the backup"],
        )
        if not restore.backup.ok:
            return False
        if self._trial.puts_back:
            put_copy_back(env)
            restore.procedure.append("put a copy of the folder back instead, behind deedlog's back")
        else:
            self._restore_backup(restore)
        if scenario.database and (point := restore.backup.tenants[env.tenant][-1].restore_point):
            scenario.database.rewind(point)
            restore.procedure.append("put the application's database back to its restore point")
        if self._trial.backfills_first:
            with env.open() as mem:  # What `backfill` does, but on the test clock.
                mem.rebuild()
                restore.backfill = mem.reconcile(*scenario.providers, *scenario.mirrors, repair=True)
            restore.procedure.append("rebuild the views, and reconcile with repair")
        restore.procedure.append("start the workflow again")
        return True

    def _restore_backup(self, restore: RestoreRecord) -> None:
        env = self._env
        with _scratch_topic(env) if self._trial.rolls_forward else nullcontext() as topic:
            (restore.restored,) = deedlog.restore(
                env.backup, env.store, env.tenant, topic=topic, replace=True, witness=env.witness, clock=env.clock
            )
        if restore.restored.replaced is not None:
            restore.replaced = backups.verify_backup(restore.restored.replaced)
        restore.procedure += ["let the relay catch up"] * bool(topic)
        restore.procedure.append("restore it over the store" + ", and roll forward from the topic" * bool(topic))

    def _check_world_survived(self, ending: WorkerEnding) -> None:
        """A mock that forgets with each process would hide every duplicate."""
        if (inside := ending.world) is None:
            return
        keys = [receipt.key for found in inside.receipts.values() for receipt in found]
        records = {name for values in inside.mirrors.values() for name in values}
        outside = read_outside_state(self._scenario, self._env, keys, records)
        lost = [repr(name) for name, found in inside.receipts.items() if len(outside.receipts[name]) < len(found)]
        lost += [repr(name) for name, values in inside.mirrors.items() if outside.mirrors[name] != values]
        if ending.is_as_expected and unmet_expectation(self._scenario):
            lost = lost or ["what expect= reads"]
        if lost:
            raise InvalidInput(
                f"What the workflow did to {' and '.join(lost)} was lost with its process, so a kill would "
                "prove nothing. Name the objects that hold the state in mocks=[...], or keep it in a file or a server."
            )


@contextmanager
def _scratch_topic(env: TrialEnvironment) -> Iterator[Topic]:
    topic = Topic(env.topic or "", partitions=1)
    try:
        publish(env.store, topic, env.tenant, once=True)
        yield topic
    finally:
        provisioning.delete(address_of(topic))


def _severity(ending: WorkerEnding) -> int:
    return 0 if ending.outcome in _FINISHED else 2 if ending.outcome in ("hung", "died", "unusable") else 1


# --- After the workflow has ended: check the store, reconcile, and write down what is there.


def _record_final_state(scenario: Scenario, env: TrialEnvironment, record: TrialRecord) -> None:
    # Until `settle` has passed, a missing receipt is only unknown.
    env.now += max(provider.settle for provider in scenario.providers)
    with env.open() as mem:
        record.verification = mem.verify(anchor=_anchor(record))
        _read_log(mem, scenario, record)
        record.repair = mem.reconcile(*scenario.providers, *scenario.mirrors, repair=True)
        record.report = mem.reconcile(*scenario.providers, *scenario.mirrors)
        mem.digests()  # Brings the live views to the head, where a rebuild can be compared with them.
        record.rebuilt = mem.rebuild()
        record.events = [_event_as_json(event) for event in mem.events()]
        record.guards = {name: each.count for name, each in mem.guards().items() if each.count}
        record.database = mem._runtime.store.log.describe()
        keys = [*(effect.key for effect in mem.effects()), *(mark.key for mark in record.marks if mark.key)]
        record.world = read_outside_state(scenario, env, keys, [each.id for each in mem.records()])
    record.requests = scenario.requests() if scenario.requests else None
    record.attempts = scenario.attempts() if scenario.attempts else len(record.calls)
    record.missed = scenario.missed()


def _read_log(mem: Memory, scenario: Scenario, record: TrialRecord) -> None:
    """As the workflow left it, before any repair."""
    record.conversations = {each.id: list(mem.conversation(each.id).messages()) for each in mem.conversations()}
    record.runs = {
        each.id: {"status": each.status, "steps": sorted(with_masks(mem.run(each.id)).steps())} for each in mem.runs()
    }
    record.effects = mem.effects()
    record.rollbacks = mem.rollbacks()
    if scenario.trace and record.trial.kill is None:
        record.trace = scenario.trace(list(mem.events()))


def _anchor(record: TrialRecord) -> tuple[int, str] | None:
    """The last position that has to have survived: the backup's, or the last acknowledged before the kill."""
    if record.restore and record.restore.backup.ok:
        point = record.restore.backup.tenants[record.tenant][-1]
        return point.head, point.link
    position = None
    for start in record.starts:
        position = next((mark.position for mark in reversed(start.marks) if mark.position), position)
        if start.ending.outcome == "killed":
            break
    return position


def _event_as_json(event: Event) -> dict[str, Any]:
    envelope = {"seq": event.seq, "epoch": event.epoch, "type": event.type, "time": event.time}
    return envelope | {"link": event.link.hex(), "body": msgspec.to_builtins(event.body)}
