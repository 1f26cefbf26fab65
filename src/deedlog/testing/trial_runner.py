"""Runs one trial: starts the workflow until it finishes, restores the backup, and records the final state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec

import deedlog
from deedlog.events.callbacks import resolve
from deedlog.events.codec import Event
from deedlog.events.effect_terms import is_among
from deedlog.events.errors import InvalidInput
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import with_masks
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import IN_DOUBT, Approval
from deedlog.projections.run_state import OPEN
from deedlog.recovery import backups
from deedlog.relay import Topic, publish, topic_admin
from deedlog.relay.topic import address_of
from deedlog.testing.scenario import Scenario
from deedlog.testing.trial_environment import (
    TrialEnvironment,
    read_outside_state,
    read_receipts,
    unmet_expectation,
)
from deedlog.testing.trial_record import RestoreRecord, ReviewDecision, TrialRecord, WorkerEnding
from deedlog.testing.worker import Worker

_MOST_STARTS = 100
_MOST_ERRORS = 3
_RESTART = timedelta(seconds=1)
# How far the clock is moved when an error gives no `retry_after`: past a default lease, and then past a long one.
_WAITS = (timedelta(seconds=61), timedelta(hours=1))
_FINISHED = ("returned", "denied")


class TrialRunner:
    """Takes one trial to its end, in the roles of process supervisor, reviewer and operator.

    The supervisor starts the workflow again after each kill or error. Between starts, the reviewer decides approvals
    and the operator settles unknown outcomes. Everything that they do goes into the trial's record.
    """

    def __init__(self, scenario: Scenario, env: TrialEnvironment, record: TrialRecord, timeout_s: float) -> None:
        self._scenario, self._env, self._record, self._timeout_s = scenario, env, record, timeout_s
        self._trial = record.trial
        self._errors = self._waits = 0

    def run(self, keys: Sequence[str]) -> None:
        """Carry out the trial, and fill in its record. No provider may have a receipt for `keys` at the beginning."""
        scenario, env, record = self._scenario, self._env, self._record
        if used := [name for name, found in read_receipts(scenario, env, keys).items() if found]:
            raise InvalidInput(
                f"{used[0]!r} has receipts before the workflow has run, and each trial needs clean state. "
                "Give an empty mock, and reset= if it keeps its state in a file or a server."
            )
        is_met_at_once = unmet_expectation(scenario) is None
        self._start_until_finished()
        _record_final_state(scenario, env, record)
        if scenario.expect:
            record.expectation_detail = why = unmet_expectation(scenario) or ""
            record.expectation = "unmet" if why else "met_by_doing_nothing" if is_met_at_once else "met"
        if record.trial.forgets:
            _forget_and_restore_backups(env, record)

    def _start_until_finished(self) -> None:
        while len(self._record.starts) < _MOST_STARTS:
            ending = self._start()
            self._env.now += _RESTART
            if not self._respond(ending):
                return
        self._record.aborted = f"The workflow had not finished after {_MOST_STARTS} starts."

    def _start(self) -> WorkerEnding:
        record, env = self._record, self._env
        # Until the kill there is one worker, so that the kill falls where planned. Several race only to recover.
        count, first = self._trial.workers if record.was_killed else 1, len(record.starts)
        workers = [
            Worker(self._scenario, env, self._trial, record.marks, env.folder / f"start-{number}", self._timeout_s)
            for number in range(first, first + count)
        ]
        starts = sorted((worker.wait() for worker in workers), key=lambda start: _severity(start.ending))
        record.starts += starts
        self._check_mocks_survived(starts[-1].ending)
        return starts[-1].ending

    def _respond(self, ending: WorkerEnding) -> bool:
        """Do what a worker's ending calls for. Returns whether to start the workflow again."""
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
                # And a worker that is to do only what it can now leaves runs for later.
                if not mem.effects(("started", "unknown", "held")) and not any(r.workflow for r in mem.runs(OPEN)):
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
        """Restore the trial's backup over the store. Returns whether the trial can go on."""
        env, scenario = self._env, self._scenario
        if not env.backup.exists():
            self._record.aborted = f"No backup was taken, since the workflow never came {self._trial.backup}."
            return False
        with env.open() as mem:
            if self._trial.revokes:
                _revoke_approvals(mem, self._record)
            head, approved = mem.head, {each.key: each.decided_seq or 0 for each in mem.approvals("granted")}
            link = runtime_of(mem).reader.head().link.hex()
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
            env.put_copy_back()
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

    def _check_mocks_survived(self, ending: WorkerEnding) -> None:
        """Refuse a mock that loses its state with each process, because that would hide every duplicate."""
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


