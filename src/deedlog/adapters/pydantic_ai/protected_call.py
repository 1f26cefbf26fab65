"""One protected call: the decision that came with it, the call itself, and its wait as a deferred approval."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import structs
from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, ToolApproved, ToolDenied, ToolFailed

from deedlog.adapters.call_arguments import validation_problems
from deedlog.adapters.inline_decisions import decide_inline
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.pydantic_ai.open_calls import Intent
from deedlog.adapters.pydantic_ai.tool_invocation import ToolInvocation
from deedlog.adapters.tool_caller import UNUSABLE, WAITS, ToolRefusal
from deedlog.events import errors
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import UNUSED, Approval, EffectState

_SOURCE = "pydantic-ai"  # The name under which a decision is recorded if nobody is named.
_WITHDRAWN = "Its call was closed before it was carried out."


class Wait(ApprovalRequired):
    """A protected call cannot go on yet. `about` is what the application finds in the request's metadata."""

    def __init__(self, about: dict[str, Any]) -> None:
        super().__init__({"deedlog": about})
        self.about = about


def record_decision(mem: Memory, approval: Approval, intent: Intent, approver: str | None, edited: Any = None) -> None:
    """Record the application's decision, unless the approval is past deciding. Raises if its rule refuses."""
    decision, effect = intent.decision, mem.effect(approval.key)
    if decision is None or effect is None or effect.status not in UNUSED:
        return
    is_approved = isinstance(decision, ToolApproved)
    if not (approval.status == "waiting" or (approval.status == "granted" and (edited is not None or not is_approved))):
        return
    if is_approved and approval.edits and edited is None:
        raise errors.InvalidInput(
            f"{approval.id} has been edited since the model made the call. Nothing was decided; to approve it as "
            "it now is, give its `arguments` as `override_args`."
        )
    decide_inline(
        mem,
        approval,
        is_approved=is_approved,
        approver=approver,
        source=_SOURCE,
        claimed_name=intent.answered_by,
        reason=decision.message if isinstance(decision, ToolDenied) and decision != ToolDenied() else None,
        arguments=edited,
    )


def close_approval(mem: Memory, approval: Approval, intent: Intent, approver: str | None) -> None:
    """Deny or withdraw an approval whose call has got a result some other way, so that nobody grants it in vain."""
    if isinstance(intent.decision, ToolDenied):
        with suppress(errors.AlreadyDecided):
            record_decision(mem, approval, intent, approver)
    elif approval.is_open and approval.run is not None:
        mem.run(approval.run).withdraw(approval.key, reason=_WITHDRAWN)


