"""Goes through every effect in the log and at the providers. Repairing means appending evidence."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from deedlog.decisions import evidence
from deedlog.decisions.evidence import Lookup
from deedlog.decisions.subject import subject_of
from deedlog.events.bodies import ApprovalExpired, Body
from deedlog.events.errors import CorruptLog, Erased, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.ports import Presence
from deedlog.events.provider import Provider
from deedlog.projections.effect import IN_DOUBT, PENDING, EffectState
from deedlog.reconciler import effect_checks
from deedlog.reconciler.findings import Finding, Kind
from deedlog.reconciler.survey import Survey
from deedlog.replay import inquiry, streams
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer

_MENDED_BY_EVIDENCE = (Kind.UNKNOWN_OUTCOME, Kind.UNRECORDED_EFFECT)


class EffectAudit:
    def __init__(
        self,
        reader: Reader,
        writer: Writer | None,
        presence: Presence,
        providers: Iterable[Provider],
        since: datetime | None,
    ) -> None:
        self.surveys = {provider.name: Survey(reader, provider.name, provider, since) for provider in providers}
        self.findings: list[Finding] = []
        self.checked = 0
        # By key, for the checks across ledgers: effects that no provider vouches for, and those
        # that were pending, each with whether it still is.
        self.absent: dict[str, Finding] = {}
        self.pending: dict[str, tuple[EffectState, bool]] = {}
        self._reader, self._writer, self._presence, self._since = reader, writer, presence, since

    def run(self, states: Iterable[EffectState]) -> None:
        for state in states:
            if state.provider not in self.surveys:
                self.surveys[state.provider] = Survey(self._reader, state.provider, None, None)
            if state.status in PENDING or not self._is_before_window(state):
                self._audit(self.surveys[state.provider], state)
        for survey in self.surveys.values():
            for key in survey.unclaimed_keys():
                self._audit(survey, EffectState(key=key, provider=survey.name))
            self.findings += survey.findings()

    def _is_before_window(self, state: EffectState, margin: timedelta = timedelta(0)) -> bool:
        ended = state.performed_at or (state.attempts[-1].ended_at if state.attempts else None)
        return self._since is not None and (ended is None or self._since - ended > margin)

    def _audit(self, survey: Survey, snapshot: EffectState) -> None:
        self.checked += 1
        listed = survey.listed(snapshot.key)
        try:
            self._compare(survey, snapshot)
        except Erased:
            # Its receipt is not taken in again. Envelopes still tell whether it was ever attempted.
            self.findings += effect_checks.of_erased(snapshot, listed, self._types_in(snapshot.key))
        except CorruptLog as error:
            message = f"{snapshot.key!r} could not be checked. {error}"
            self.findings.append(effect_checks.about(snapshot, Kind.BODY_MISSING, listed, message))

    def _types_in(self, key: str) -> set[str]:
        return {event.type for event in self._reader.stream(self._reader.stream_id("effect", key))}

    def _compare(self, survey: Survey, snapshot: EffectState) -> None:
        folded = streams.effect(self._reader, snapshot.key)
        if snapshot.status in IN_DOUBT:
            snapshot = self._note_gone_callers(folded)
        elif (
            snapshot.approval
            and snapshot.standing_of(snapshot.approval, self._reader.now()) != snapshot.approval.status
        ):
            expiry = ApprovalExpired(**subject_of(snapshot), approval_id=snapshot.approval.id)
            snapshot = self._append(folded, snapshot, len(snapshot.seqs), [expiry])
        answer, from_lookup = survey.answer(snapshot) or (None, False)
        receipts = answer.receipts if answer else ()
        state, version = snapshot, len(snapshot.seqs)
        if snapshot.status != "succeeded" and receipts:
            # Workers go on while we ask, so the log may have caught up with the provider by now.
            current, version = folded.read()
            state = current or replace(snapshot, record=receipts[0].record, tool=receipts[0].tool)
        if state.provider != survey.name:
            message = f"{survey.name} has performed {state.key!r}, a key that the log has for {state.provider}."
            self.findings.append(effect_checks.about(state, Kind.UNAPPROVED_EFFECT, receipts, message))
            return
        found = list(effect_checks.check(state, receipts, inquiry.callers(self._presence, state), self._reader.now()))
        is_old = survey.provider and state.performed_at and self._is_before_window(state, survey.provider.settle)
        if is_old and not from_lookup and len(receipts) == 1 and not state.receipts:
            message = (
                f"{state.key!r} succeeded before `since`, yet {survey.name} lists it after. It may be a second one."
            )
            found.append(effect_checks.about(state, Kind.DUPLICATE_EFFECT, receipts, message, severity="unknown"))
            answer = None
        after = state
        if answer and any(finding.is_open for finding in found):
            after = self._append(folded, state, version, self._evidence(survey, state, answer, from_lookup))
        is_mended = after.status != state.status and after.status in ("succeeded", "failed")
        self.findings += [
            replace(finding, events=after.seqs, repaired=is_mended and finding.kind in _MENDED_BY_EVIDENCE)
            for finding in found
        ]
        if state.status in PENDING and state.seqs:
            self.pending[state.key] = (after, after.status in PENDING)
        if not receipts:
            self._note_absence(survey, after, answer)

    def _note_gone_callers(self, folded: streams.Folded[EffectState]) -> EffectState:
        state, version = folded.require()
        return self._append(
            folded, state, version, evidence.note_gone_callers(state, inquiry.callers(self._presence, state))
        )

    def _evidence(self, survey: Survey, state: EffectState, answer: Lookup, from_lookup: bool) -> list[Body]:
        known = {receipt.id for receipt in state.receipts}
        if new := [receipt for receipt in answer.receipts if receipt.id not in known]:
            return evidence.note_receipts(state if state.seqs else None, subject_of(state), new)
        if from_lookup and survey.provider and state.status == "unknown":
            return evidence.note_nothing_happened(state, survey.provider, answer)
        return []

    def _append(
        self, folded: streams.Folded[EffectState], state: EffectState, version: int, noted: list[Body]
    ) -> EffectState:
        if self._writer is None or not noted:
            return state
        try:
            seq = self._writer.append(noted, expected={folded.stream: version}).seq
        except VersionConflict:
            seq = None  # A worker or another reconciler has news of its own. Theirs stands.
        after = folded.require()[0]
        if seq and len(after.receipts) > len(state.receipts):
            self._writer.count(Guard.EFFECT_FOUND, seq)
        inquiry.forget_ended(self._presence, state, after)
        return after

    def _note_absence(self, survey: Survey, state: EffectState, answer: Lookup | None) -> None:
        key = repr(state.key)
        if state.status == "denied" or (state.status == "succeeded" and answer is None):
            return
        is_certain = not state.doubts
        message = f"{key} is {state.status.replace('_', ' ')}, and {survey.name} is not known to have performed it."
        if state.performed_at and answer and survey.provider:
            is_certain = answer.asked_at - state.performed_at >= survey.provider.settle
            message = f"The log says that {key} succeeded, and {survey.name} has no receipt for it"
            message += "." if is_certain else " yet."
        severity = "problem" if is_certain else "unknown"
        self.absent[state.key] = effect_checks.about(state, Kind.EFFECT_MISSING, (), message, severity=severity)
        if state.status != "succeeded":
            # Not having happened is a finding only once a run claims to be complete.
            self.absent[state.key] = replace(self.absent[state.key], kind=Kind.COMPLETED_WITHOUT_EFFECT)