def _decide_approvals(mem: Memory, scenario: Scenario, record: TrialRecord) -> bool:
    """Decide each waiting approval with the scenario's `approve`. Returns whether any was waiting."""
    waiting = mem.approvals()
    for approval in waiting:
        if not isinstance(is_granted := resolve(scenario.approve(approval)), bool):
            raise InvalidInput(f"approve must give True or False, not {is_granted!r:.60}.")
        # One answer for each start, so that a kill can fall between two approvals.
        for _ in range(1 + record.trial.decides_twice):
            (mem.approve if is_granted else mem.deny)(approval.id, by=_next_reviewer(approval))
        record.decisions.append(ReviewDecision(approval, is_granted))
    return bool(waiting)


def _next_reviewer(approval: Approval) -> str:
    rule, made_up = approval.rule, (f"drill-reviewer-{number}" for number in range(2, approval.rule.approvers + 1))
    people = rule.allowed or ("drill-reviewer", *made_up)
    return next((each for each in people if not is_among(each, (*approval.approved_by, *rule.excluded))), people[0])


def _settle_unknown_outcomes(mem: Memory, scenario: Scenario, env: TrialEnvironment, record: TrialRecord) -> bool:
    """Settle unknown and held effects from the provider's records, as a person would.

    Returns whether there were any.
    """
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


def _revoke_approvals(mem: Memory, record: TrialRecord) -> None:
    for effect in mem.effects("approved"):
        if effect.approval is not None:
            mem.revoke(effect.approval.id, by="drill-reviewer")
            record.revoked.append(effect.key)


def _forget_and_restore_backups(env: TrialEnvironment, record: TrialRecord) -> None:
    """Forget every user, restore each backup into a new store, and record the conversations that come back."""
    with env.open() as mem:
        for user in {each.user for each in mem.conversations() if each.user}:
            mem.forget(user=user)
    restored = record.restore.restored if record.restore else None
    record.returned = []
    replaced = [Path(restored.replaced)] if restored and restored.replaced else []
    for number, backup in enumerate([env.backup, *replaced]):
        deedlog.restore(backup, elsewhere := env.folder / f"elsewhere-{number}", env.tenant)
        with memory.open(elsewhere, env.tenant, read_only=True) as mem:
            record.returned += [f"{each.id} from {backup.name}" for each in mem.conversations()]


@contextmanager
def _scratch_topic(env: TrialEnvironment) -> Iterator[Topic]:
    topic = Topic(env.topic or "", partitions=1)
    try:
        publish(env.store, topic, env.tenant, once=True)
        yield topic
    finally:
        topic_admin.delete(address_of(topic))


def _severity(ending: WorkerEnding) -> int:
    return 0 if ending.outcome in _FINISHED else 2 if ending.outcome in ("hung", "died", "unusable") else 1


def _record_final_state(scenario: Scenario, env: TrialEnvironment, record: TrialRecord) -> None:
    """After the workflow has ended: verify the store, reconcile, and record what the log and the providers contain."""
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
        record.database = runtime_of(mem).store.log.describe()
        keys = [*(effect.key for effect in mem.effects()), *(mark.key for mark in record.marks if mark.key)]
        record.world = read_outside_state(scenario, env, keys, [each.id for each in mem.records()])
    record.requests = scenario.requests() if scenario.requests else None
    record.attempts = scenario.attempts() if scenario.attempts else len(record.calls)
    record.missed = scenario.missed()


def _read_log(mem: Memory, scenario: Scenario, record: TrialRecord) -> None:
    """Record the log's contents as the workflow left them, before any repair."""
    # The gateway records each request, so its conversations rightly differ once a host has had to repeat one.
    said = (each.id for each in mem.conversations() if not each.id.startswith("mcp:"))
    record.conversations = {id: list(mem.conversation(id).messages()) for id in said}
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
