"""The methods of a memory by which people decide about effects, and by which work is handed to a worker."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from deedlog.decisions.approval_rules import Action, Vote
from deedlog.effects import manual_decisions
from deedlog.effects.spending import CapUse
from deedlog.effects.workflow import Workflow, submission_of
from deedlog.events import tracing, values
from deedlog.events.control_events import EffectsPaused, EffectsUnpaused, SwitchBody
from deedlog.events.errors import InvalidInput, ReadOnly, StoreError, WitnessUnavailable
from deedlog.events.limits import check_count, check_name, check_note, check_optional_name, check_optional_note
from deedlog.events.provider import Receipt, checked_receipt, own_key
from deedlog.memory.read_methods import ReadMethods
from deedlog.memory.run_handle import Run, run_writer_of
from deedlog.memory.runtime import Runtime
from deedlog.projections.cap_state import CAPS, OF_TENANT, CapTotal
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.projection import scope
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.projections.switch_state import Pause
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.recovery.witness_locations import open_named_witness


class EffectMethods(ReadMethods):
    """The part of `Memory` for approvals, unknown outcomes, caps, the stop switch and workflows."""

    def start(
        self,
        workflow: Workflow | str,
        id: str,
        /,
        *,
        user: str | None = None,
        conversation: str | None = None,
        **arguments: Any,
    ) -> Run:
        """Record a run for a worker to carry out, and give its handle. Starting the same again changes nothing.

        `workflow` may be just its name. Other arguments under the same id raise KeyConflict.
        """
        run = self.run(id, conversation=conversation, user=user)
        run_writer_of(run).submit(*submission_of(workflow, arguments, user=user, conversation=conversation))
        return run

    def approve(
        self, approval_id: str, *, by: str, reason: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Approval:
        """Allow one effect, with the arguments shown, or with `arguments` in place of those that are editable.

        The result's `status` stays "waiting" while further approvers are needed. If this changed nothing, its `note`
        says why, and the name and reason are still kept. An answer that contradicts the decision raises AlreadyDecided.

        An edited value keeps its type, and a number does not go below zero. The edit stays if the call is asked about
        again.
        """
        return decide(self._runtime, approval_id, "approve", by, reason, arguments)

    def deny(self, approval_id: str, *, by: str, reason: str | None = None) -> Approval:
        """Refuse an effect with these arguments. One denial is enough, however many must approve."""
        return decide(self._runtime, approval_id, "deny", by, reason)

    def revoke(self, approval_id: str, *, by: str, reason: str | None = None) -> Approval:
        """Take back an approval that has not been used. From then on it counts as denied."""
        return decide(self._runtime, approval_id, "revoke", by, reason)

    def settle(
        self, key: str, *, performed: bool, by: str, reason: str, result: Any = None, attempt: int | None = None
    ) -> EffectState:
        """Record how an unknown outcome really ended. With `performed=False` it may be tried again.

        `attempt` is the number of the attempt that you checked. It is required once an earlier one was settled.

        If an attempt that was ruled out did perform the effect after all, name it with `performed=True`. That is
        recorded whatever has happened since. It prevents a retry, or if there has been one, raises the finding
        `duplicate_effect`.
        """
        if not isinstance(performed, bool) or (result is not None and not performed):
            raise InvalidInput("performed must be True or False, and only True takes a result. Nothing was written.")
        values.check(result, "result")
        runtime = self._runtime
        return manual_decisions.settle(
            runtime.reader,
            runtime.writer,
            runtime.store.liveness_lock,
            check_name(key, "key"),
            performed=performed,
            attempt=attempt,
            by=check_name(by, "person's name"),
            reason=check_note(reason, "reason"),
            result=result,
        )

    def release(self, key: str | None = None, *, by: str, reason: str) -> None:
        """After a rollback, let a held effect go ahead. Without `key`, all those that no witness saw start."""
        runtime, person, why = self._runtime, check_name(by, "person's name"), check_note(reason, "reason")
        if key is not None:
            manual_decisions.release(runtime.reader, runtime.writer, check_name(key, "key"), person, why)
            return
        runtime.notice_rollback()
        runtime.detector.release_all(runtime.writer, person, why)
        for held in self.effects("held"):
            if not runtime.detector.check_before_attempt(
                runtime.writer, runtime.reader.stream_id("effect", held.key)
            ).possibly_lost:
                manual_decisions.release(runtime.reader, runtime.writer, held.key, person, why)

    def add_receipt(self, receipt: Receipt, *, by: str) -> EffectState:
        """Record what a provider has reported, as by a webhook: that an effect has succeeded, failed or been reversed.

        News that is repeated or out of date changes nothing. The key may be the one that the provider was sent.
        """
        try:
            receipt = checked_receipt(receipt)
        except TypeError as error:
            raise InvalidInput(f"add_receipt cannot take that: {error}. Nothing was written.") from None
        receipt, runtime = replace(receipt, key=own_key(self.tenant, receipt.key) or receipt.key), self._runtime
        return manual_decisions.add_receipt(runtime.reader, runtime.writer, receipt, check_name(by, "person's name"))

    def caps(self, *, user: str | None = None, limit: int | None = None) -> list[CapUse]:
        """What has been used of each cap: the tenant's totals, and then the others, newest first. Or one user's."""
        runtime = self._runtime
        if not runtime.reader.is_live:
            raise ReadOnly("A cap's window moves with the clock, so a replay cannot show it.")

        def totals(*statuses: str) -> Iterator[CapTotal]:
            return (total for _, total in runtime.views.items(EXECUTION_VIEW, CAPS, statuses, backward=True))

        found = chain(totals(OF_TENANT), (each for each in totals() if each.caps[0].per != "tenant"))
        chosen = found if user is None else totals(scope(check_name(user, "user")))
        uses = (use for total in chosen for use in runtime.controls.spending.uses(total))
        return list(islice(uses, None if limit is None else check_count(limit, "limit")))

    def pause(
        self, *, tool: str | None = None, provider: str | None = None, by: str, reason: str | None = None
    ) -> list[Pause]:
        """Let no attempt start, of one tool, at one provider, or of any effect. Gives the pauses then in force."""
        return self._switch(EffectsPaused, tool, provider, by, reason)

    def unpause(
        self, *, tool: str | None = None, provider: str | None = None, by: str, reason: str | None = None
    ) -> list[Pause]:
        """End the pause with this same `tool` or `provider`. Gives the pauses that are still in force."""
        return self._switch(EffectsUnpaused, tool, provider, by, reason)

    def pauses(self) -> list[Pause]:
        """The pauses that are in force, oldest first."""
        return list(self._runtime.controls.pauses())

    def _switch(
        self, kind: type[SwitchBody], tool: str | None, provider: str | None, by: str, reason: str | None
    ) -> list[Pause]:
        if tool is not None and provider is not None:
            raise InvalidInput("Name a tool or a provider, or neither for all effects. Nothing was written.")
        runtime = self._runtime
        switched = kind(
            tool=check_optional_name(tool, "tool"),
            provider=check_optional_name(provider, "provider's name"),
            by=check_name(by, "person's name"),
            reason=check_optional_note(reason, "reason"),
        )
        if seq := runtime.controls.switch(runtime.writer, switched):
            try:
                with detector_with_witness(runtime) as detector:
                    detector.note_pause(runtime.writer, switched, seq)
            except StoreError as error:
                if kind is EffectsPaused:
                    raise WitnessUnavailable(
                        f"The pause is in force, but a restore could undo it until the witness knows of it. {error} "
                        "Then pause again."
                    ) from error
        return self.pauses()


def decide(
    runtime: Runtime,
    approval_id: str,
    action: Action,
    by: str,
    reason: str | None,
    arguments: Mapping[str, Any] | None = None,
    *,
    is_inline: bool = False,
) -> Approval:
    """Record a person's answer. An adapter that resumes the work itself sets `is_inline`, so that no worker does."""
    if not isinstance(arguments, Mapping | None):
        raise InvalidInput("arguments takes a dict of the values to change. Nothing was written.")
    vote = Vote(
        action=action,
        by=check_name(by, "person's name"),
        reason=check_optional_note(reason, "reason"),
        arguments=values.snapshot(dict(arguments or {}), "arguments"),
        is_inline=is_inline,
    )
    with tracing.span("decide_approval", action) as span:
        approval = manual_decisions.decide_approval(runtime.reader, runtime.writer, approval_id, vote)
        if span:
            span.set({"deedlog.approval.id": approval.id, "deedlog.outcome": approval.status})
            span.set({"gen_ai.tool.name": approval.tool, "gen_ai.conversation.id": approval.conversation})
    try:
        with detector_with_witness(runtime) as detector:
            detector.note_decision(runtime.writer, approval)
    except StoreError as error:
        # A lost grant or denial only leaves the approval waiting. A lost revocation would leave it granted.
        if action == "revoke":
            raise WitnessUnavailable(
                f"Approval {approval.id} is revoked, but a restore could undo that until the witness knows of it. "
                f"{error} Then revoke it again."
            ) from error
    return approval


@contextmanager
def detector_with_witness(runtime: Runtime) -> Iterator[RollbackDetector]:
    """A reviewer need not name a witness that is a file on this host, since the log says where it is."""
    recorded = None if runtime.detector.named else runtime.detector.recovery().witness_location
    tenant, label = runtime.store.log.tenant, runtime.store.label
    if recorded and os.path.isfile(recorded) and (found := open_named_witness(recorded, tenant, label)):
        with closing(found):
            yield runtime.detector_with(found)
    else:
        yield runtime.detector
