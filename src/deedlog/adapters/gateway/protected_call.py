"""One call of a protected tool: its way through the common core, and what each ending means for the host."""

import logging
from datetime import timedelta

from deedlog.adapters.gateway import approval_form, tool_results
from deedlog.adapters.gateway.call_turns import Turn
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_request import OWN_STATE, HostRequest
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

_QUESTION = "deedlog-approval"
_logger = logging.getLogger("deedlog.gateway")


class ProtectedCall:
    """Makes one call. Afterwards, `answered_turn` is set if the same call in that turn can only get the same answer."""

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
        self.answered_turn: Turn | None = None

    def make(self, described: ServerTool) -> Json:
        """The `result` or `error` for the host. Raises a DeedlogError only if this call has certainly done nothing."""
        self._bind(described)
        state = self._state() if self._tool.may_ask else None
        if approval := _open_approval(state):
            self._read_tool_again()
            if self._request.params.get("requestState") == self._state_for(approval):
                self._decide(approval, at(self._request.params, "inputResponses", _QUESTION))
        if problem := self._tool.problem_with(self._arguments):
            return {"result": self._unusable(problem)}
        return self._attempt(may_ask=self._gateway.rules.asks_in_host and "inputResponses" not in self._request.params)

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
            return {"result": self._performed(self._tool.protection.call(self._call, server_call.invoke), server_call)}
        except errors.ApprovalRequired as waiting:
            approval = self._gateway.mem.approval(waiting.approval_id)
        except ToolRefusal as refusal:
            return self._refused(refusal, server_call)
        except errors.OutcomeUnknown as error:
            return {"result": self._in_doubt(error, server_call)}
        except Exception as error:
            if server_call.answer is None and isinstance(error, errors.DeedlogError):
                raise
            _logger.error("A call of %s failed: %s", self._call.tool, values.describe(error))
            return {"result": tool_results.unknown(None, values.describe(error))}
        return self._ask(approval, may_ask=may_ask)

    def _ask(self, approval: Approval, *, may_ask: bool) -> Json:
        # The host does not prove who has answered, so it is not asked where that matters.
        if not may_ask or not self._request.can_show_form or needs_named_approver(approval):
            _logger.info("%s waits for approval %s.", self._call.tool, approval.id)
            return {"result": tool_results.awaiting_approval(approval, self._answer_problem)}
        form = approval_form.form_for(approval, self._gateway.name)
        if self._request.envelope:
            asked = {_QUESTION: {"method": "elicitation/create", "params": form}}
            state = self._state_for(approval)
            return {"result": {"resultType": "input_required", "inputRequests": asked, "requestState": state}}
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
        self.answered_turn, is_replayed, repeat_note = self._turn, answer.outcome.is_replayed, None
        if is_replayed and self._turn and self._tool.rule.key is None:
            window = self._tool.options.same_call_within
            until = self._turn.ends_at or later(self._gateway.turns.now(), window)
            when = later(until, timedelta(seconds=1))
            repeat_note = (
                f"If the user wants it done once more, the same call does that from {when:%Y-%m-%d %H:%M:%S} UTC."
            )
        fresh = {} if is_replayed else at(server_call.answer, "result")
        return tool_results.performed(answer, fresh, self._tool.described.output_schema, repeat_note)

    def _refused(self, refusal: ToolRefusal, server_call: ServerCall) -> Json:
        if server_call.was_turned_away and server_call.answer and server_call.answer["error"]["code"] != NOT_SENT:
            return server_call.answer  # It tells the host what to do first.
        cause = refusal.__cause__
        is_final = isinstance(cause, errors.Denied | errors.RunFinished | errors.Erased | errors.EffectReversed)
        if is_final or (isinstance(cause, errors.KeyConflict) and (state := self._state()) and state.is_performed):
            self.answered_turn = self._turn
        return {"result": tool_results.refused(str(refusal))}

    def _in_doubt(self, error: errors.OutcomeUnknown, server_call: ServerCall) -> Json:
        key = str(error.key)
        _logger.warning("The outcome of %s is not known.", key)
        if server_call.answer is not None:
            return tool_results.unknown(key, str(error.__cause__) if isinstance(error.__cause__, ToolFailed) else None)
        if isinstance(error, errors.EffectInProgress):
            return tool_results.in_progress(key)
        is_own = (state := self._state()) is not None and state.key == key
        return tool_results.unknown(key, None) if is_own else tool_results.behind_unknown(key)

    def _unusable(self, problem: str) -> Json:
        if (state := self._state()) and state.is_in_doubt:
            return tool_results.unknown(state.key, None)
        return tool_results.refused(f"This call was not made, because the arguments cannot be used. {problem}")

    def _state(self) -> EffectState | None:
        return self._tool.protection.state_of(self._call)


def _open_approval(state: EffectState | None) -> Approval | None:
    is_unused = state is not None and not state.is_performed and not state.doubts
    return state.approval if state and is_unused and state.approval and state.approval.is_open else None
