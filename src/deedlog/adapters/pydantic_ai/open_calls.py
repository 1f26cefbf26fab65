"""The calls that a given history has left open, and how a new run takes them up.

Pydantic AI runs an open call again only if it is approved. So each protected one is approved in form, which takes it as
far as the rule. What the application really said is kept as the call's `Intent`, and the rule acts on that.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from pydantic_ai import DeferredToolResults, ToolApproved, ToolDenied, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart

from deedlog.adapters.pydantic_ai.history_turns import last_response, mark_of, prompts_in, results_in

# Pydantic AI closes a call with one of these when a run ends without its result. The call may still be waiting.
_PLACEHOLDERS = ("skipped", "interrupted")
_UNFINISHED = "This call was not finished, because the user wrote again first."


@dataclass(frozen=True)
class Intent:
    """What a run is to do with an open call.

    `answered_by` is the name that came with the `decision`. `is_overtaken` says that the user has written since, and
    `was_closed` that the history had a placeholder for the call's result.
    """

    decision: ToolApproved | ToolDenied | None = None
    answered_by: str | None = None
    is_overtaken: bool = False
    was_closed: bool = False


class OpenCalls:
    """The `history` and `results` to run with, and the `intents` by call id. `approvals` are those that it marks."""

    def __init__(
        self,
        given: Sequence[ModelMessage],
        ruled: Container[str],
        has_prompt: bool,
        results: DeferredToolResults | None,
    ) -> None:
        self.history, self.results = _without_stale_placeholders(given), results
        self.intents: dict[str, Intent] = {}
        self.approvals: dict[str, str] = {}
        self.at = last_response(self.history)
        if self.at >= 0 and isinstance(response := self.history[self.at], ModelResponse) and response.tool_calls:
            self._take_up(response, ruled, has_prompt)

    def _take_up(self, response: ModelResponse, ruled: Container[str], has_prompt: bool) -> None:
        mark, later = mark_of(response), self.history[self.at + 1 :]
        if response.state not in ("complete", "incomplete") and mark is None:
            return  # It was cut off, and none of its calls was made.
        self.approvals = mark.approvals if mark else {}
        protected = {each.tool_call_id for each in response.tool_calls if each.tool_name in ruled}
        closed = {part.tool_call_id for each in later for part in results_in(each) if part.outcome in _PLACEHOLDERS}
        closed &= protected | self.approvals.keys()
        later = [_without(each, closed) for each in later]
        answered = {getattr(part, "tool_call_id", None) for each in later for part in each.parts}
        open_ids = [each.tool_call_id for each in response.tool_calls if each.tool_call_id not in answered]
        is_overtaken = has_prompt or any(map(prompts_in, later))
        was_cut_off = any(each.state == "interrupted" for each in later)
        if not any(each in protected or each in self.approvals for each in open_ids):
            return
        if self.results is None and not (is_overtaken or closed or was_cut_off):
            return  # Pydantic AI makes these calls again by itself, with no approval.
        self.history[self.at + 1 :] = [each for each in later if each.parts]
        given = self.results or DeferredToolResults()
        self.results = replace(given, approvals=dict(given.approvals), calls=dict(given.calls))
        decisions = given.to_tool_call_results()  # It refuses an answer that is no decision.
        for each in open_ids:
            decision = decisions.get(each)
            if not isinstance(decision, ToolApproved | ToolDenied | None):
                self.intents[each] = Intent(is_overtaken=True)  # The application has a result of its own for it.
                continue
            intent = Intent(decision, given.answered_by.get(each), is_overtaken, was_cut_off or each in closed)
            if each in protected:
                self.intents[each], self.results.approvals[each] = intent, True
                continue
            if each in self.approvals:  # Its tool runs another agent, whose protected call waits.
                self.intents[each] = intent
            if decision is None and is_overtaken:
                self.results.calls[each] = ToolFailed(_UNFINISHED)
            elif decision is None and each in self.approvals:
                self.results.approvals[each] = True
            elif decision is None and was_cut_off:
                self.results.calls[each] = ToolFailed("This call was interrupted.")


def _without(message: ModelMessage, call_ids: Container[str]) -> ModelMessage:
    """The message without its placeholders for those calls."""
    if not isinstance(message, ModelRequest):
        return message
    kept = [
        part
        for part in message.parts
        if not (isinstance(part, ToolReturnPart) and part.outcome in _PLACEHOLDERS and part.tool_call_id in call_ids)
    ]
    return message if len(kept) == len(message.parts) else replace(message, parts=kept)


def _without_stale_placeholders(history: Sequence[ModelMessage]) -> list[ModelMessage]:
    """A history that only grows keeps a placeholder beside the result that came later. A model takes only one."""
    kept, answered = [], set[str]()
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            answered = set()
        elif results := results_in(message):
            answered |= {part.tool_call_id for part in results if part.outcome not in _PLACEHOLDERS}
            if not (message := _without(message, answered)).parts:
                continue
        kept.append(message)
    return kept[::-1]