class ProtectedCall:
    """Makes one call under its rule. It blocks, so run it with `on_own_thread`.

    `intent` is None for a call that the model has just made, or that Pydantic AI makes again by itself.
    """

    def __init__(
        self,
        protection: Protection,
        call: ToolCall,
        invocation: ToolInvocation,
        intent: Intent | None,
        approver: Callable[[], str | None],
    ) -> None:
        self._protection, self._mem, self._call = protection, protection.mem, call
        self._invocation, self._intent, self._approver = invocation, intent, approver
        self._refused: str | None = None
        self._is_approved = invocation.ctx.tool_call_approved and (intent is None or _approves(intent))

    def output(self) -> Any:
        """The call's result for the run. Raises Wait, or the error that the model is to be told."""
        if (intent := self._intent) is not None and (instead := self._take_up(intent)) is not None:
            return instead
        if (problem := self._invocation.problem()) and self._state() is None:
            raise ModelRetry(f"{UNUSABLE} {problem}")
        try:
            return self._invocation.output(self._protection.call(self._call, self._invoke))
        except ToolRefusal as refusal:
            return self._told(refusal)
        except WAITS as error:
            if intent and intent.is_overtaken:
                raise ToolFailed(self._protection.withdraw(self._call)) from error
            if isinstance(error.__cause__, CallDeferred):
                raise error.__cause__ from None  # The application waits for that result, and then settles the effect.
            raise self._wait(error) from error

    def _take_up(self, intent: Intent) -> ToolDenied | None:
        """Act on what the application said of an open call. None lets the call go on to its rule."""
        state = self._state()
        is_unwanted = isinstance(intent.decision, ToolDenied) or (intent.is_overtaken and not _approves(intent))
        if state and state.is_in_doubt and is_unwanted:
            # Its outcome is asked for. If it turns out not to have happened, it must not be made now.
            told = self._protection.withdraw(self._call)
            if (state := self._state()) and state.is_in_doubt:
                unknown = errors.OutcomeUnknown(told, key=state.key)
                raise ToolFailed(told) if intent.is_overtaken else self._wait(unknown)
        approval = state.approval if state else None
        has_acted = state is not None and (state.is_performed or state.is_in_doubt)
        now = runtime_of(self._mem).reader.now()
        is_open = approval is not None and approval.is_open and not approval.has_lapsed(now)
        edited = self._edited(intent)
        if approval is not None and is_open:
            if edited is not None:  # The approval has a mask where the call has a secret.
                own = self._call.arguments if isinstance(self._call.arguments, dict) else {}
                edited = {name: v for name, v in edited.items() if name in approval.edits or v != own.get(name)}
            try:
                if self._refused is None:
                    record_decision(self._mem, approval, intent, self._approver() if intent.decision else None, edited)
            except (errors.InvalidInput, errors.ApproverRefused, errors.AlreadyDecided) as error:
                self._refused = str(error)
        elif edited is not None and approval is None and not has_acted:
            self._call = structs.replace(self._call, arguments=edited)  # The approval was the application's own.
        if self._refused and not has_acted and not intent.is_overtaken:
            raise self._wait(errors.InvalidInput(self._refused), approval)
        if isinstance(intent.decision, ToolDenied) and not has_acted and not is_open:
            return intent.decision
        if self._refused and not has_acted:
            raise ToolFailed(self._protection.withdraw(self._call))
        if _approves(intent) or (state and state.is_performed):
            return None
        # Nobody has approved it just now. So a call that no rule has seen must not get past another capability's check.
        if intent.is_overtaken and not (state and state.status in ("approved", "denied")):
            raise ToolFailed(self._protection.withdraw(self._call))
        if state is None:
            raise ToolFailed("Not performed: the run ended first.") if intent.was_closed else ApprovalRequired()
        return None

    def _edited(self, intent: Intent) -> dict[str, Any] | None:
        if not isinstance(intent.decision, ToolApproved) or intent.decision.override_args is None:
            return None
        try:
            return self._invocation.arguments_for(intent.decision.override_args)
        except ValidationError as error:
            problems = validation_problems(error)
            self._refused = f"The tool refuses these `override_args` ({problems}). Nothing was decided."
            return None

    def _invoke(self, arguments: dict[str, Any]) -> Any:
        approval = state.approval if (state := self._state()) else None
        is_granted = approval is not None and approval.status == "granted"
        return self._invocation.run(arguments, is_approved=self._is_approved or is_granted)

    def _state(self) -> EffectState | None:
        with suppress(errors.Erased):
            return self._protection.state_of(self._call)
        return None

    def _told(self, refusal: ToolRefusal) -> ToolDenied:
        if isinstance(refusal.__cause__, errors.Denied):
            return ToolDenied(str(refusal))
        own = refusal.__cause__ and refusal.__cause__.__cause__  # What the tool raised.
        if isinstance(own, ApprovalRequired | CallDeferred) and not (self._intent and self._intent.is_overtaken):
            raise own from None
        raise (ModelRetry if isinstance(own, ModelRetry) else ToolFailed)(str(refusal)) from refusal

    def _wait(self, error: errors.DeedlogError, approval: Approval | None = None) -> Wait:
        approval_id = error.approval_id if isinstance(error, errors.ApprovalRequired) else approval and approval.id
        about: dict[str, Any] = {"kind": "approval" if approval_id else "waiting", "message": str(error)}
        if isinstance(approval_id, str):
            asked = self._mem.approval(approval_id)
            about |= {"approval_id": asked.id, "key": asked.key, "arguments": asked.arguments}
        elif key := getattr(error, "key", None):
            about["key"] = key
        return Wait(about | ({"refused": self._refused} if self._refused else {}))


def _approves(intent: Intent) -> bool:
    return isinstance(intent.decision, ToolApproved)
