"""Compares each effect in the log with the receipts that its provider has."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import outcome_rules
from deedlog.decisions.outcome_rules import Callers, LookupAnswer, fields_of
from deedlog.events.bodies import Body
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.effect_events import ApprovalExpired, AttemptStarted, EffectSettled, ReceiptFound
from deedlog.events.errors import CorruptLog, Erased, ProviderUnavailable, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.log_events import StreamErased
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Provider, Receipt, differing_arguments, list_receipts
from deedlog.projections.effect_state import IN_DOUBT, PENDING, EffectState
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer

# Each failure may be a long time-out, so a provider that is down is not asked about every key.
_FAILURES_IN_A_ROW = 3
_MOST_EVENTS_CITED = 50

_REPAIRABLE = (Kind.UNKNOWN_OUTCOME, Kind.UNRECORDED_EFFECT)


class ProviderQuery:
    """Asks one provider for its receipts, and keeps track of the effects that it could not answer for."""

    def __init__(self, reader: Reader, name: str, provider: Provider | None, since: datetime | None) -> None:
        self.name = name
        self.provider = provider
        self.receipts = 0
        self.unanswered: set[str] = set()
        self._reader = reader
        self._listed_at = reader.now()
        self._listed: dict[str, list[Receipt]] = {}
        self.has_listing = False
        self._errors: list[Exception] = []
        self._failures = 0
        self._unchecked: list[int] = []
        self._uncompared: set[str] = set()
        self._since = since
        if provider is not None and provider.listing is not None:
            try:
                for receipt in list_receipts(provider, reader.log.tenant, since or UNIX_EPOCH):
                    self._listed.setdefault(receipt.key, []).append(receipt)
                self.has_listing = True
            except ProviderUnavailable as error:
                self._errors.append(error)

    def answer(self, state: EffectState) -> tuple[LookupAnswer, bool] | None:
        """The provider's receipts for an effect, and whether they came from `lookup`. None if it could not say."""
        listed = self._listed.pop(state.key, [])
        began = state.attempts[0].started_at if state.attempts else None
        # A listing that starts at `since` is silent on what happened before.
        is_covered = self.has_listing and (self._since is None or (began is not None and began >= self._since))
        found: tuple[LookupAnswer, bool] | None = None
        lookup = self.provider and self.provider.lookup and self._failures < _FAILURES_IN_A_ROW
        if self.provider and lookup and not (listed and is_covered):
            asked = streams.ask_provider(self._reader, self.provider, state.key, state.arguments)
            self._failures = self._failures + 1 if asked.error else 0
            if asked.error:
                self._errors.append(asked.error)
            else:
                both = {receipt.id: receipt for receipt in (*asked.receipts, *listed)}
                found = LookupAnswer(asked.asked_at, list(both.values())), True
        if found is None and (listed or is_covered):
            found = LookupAnswer(self._listed_at, listed), False
        if found is None:
            self._unchecked += state.seqs[:1]
            if self._errors:
                self.unanswered.add(state.key)
            return None
        self.receipts += len(found[0].receipts)
        for receipt in found[0].receipts:
            self._uncompared |= (state.arguments or {}).keys() - (receipt.arguments or {}).keys()
        return found

    def listed(self, key: str) -> list[Receipt]:
        return self._listed.get(key, [])

    def unclaimed_keys(self) -> list[str]:
        """The listed keys that `answer` has not been asked about."""
        return list(self._listed)

    def findings(self) -> Iterator[Finding]:
        if self._errors:
            cause = str(self._errors[0])
        elif not self._unchecked:
            return
        elif self.provider is None:
            cause = f"No provider named {self.name!r} was given."
        elif self.has_listing:
            cause = f"{self.name!r} has no lookup, and some effects began before `since`."
        else:
            cause = f"{self.name!r} has neither a lookup nor a listing."
        count = f" Effects in the log that could not be checked: {len(self._unchecked):,}." if self._unchecked else ""
        yield Finding(
            kind=Kind.PROVIDER_UNCHECKED,
            severity="unknown",
            subject=self.name,
            message=cause + count,
            events=tuple(self._unchecked[:_MOST_EVENTS_CITED]),
        )

    def limits(self) -> Iterator[str]:
        """What this provider, as it is declared, can never show."""
        if self.provider is not None and self.provider.listing is None:
            yield f"{self.name} has no listing, so effects that the log has never heard of cannot be found."
        if self._uncompared:
            yield f"Not compared, as receipts of {self.name} lack them: {', '.join(sorted(self._uncompared))}."


