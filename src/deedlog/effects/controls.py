"""The controls that apply across effects: the stop switch, caps, and one call at a time in a conversation.

Each has a stream of its own. An attempt is committed at the versions of the streams that were read for it, so none
starts after a pause has been acknowledged, or beyond a cap.
"""

import os
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import cap_rules, refusals
from deedlog.decisions.call_rules import (
    POLL,
    AskApproval,
    Call,
    Circumstances,
    Perform,
    Refuse,
    Wait,
    edits_for,
    fields_for,
)
from deedlog.effects.declaration import EffectSpec
from deedlog.effects.spending import Spending
from deedlog.events.bodies import Body
from deedlog.events.control_events import CapCharged, EffectsPaused, SwitchBody, ToolAttempted
from deedlog.events.effect_terms import Cap
from deedlog.events.errors import Erased, KeyConflict
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import EffectState
from deedlog.projections.switch_state import Pauses
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer


class Checked(Struct, frozen=True):
    """The move to make, given the controls. An attempt is committed with `bodies`, at the `expected` versions."""

    move: AskApproval | Perform | Refuse | Wait
    bodies: list[Body] = []
    expected: dict[bytes, int] = {}


class Controls:
    """Checks calls against one tenant's controls. It is safe to share between threads."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._switch = streams.switch(reader)
        self._spending: dict[int, Spending] = {}

    @property
    def spending(self) -> Spending:
        # One for each process, because a child of `fork` would inherit locks that other threads hold.
        return self._spending.get(pid := os.getpid()) or self._spending.setdefault(pid, Spending(self._reader))

    def pauses(self) -> Pauses:
        return self._switch.read()[0] or ()

    def switch(self, writer: Writer, switched: SwitchBody) -> int:
        """Pause or unpause, unless that is how things stand. Gives the sequence number of the switch's newest event."""

        def record(transaction: Transaction) -> int:
            pauses = transaction.read(self._switch) or ()
            same = [each for each in pauses if (each.tool, each.provider) == (switched.tool, switched.provider)]
            if isinstance(switched, EffectsPaused):
                return same[0].seq if same else transaction.append([switched]).seq
            return transaction.append([switched]).seq if same else 0

        return writer.transact(record)

    def review(
        self,
        move: AskApproval | Perform,
        state: EffectState | None,
        call: Call,
        spec: EffectSpec,
        circumstances: Circumstances,
        locks: LivenessLock,
    ) -> Checked:
        """Check a call that is about to ask for approval or to make an attempt."""
        bodies, expected = list[Body](), dict[bytes, int]()
        is_retry = state is not None and bool(state.doubts)
        if isinstance(move, Perform):
            pauses, expected[self._switch.stream] = self._switch.read()
            if pause := next((each for each in pauses or () if each.covers(spec.name, spec.provider.name)), None):
                error = refusals.paused(call.subject, pause)
                return Checked(
                    Refuse(refusals.not_retried(state, error) if state and is_retry else error, Guard.PAUSE_UPHELD)
                )
        if spec.exclusive_in is not None:
            scope = self._reader.log.identity.value_digest(["tool", spec.exclusive_in, spec.name])
            other, expected[self._reader.stream_id("tool", scope)] = self._newest_attempted(scope)
            if other and other.key != call.subject["key"] and other.is_in_doubt:
                is_running = "alive" in streams.caller_liveness(locks, other).values()
                is_running &= all(circumstances.now < each.lease_until for each in other.doubts)
                return Checked(
                    Wait(POLL) if is_running else Refuse(refusals.behind_unknown(other), Guard.BLIND_RETRY_REFUSED)
                )
            bodies.append(ToolAttempted(scope=scope, effect=self._effect_id(call), user=call.subject["user"]))
        excesses = []
        for charge in self._charges(state, call, spec):
            stream = self._reader.stream_id("cap", charge.scope)
            for cap in charge.caps:
                excess, version = self.spending.check(cap, stream, charge.effect, charge.amount)
                expected.setdefault(stream, version)
                excesses += [excess] if excess else []
            bodies.append(charge)
        # An attempt in doubt has been counted already, and repeating it under its key spends nothing more.
        reviewed = move if is_retry else cap_rules.review(move, state, call, circumstances.now, excesses)
        return Checked(reviewed, bodies, expected)

    def charge_found(self, writer: Writer, state: EffectState, call: Call, spec: EffectSpec) -> None:
        """Count, once, an effect that the provider has performed and whose attempt a rollback has lost."""
        for charge in self._charges(state, call, spec):
            with suppress(KeyConflict, Erased):  # It has been counted, under caps that have changed since.
                writer.append([charge], key=charge.effect)

    def _charges(self, state: EffectState | None, call: Call, spec: EffectSpec) -> list[CapCharged]:
        """One for each total. A daily and a monthly cap on the same sum share theirs."""
        arguments, subject = call.arguments | edits_for(state, call), fields_for(state, call)
        user = subject["user"] or call.subject["user"]  # It stays the user's whichever run finishes it.
        totals: dict[str, list[Cap]] = {}
        for cap in (replace(each, name=each.name or spec.name) for each in spec.caps):
            whose: Any = {"user": user, "record": subject["record"], "tenant": None}[cap.per]
            totals.setdefault(
                self._reader.log.identity.value_digest(["cap", cap.name, cap.of, cap.per, whose]), []
            ).append(cap)
        return [
            CapCharged(
                scope=scope,
                effect=self._effect_id(call),
                amount=caps[0].amount_of(arguments),
                caps=tuple(caps),
                # Forgetting a user must not reset a total that others count against too.
                user=user if caps[0].per == "user" else None,
            )
            for scope, caps in totals.items()
        ]

    def _newest_attempted(self, scope: str) -> tuple[EffectState | None, int]:
        """No call starts while an earlier one is in doubt, so only the newest can be."""
        event = next(self._reader.stream_newest_first(self._reader.stream_id("tool", scope), 1), None)
        if event and isinstance(event.body, ToolAttempted):
            with suppress(Erased):
                return streams.effect_in(self._reader, bytes.fromhex(event.body.effect)).read()[0], event.version
        return None, event.version if event else 0

    def _effect_id(self, call: Call) -> str:
        return self._reader.stream_id("effect", call.subject["key"]).hex()
