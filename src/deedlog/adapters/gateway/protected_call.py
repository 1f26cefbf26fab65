"""One call of a protected tool: its way through the common core, and what each ending means for the host."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from deedlog.adapters.call_turns import Turn
from deedlog.adapters.gateway import approval_form, choice_forms, tool_results
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_request import OWN_STATE, QUESTION, HostRequest, asking_for
from deedlog.adapters.gateway.jsonrpc import NOT_SENT, Json, OwnRequests, at
from deedlog.adapters.gateway.protected_tool import ProtectedTool
from deedlog.adapters.gateway.server_call import ServerCall, ToolFailed
from deedlog.adapters.gateway.server_tools import ServerTool
from deedlog.adapters.gateway.tool_catalog import ToolCatalog
from deedlog.adapters.inline_decisions import needs_named_approver
from deedlog.adapters.protection import ToolCall
from deedlog.adapters.tool_caller import ToolAnswer, ToolRefusal
from deedlog.events import errors, values
from deedlog.events.clock import later
from deedlog.projections.effect_state import Approval, EffectState

_ELSEWHERE = (
    "Not performed here: this call has been performed through a server with another name or command, which keeps its "
    "records in the same place. Tell the user. If that is another system, each gateway needs a --tenant of its own. If "
    "it is the same one, give the gateway that server's --name. What that server answered:"
)
_logger = logging.getLogger("deedlog.gateway")


class NewestAnswer(NamedTuple):
    """The protected call that a session has last been given a final answer to."""

    call: str
    is_replayed: bool


class ProtectedCall:
    """Makes one call. Afterwards, `answered_turn` is set if the same call in that turn can only get the same answer.

    `deferred` is the work to do once the host has the answer.
    """

    def __init__(
        self,
        gateway: Gateway,
        server: OwnRequests,
        catalog: ToolCatalog,
        request: HostRequest,
        conversation: str,
        user: str | None,
        id: str,
    ) -> None:
        self._gateway, self._server, self._catalog, self._request = gateway, server, catalog, request
        self._conversation, self._user, self._id = conversation, user, id
        self._arguments = at(request.params, "arguments")
        self._answer_problem: str | None = None
        self._can_ask = gateway.rules.asks_in_host and request.can_show_form
        self._has_asked_outcome = self._has_asked_repeat = False
        self.answered_turn: Turn | None = None
        self.is_replayed = False
        self.deferred: list[Callable[[], None]] = []

    def make(self, described: ServerTool, newest: NewestAnswer | None) -> Json:
        """The `result` or `error` for the host. Raises a DeedlogError only if this call has certainly done nothing."""
        self._bind(described)
        state = self._state() if self._tool.may_ask else None
        if approval := _open_approval(state):
            self._read_tool_again()
            if self._request.params.get("requestState") == self._state_for(approval):
                self._decide(approval, at(self._request.params, "inputResponses", QUESTION))
        if problem := self._tool.problem_with(self._arguments):
            return {"result": self._unusable(problem)}
        may_ask = self._can_ask and "inputResponses" not in self._request.params
        # A session's first call, and one that directly follows its own result, are what retries look like.
        if may_ask and self._turn and newest not in (None, NewestAnswer(self._turn.call, is_replayed=False)):
            self._offer_repeat(self._turn)
        return self._attempt(may_ask=may_ask)

    def _offer_repeat(self, turn: Turn) -> None:
        """Only the person knows whether a call that has just been performed is wanted once more."""
        state = self._state() if turn.ends_at and self._tool.rule.key is None else None
        if state and state.is_performed:
            self._has_asked_repeat = True
            answer = self._request.show_form(choice_forms.repeat_form(state, self._gateway.name))
            if choice_forms.choice_in(answer) == choice_forms.AGAIN:
                self._gateway.turns.end(turn, self._user)
                self._bind(self._tool.described)

    def _bind(self, described: ServerTool) -> None:
        self._tool: ProtectedTool = self._gateway.protected(described)
        values.check(self._arguments, "arguments")
        self._turn: Turn | None = None
        if (named := at(self._request.params, "_meta").get("deedlog/turn")) is None:
            same = self._gateway.digest([self._conversation, described.name, self._tool.defaults | self._arguments])
            self._turn = self._gateway.turns.current(same, self._tool.options.same_call_within)
        self._call = ToolCall(
            tool=described.name,
            arguments=self._arguments,
            turn=f"{self._turn.number}" if self._turn else f"named {named}",
            conversation=self._conversation,
            user=self._user,
            id=self._id,
            tool_digest=self._tool.digest,
            # A turn lasts for as long as its call is open, so nothing else has to be recorded to find that again.
            occurrence=self._gateway.digest([self._turn.call, self._turn.number])[:24] if self._turn else None,
            origin=self._gateway.mark.origin_of(self._id),
        )

    def _read_tool_again(self) -> None:
        """An approval is about to be used, and a server need not say that its tool has changed since."""
        if (now := self._catalog.find(self._call.tool, self._request.envelope, is_fresh=True)) is None:
            raise errors.InvalidInput(f"The server no longer has the tool {self._call.tool}.")
        if now != self._tool.described:
            self._bind(now)

    def _attempt(self, *, may_ask: bool) -> Json:
        server_call = ServerCall(self._server, self._request, self._tool)
        try:
            answer = self._tool.protection.call(self._call, server_call.invoke, self.deferred.append)
            return {"result": self._performed(answer, server_call)}
        except errors.ApprovalRequired as waiting:
            approval = self._gateway.mem.approval(waiting.approval_id)
        except ToolRefusal as refusal:
            return self._refused(refusal, server_call)
        except errors.OutcomeUnknown as error:
            return self._after_doubt(error, server_call, may_ask=may_ask)
        except Exception as error:
            if server_call.answer is None and isinstance(error, errors.DeedlogError):
                raise
            _logger.error("A call of %s failed: %s", self._call.tool, values.describe(error))
            return {"result": tool_results.unknown(None, values.describe(error))}
        return self._ask(approval, may_ask=may_ask)

    def _ask(self, approval: Approval, *, may_ask: bool) -> Json:
        # The host does not prove who has answered, so it is not asked where that matters.
        if not may_ask or needs_named_approver(approval):
            _logger.info("%s waits for approval %s.", self._call.tool, approval.id)
            return {"result": tool_results.awaiting_approval(approval, self._answer_problem)}
        form = approval_form.form_for(approval, self._gateway.name)
        if self._request.envelope:
            # Nothing waits here for the answer, which then counts after a restart too.
            return {"result": asking_for(form) | {"requestState": self._state_for(approval)}}
        if answer := self._request.ask("elicitation/create", form):
            self._read_tool_again()
            if self._state_for(now := self._gateway.mem.approval(approval.id)) == self._state_for(approval):
                self._decide(now, answer)
        return self._attempt(may_ask=False)

    def _state_for(self, approval: Approval) -> str:
        """Ties an answer to the request as it was shown. It is keyed by the store, so it holds through a restart."""
        return OWN_STATE + self._gateway.digest(["asked", approval.id, approval.arguments, self._user])

    def _decide(self, approval: Approval, answer: Json) -> None:
        try:
            approval_form.record_answer(self._gateway.mem, approval, answer, self._user)
        except errors.AlreadyDecided as error:
            if self._gateway.mem.approval(approval.id).status == "granted":
                # The person wanted something else than was approved meanwhile, so this call must not perform that.
                raise errors.InvalidInput(str(error)) from error
        except (errors.InvalidInput, errors.ApproverRefused) as error:
            self._answer_problem = str(error)

    def _performed(self, answer: ToolAnswer, server_call: ServerCall) -> Json:
        self.answered_turn, self.is_replayed = self._turn, answer.outcome.is_replayed
        schema = self._tool.described.output_schema
        if not self.is_replayed:
            return tool_results.performed(answer, at(server_call.answer, "result"), schema, None)
        replayed = tool_results.performed(answer, {}, schema, self._repeat_note())
        if (state := self._state()) and self._gateway.mark.has_another_performed(state):
            return tool_results.refused(f"{_ELSEWHERE}\n{tool_results.text_of({'result': replayed})}")
        return replayed

    def _repeat_note(self) -> str | None:
        if self._turn is None or self._tool.rule.key is not None or self._has_asked_outcome:
            return None
        if self._has_asked_repeat:
            return "The user was asked, and has not chosen to have it done again."
        if self._can_ask:
            return "Only if the user wants it done once more, make the same call again. They are then asked to confirm."
        until = self._turn.ends_at or later(self._gateway.turns.now(), self._tool.options.same_call_within)
        when = later(until, timedelta(seconds=1))
        return f"If the user wants it done once more, the same call does that from {when:%Y-%m-%d %H:%M:%S} UTC."

    def _refused(self, refusal: ToolRefusal, server_call: ServerCall) -> Json:
        if server_call.was_turned_away and server_call.answer and server_call.answer["error"]["code"] != NOT_SENT:
            return server_call.answer  # It tells the host what to do first.
        cause = refusal.__cause__
        is_final = isinstance(cause, errors.Denied | errors.RunFinished | errors.Erased | errors.EffectReversed)
        if is_final or (isinstance(cause, errors.KeyConflict) and (state := self._state()) and state.is_performed):
            self.answered_turn = self._turn
        return {"result": tool_results.refused(str(refusal))}

    def _after_doubt(self, error: errors.OutcomeUnknown, server_call: ServerCall, *, may_ask: bool) -> Json:
        """Go on if the person says how the call in doubt ended. It is this call, or an earlier one of its tool."""
        key, was_made = str(error.key), server_call.answer is not None
        cause = str(error.__cause__) if was_made and isinstance(error.__cause__, ToolFailed) else None
        if isinstance(error, errors.EffectInProgress) and not was_made:
            return {"result": tool_results.in_progress(key)}
        choice = None
        if server_call.has_server_answered or not was_made:
            with suppress(errors.DeedlogError):
                choice = self._settle_in_host(key, goes_on=not was_made)
        if choice and not was_made:
            return self._attempt(may_ask=may_ask)
        if choice == choice_forms.NOT_PERFORMED:
            return {"result": tool_results.refused(f"Not performed, as the user has confirmed. The error: {cause}")}
        if choice == choice_forms.PERFORMED:
            with suppress(errors.DeedlogError):
                return self._attempt(may_ask=False)
        is_own = was_made or ((state := self._state()) is not None and state.key == key)
        stopped = tool_results.unknown(key, cause) if is_own else tool_results.behind_unknown(key)
        return {"result": self._with_advice(stopped, key)}

    def _with_advice(self, result: Json, key: str) -> Json:
        """The person may see nothing but what the model passes on."""
        advice = self._gateway.how_to_settle(key)
        _logger.warning("The outcome of %s is not known. %s", key, advice.replace("\n", " "))
        words = f"Pass this on to the user, and never run it yourself. {advice}"
        return result | {"content": [*result["content"], {"type": "text", "text": words}]}

    def _settle_in_host(self, key: str, *, goes_on: bool) -> object:
        """The person's choice, if they were asked and it has been recorded."""
        if not self._can_ask or self._has_asked_outcome or self._request.cancelled.done():
            return None
        state = self._gateway.mem.effect(key)
        if not state or not state.doubts or state.status == "held" or state.user != self._user:
            return None
        # Saying that it did not happen lets it be paid again, so that takes whoever the approval took.
        if state.approval and needs_named_approver(state.approval):
            return None
        self._has_asked_outcome = True
        form = choice_forms.outcome_form(state, self._gateway.name, goes_on=goes_on)
        choice = choice_forms.choice_in(self._request.show_form(form))
        if choice not in (choice_forms.PERFORMED, choice_forms.NOT_PERFORMED):
            return None
        self._gateway.mem.settle(
            key,
            performed=choice == choice_forms.PERFORMED,
            by=self._user or approval_form.SOURCE,
            reason=approval_form.REASON,
            attempt=state.attempts[-1].number,
        )
        return choice

    def _unusable(self, problem: str) -> Json:
        if (state := self._state()) and state.is_in_doubt:
            return self._with_advice(tool_results.unknown(state.key, None), state.key)
        return tool_results.refused(f"This call was not made, because the arguments cannot be used. {problem}")

    def _state(self) -> EffectState | None:
        return self._tool.protection.state_of(self._call)


def _open_approval(state: EffectState | None) -> Approval | None:
    is_unused = state is not None and not state.is_performed and not state.doubts
    return state.approval if state and is_unused and state.approval and state.approval.is_open else None