class EffectChecker:
    """Checks every effect that the log or a provider knows of, and collects the findings.

    Given a writer, it repairs the log by appending what the provider has shown. It never performs an effect.
    """

    def __init__(
        self,
        reader: Reader,
        writer: Writer | None,
        liveness_lock: LivenessLock,
        providers: Iterable[Provider],
        since: datetime | None,
    ) -> None:
        self.queries = {provider.name: ProviderQuery(reader, provider.name, provider, since) for provider in providers}
        self.findings: list[Finding] = []
        self.checked = 0
        # By key, for `check_runs_and_calls`: effects that no provider confirms, and those
        # that were pending, each with whether it still is.
        self.absent: dict[str, Finding] = {}
        self.pending: dict[str, tuple[EffectState, bool]] = {}
        self._reader, self._writer, self._liveness_lock, self._since = reader, writer, liveness_lock, since

    def run(self, states: Iterable[EffectState]) -> None:
        for state in states:
            if state.provider not in self.queries:
                self.queries[state.provider] = ProviderQuery(self._reader, state.provider, None, None)
            if state.status in PENDING or not self._is_before_window(state):
                self._check(self.queries[state.provider], state)
        for query in self.queries.values():
            for key in query.unclaimed_keys():
                self._check(query, EffectState(key=key, provider=query.name))
            self.findings += query.findings()

    def _is_before_window(self, state: EffectState, margin: timedelta = timedelta(0)) -> bool:
        ended = state.performed_at or (state.attempts[-1].ended_at if state.attempts else None)
        return self._since is not None and (ended is None or self._since - ended > margin)

    def _check(self, query: ProviderQuery, snapshot: EffectState) -> None:
        self.checked += 1
        listed = query.listed(snapshot.key)
        try:
            self._compare(query, snapshot)
        except Erased:
            # Its receipt is not taken in again. Envelopes still tell whether it was ever attempted.
            self.findings += _erased_effect_findings(snapshot, listed, self._types_in(snapshot.key))
        except CorruptLog as error:
            message = f"{snapshot.key!r} could not be checked. {error}"
            self.findings.append(_effect_finding(snapshot, Kind.BODY_MISSING, listed, message))

    def _types_in(self, key: str) -> set[str]:
        return {event.type for event in self._reader.stream(self._reader.stream_id("effect", key))}

    def _compare(self, query: ProviderQuery, snapshot: EffectState) -> None:
        folded = streams.effect(self._reader, snapshot.key)
        if snapshot.status in IN_DOUBT:
            snapshot = self._note_gone_callers(folded)
        elif (
            snapshot.approval
            and snapshot.standing_of(snapshot.approval, self._reader.now()) != snapshot.approval.status
        ):
            expiry = ApprovalExpired(**fields_of(snapshot), approval_id=snapshot.approval.id)
            snapshot = self._append(folded, snapshot, len(snapshot.seqs), [expiry])
        answer, from_lookup = query.answer(snapshot) or (None, False)
        receipts = answer.receipts if answer else ()
        state, version = snapshot, len(snapshot.seqs)
        if snapshot.status != "succeeded" and receipts:
            # Workers go on while we ask, so the log may have caught up with the provider by now.
            current, version = folded.read()
            state = current or replace(snapshot, record=receipts[0].record, tool=receipts[0].tool)
        if state.provider != query.name:
            message = f"{query.name} has performed {state.key!r}, a key that the log has for {state.provider}."
            self.findings.append(_effect_finding(state, Kind.UNAPPROVED_EFFECT, receipts, message))
            return
        found = list(
            _check_effect(state, receipts, streams.caller_liveness(self._liveness_lock, state), self._reader.now())
        )
        is_old = query.provider and state.performed_at and self._is_before_window(state, query.provider.settle)
        if is_old and not from_lookup and len(receipts) == 1 and not state.receipts:
            message = (
                f"{state.key!r} succeeded before `since`, yet {query.name} lists it after. It may be a second one."
            )
            found.append(_effect_finding(state, Kind.DUPLICATE_EFFECT, receipts, message, severity="unknown"))
            answer = None
        after = state
        if answer and any(finding.is_open for finding in found):
            after = self._append(folded, state, version, self._repair_events(query, state, answer, from_lookup))
        is_repaired = after.status != state.status and after.status in ("succeeded", "failed")
        self.findings += [
            replace(finding, events=after.seqs, repaired=is_repaired and finding.kind in _REPAIRABLE)
            for finding in found
        ]
        if state.status in PENDING and state.seqs:
            self.pending[state.key] = (after, after.status in PENDING)
        if not receipts:
            self._note_absence(query, after, answer)

    def _note_gone_callers(self, folded: streams.StreamState[EffectState]) -> EffectState:
        state, version = folded.require()
        noted = outcome_rules.note_gone_callers(state, streams.caller_liveness(self._liveness_lock, state))
        return self._append(folded, state, version, noted)

    def _repair_events(
        self, query: ProviderQuery, state: EffectState, answer: LookupAnswer, from_lookup: bool
    ) -> list[Body]:
        """The events that bring the log in line with the provider's answer."""
        known = {receipt.id for receipt in state.receipts}
        if new := [receipt for receipt in answer.receipts if receipt.id not in known]:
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

    def _note_absence(self, query: ProviderQuery, state: EffectState, answer: LookupAnswer | None) -> None:
        key = repr(state.key)
        if state.status == "denied" or (state.status == "succeeded" and answer is None):
            return
        is_certain = not state.doubts
        message = f"{key} is {state.status.replace('_', ' ')}, and {query.name} is not known to have performed it."
        if state.performed_at and answer and query.provider:
            is_certain = answer.asked_at - state.performed_at >= query.provider.settle
            message = f"The log says that {key} succeeded, and {query.name} has no receipt for it"
            message += "." if is_certain else " yet."
        severity = "problem" if is_certain else "unknown"
        self.absent[state.key] = _effect_finding(state, Kind.EFFECT_MISSING, (), message, severity=severity)
        if state.status != "succeeded":
            # Not having happened is a finding only once a run claims to be complete.
            self.absent[state.key] = replace(self.absent[state.key], kind=Kind.COMPLETED_WITHOUT_EFFECT)


