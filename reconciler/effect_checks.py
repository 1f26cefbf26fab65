"""Checks each effect against its provider, and repairs the log from what the provider shows."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from deedlog.decisions import outcome_rules
from deedlog.decisions.outcome_rules import LookupAnswer, fields_of
from deedlog.events.bodies import Body
from deedlog.events.effect_events import ApprovalExpired
from deedlog.events.errors import CorruptLog, Erased, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import NO_PROVIDER, Receipt
from deedlog.projections.effect_state import IN_DOUBT, PENDING, UNFINISHED, EffectState
from deedlog.reconciler.effect_findings import compare_effect, effect_finding, erased_effect_findings, is_by_hand
from deedlog.reconciler.findings import Finding, Kind
from deedlog.reconciler.provider_query import ProviderQuery
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer

_REPAIRABLE = (Kind.UNKNOWN_OUTCOME, Kind.UNRECORDED_EFFECT)


class EffectChecker:
    """Checks the effects that it is given and those that providers list, and collects the findings.

    Given a writer, it repairs the log by appending what the provider has shown. It never performs an effect. Effects
    that ended before `since` are left out.
    """

    def __init__(
        self,
        reader: Reader,
        writer: Writer | None,
        liveness_lock: LivenessLock,
        queries: Iterable[ProviderQuery],
        since: datetime | None,
    ) -> None:
        self.queries = {query.name: query for query in queries}
        self.findings: list[Finding] = []
        self.checked = 0
        # By key, for `WorkChecker`: effects that no provider confirms, and those that were or are unfinished,
        # or that an undo would take back.
        self.absent: dict[str, Finding] = {}
        self.pending: dict[str, tuple[EffectState, bool]] = {}  # Each with whether it still is.
        self.unperformed: dict[str, EffectState] = {}
        self.undoable: dict[str, EffectState] = {}
        self.erased: set[str] = set()
        self.records: set[str] = set()
        # By provider: keys with receipts that the log lacks, each with whether only a listing would show them again.
        self.unrecorded: dict[str, dict[str, bool]] = {}
        self._reader, self._writer, self._liveness_lock, self._since = reader, writer, liveness_lock, since

    def run(self, states: Iterable[EffectState], is_due: Callable[[str], bool]) -> None:
        for state in states:
            if state.provider not in self.queries:
                known = NO_PROVIDER if state.provider == NO_PROVIDER.name else None
                self.queries[state.provider] = ProviderQuery(self._reader, state.provider, known, None)
            if state.status in UNFINISHED or not self._is_before_window(state):
                self._check(self.queries[state.provider], state, is_due(state.key))

    def run_on_unclaimed(self) -> None:
        """Check the listed keys that no effect so far has had."""
        for query in self.queries.values():
            for key in query.unclaimed_keys():
                self._check(query, EffectState(key=key, provider=query.name), True)

    def _is_before_window(self, state: EffectState, margin: timedelta = timedelta(0)) -> bool:
        ended = state.performed_at or (state.attempts[-1].ended_at if state.attempts else None)
        return self._since is not None and (ended is None or self._since - ended > margin)

    def _check(self, query: ProviderQuery, snapshot: EffectState, is_due: bool) -> None:
        self.checked += 1
        listed = query.listed(snapshot.key)
        try:
            self._compare(query, snapshot, is_due)
        except Erased:
            # Its receipt is not taken in again. Envelopes still tell whether it was ever attempted.
            self.erased.add(snapshot.key)
            found = list(erased_effect_findings(snapshot, listed, self._types_in(snapshot.key)))
            if found and not is_by_hand(query.provider, snapshot):
                self.findings += found
                self.unrecorded.setdefault(query.name, {})[snapshot.key] = True
        except CorruptLog as error:
            message = f"{snapshot.key!r} could not be checked. {error}"
            self.findings.append(effect_finding(snapshot, Kind.BODY_MISSING, listed, message))

    def _types_in(self, key: str) -> set[str]:
        return {event.type for event in self._reader.stream(self._reader.stream_id("effect", key))}

    def _compare(self, query: ProviderQuery, snapshot: EffectState, is_due: bool) -> None:
        folded = streams.effect(self._reader, snapshot.key)
        if snapshot.status in IN_DOUBT:
            snapshot = self._note_gone_callers(folded)
        elif (
            snapshot.approval
            and snapshot.standing_of(snapshot.approval, self._reader.now()) != snapshot.approval.status
        ):
            expiry = ApprovalExpired(**fields_of(snapshot), approval_id=snapshot.approval.id)
            snapshot = self._append(folded, snapshot, len(snapshot.seqs), [expiry])
        answer, from_lookup = query.answer(snapshot, is_due=is_due) or (None, False)
        receipts = answer.receipts if answer else ()
        state, version = snapshot, len(snapshot.seqs)
        if not snapshot.is_performed and receipts:
            # Workers go on while we ask, so the log may have caught up with the provider by now.
            current, version = folded.read()
            state = current or replace(snapshot, record=receipts[0].record, tool=receipts[0].tool)
        # A rule may be given its provider after the tool has been in use.
        if state.provider not in (query.name, NO_PROVIDER.name):
            message = f"{query.name} has performed {state.key!r}, a key that the log has for {state.provider}."
            self.findings.append(effect_finding(state, Kind.UNAPPROVED_EFFECT, receipts, message, source=query.name))
            self.unrecorded.setdefault(query.name, {})[state.key] = True
            return
        callers = streams.caller_liveness(self._liveness_lock, state)
        found = list(compare_effect(state, query.provider, receipts, callers, self._reader.now()))
        if not from_lookup and self._may_be_second(query, state, receipts):
            message = (
                f"{state.key!r} succeeded before `since`, yet {query.name} lists it after. It may be a second one."
            )
            found.append(effect_finding(state, Kind.DUPLICATE_EFFECT, receipts, message, severity="unknown"))
            answer = None
        after = state
        # A receipt that only bears the log out is not worth an event.
        has_news = not state.is_performed or any(each.is_open or each.kind in _REPAIRABLE for each in found)
        is_unfinished = state.status == "succeeded" and any(each.status == "pending" for each in receipts)
        if answer and (has_news or is_unfinished):
            after = self._append(folded, state, version, self._repair_events(query, state, answer, from_lookup))
            if outcome_rules.news_among(after, receipts):
                is_within_reach = query.can_look_up(state.key) or (after.attempts and len(receipts) == 1)
                self.unrecorded.setdefault(query.name, {})[state.key] = not (after.seqs and is_within_reach)
        is_repaired = after.status != state.status and (after.is_performed or after.status == "failed")
        self.findings += [
            replace(finding, events=after.seqs, repaired=is_repaired and finding.kind in _REPAIRABLE)
            for finding in found
        ]
        self._note_state(state, after)
        if not receipts:
            self._note_absence(query, after, answer)

    def _may_be_second(self, query: ProviderQuery, state: EffectState, receipts: Sequence[Receipt]) -> bool:
        """Whether a listing that starts at `since` shows a receipt that is too new to be the effect's own."""
        is_old = query.provider and state.performed_at and self._is_before_window(state, query.provider.settle)
        statuses = [state.status, *(each.status for each in receipts)]
        return bool(is_old) and not state.receipts and statuses == ["succeeded", "succeeded"]

    def _note_gone_callers(self, folded: streams.StreamState[EffectState]) -> EffectState:
        state, version = folded.require()
        noted = outcome_rules.note_gone_callers(state, streams.caller_liveness(self._liveness_lock, state))
        return self._append(folded, state, version, noted)

    def _repair_events(
        self, query: ProviderQuery, state: EffectState, answer: LookupAnswer, from_lookup: bool
    ) -> list[Body]:
        """The events that bring the log in line with the provider's answer."""
        if new := outcome_rules.news_among(state, answer.receipts):
            return outcome_rules.note_receipts(state if state.seqs else None, fields_of(state), new)
        if from_lookup and query.provider and state.status == "unknown":
            return outcome_rules.note_nothing_happened(state, query.provider, answer)
        return []

    def _append(
        self, folded: streams.StreamState[EffectState], state: EffectState, version: int, noted: list[Body]
    ) -> EffectState:
        if self._writer is None or not noted:
            return state
        try:
            seq = self._writer.append(noted, expected={folded.stream: version}).seq
        except VersionConflict:
            seq = None  # A worker or another reconciler has appended first, and that stands.
        after = folded.require()[0]
        if seq and len(after.receipts) > len(state.receipts):
            self._writer.count(Guard.EFFECT_FOUND, seq)
        streams.remove_ended_locks(self._liveness_lock, state, after)
        return after

    def _note_state(self, before: EffectState, after: EffectState) -> None:
        if after.record is not None and after.seqs:
            self.records.add(after.record)
        if before.status in PENDING and before.seqs:
            self.pending[after.key] = (after, after.status in PENDING)
        if after.seqs and not after.is_performed and after.status not in ("denied", "withdrawn"):
            self.unperformed[after.key] = after
        if after.undo and after.status in ("succeeded", "pending"):
            self.undoable[after.key] = after

    def _note_absence(self, query: ProviderQuery, state: EffectState, answer: LookupAnswer | None) -> None:
        key = repr(state.key)
        is_void = state.status in ("denied", "withdrawn", "reversed", "undone")
        if is_void or not state.seqs or (state.is_performed and answer is None):
            return
        is_certain = not state.doubts
        message = f"{key} is {state.status.replace('_', ' ')}, and {query.name} is not known to have performed it."
        if state.performed_at and answer and query.provider:
            is_certain = answer.asked_at - state.performed_at >= query.provider.settle
            how = "succeeded" if state.status == "succeeded" else "was taken on"
            message = f"The log says that {key} {how}, and {query.name} has no receipt for it"
            message += "." if is_certain else " yet."
            if not state.attempts and not query.can_look_up(state.key):
                self.unrecorded.setdefault(query.name, {})[state.key] = True
        # Not having happened is a finding only once a run claims to be complete.
        kind = Kind.EFFECT_MISSING if state.is_performed else Kind.COMPLETED_WITHOUT_EFFECT
        severity = "problem" if is_certain else "unknown"
        self.absent[state.key] = effect_finding(state, kind, (), message, severity=severity)