def _effect_finding(state: EffectState, kind: Kind, receipts: Sequence[Receipt], message: str, **more: Any) -> Finding:
    return Finding(kind=kind, subject=state.key, message=message, events=state.seqs, receipts=tuple(receipts), **more)


def _check_effect(
    state: EffectState, receipts: Sequence[Receipt], callers: Callers, now: datetime
) -> Iterator[Finding]:
    """Compare one effect with its provider's receipts. This reads and writes nothing."""
    key, provider = repr(state.key), state.provider
    seen = list({receipt.id: receipt for receipt in (*state.receipts, *receipts)}.values())
    if state.status != "succeeded" and state.doubts:
        yield _in_doubt(state, seen, callers, now)
    elif state.status != "succeeded" and seen:
        in_log = f"has it as {state.status}" if state.seqs else "has never heard of it"
        yield _effect_finding(
            state, Kind.UNRECORDED_EFFECT, seen, f"{provider} has performed {key}, and the log {in_log}."
        )
    elif state.status == "held":
        message = f"{key} is held, because it may have happened in a part of the log that was lost."
        yield _effect_finding(state, Kind.EFFECT_HELD, seen, message, severity="unknown")
    if len(seen) > 1:
        yield _effect_finding(state, Kind.DUPLICATE_EFFECT, seen, f"{provider} has performed {key} {len(seen)} times.")
    elif state.repeats:
        yield _repeated(state, seen)
    differing = {receipt.id: differing_arguments(state.arguments or {}, receipt.arguments) for receipt in seen}
    if names := sorted({name for names in differing.values() for name in names}):
        wrong = [receipt for receipt in seen if differing[receipt.id]]
        asked = "approved" if state.needs_approval else "requested"
        message = f"{provider} has performed {key} with other values than were {asked}: {', '.join(names)}."
        yield _effect_finding(state, Kind.ARGUMENTS_DIFFER, wrong, message)
    if (seen or state.status == "succeeded") and (lack := _lack_of_approval(state)):
        yield _effect_finding(state, Kind.UNAPPROVED_EFFECT, seen, f"{key} was performed, and {lack}.")


def _erased_effect_findings(state: EffectState, receipts: Sequence[Receipt], types: set[str]) -> Iterator[Finding]:
    key, provider = repr(state.key), state.provider
    if len(receipts) > 1:
        yield _effect_finding(
            state, Kind.DUPLICATE_EFFECT, receipts, f"{provider} has performed {key} {len(receipts)} times."
        )
    # A `StreamErased` event alone is what a restore has left of an effect that was erased in the lost part.
    if (
        receipts
        and types != {StreamErased.TYPE}
        and not types & {AttemptStarted.TYPE, ReceiptFound.TYPE, EffectSettled.TYPE}
    ):
        message = f"{provider} has performed {key}, which was erased before any attempt."
        yield _effect_finding(state, Kind.UNAPPROVED_EFFECT, receipts, message)


def _repeated(state: EffectState, seen: Sequence[Receipt]) -> Finding:
    """A duplicate that the log's own attempts show. For a provider that shows no receipts, those are all there is."""
    is_certain = any(each not in state.doubts for each in state.repeats)
    numbers = ", ".join(str(each.number) for each in state.repeats)
    message = (
        f"An attempt at {state.key!r} that was taken to have done nothing did perform it, and it "
        f"{'was' if is_certain else 'may have been'} performed again by attempt {numbers}."
    )
    return _effect_finding(state, Kind.DUPLICATE_EFFECT, seen, message, severity="problem" if is_certain else "unknown")


def _in_doubt(state: EffectState, seen: Sequence[Receipt], callers: Callers, now: datetime) -> Finding:
    key = repr(state.key)
    if all(callers.get(each.number) == "alive" and now < each.lease_until for each in state.doubts):
        return _effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, f"{key} is being performed now.", severity="notice")
    if seen:
        message = f"The log does not know how {key} ended. {state.provider} has performed it."
        return _effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, message)
    message = f"{key} may or may not have happened, and no receipt was found."
    return _effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, message, severity="unknown")


def _lack_of_approval(state: EffectState) -> str | None:
    if state.digest is None:
        return "the log holds no request or approval for it"
    if not state.needs_approval:
        return None
    if (approval := state.approval) is None:
        return "the log holds no approval for it"
    return None if approval.status == "granted" else f"its approval {approval.id} is {approval.status}"
