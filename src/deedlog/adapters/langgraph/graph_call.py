"""One protected call inside a graph: reading the resume value, making the call, and stopping the graph if it waits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import NoReturn

from langgraph.errors import GraphInterrupt

from deedlog.adapters.langgraph import interrupts
from deedlog.adapters.langgraph.interrupts import Remarks, StoredStop, Wait
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.adapters.langgraph.step_calls import step_of
from deedlog.adapters.langgraph.thread_messages import LastCalls, Messages
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.tool_caller import WAITS, ToolAnswer, ToolRefusal
from deedlog.decisions import refusals
from deedlog.effects.tool_rule import Invoke
from deedlog.events import errors
from deedlog.events.message_input import NewNote
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import Approval

_CLAIM = timedelta(seconds=60)  # How long the one who resumes a call keeps the other kind of resumer away.


def call_of(context: NodeContext, last: LastCalls, tool: str, arguments: object, call_id: str | None) -> ToolCall:
    """A call from the model's newest message, in the terms of `Protection`."""
    turn = context.turn(last.until_calls)
    return ToolCall(
        tool=tool, arguments=arguments, turn=turn, conversation=context.thread, user=context.user(), id=call_id
    )


@contextmanager
def waiting_for_store(context: NodeContext, tool: str, call_id: str | None) -> Iterator[None]:
    """Stop the graph if the store fails around a call. An error could reach the model as if nothing had been done."""
    try:
        yield
    except errors.StoreError as error:
        if context.execution is None:
            raise
        if context.worker_waits is not None:
            context.worker_waits.append(error)
        value = interrupts.interrupt_value([Wait(call_id or "", tool, error, None)], Remarks(), may_repeat=True)
        interrupts.raise_interrupt(value)


class GraphCall:
    """One run of one call. LangGraph runs a node again from the top on each resume, and then there is a new one.

    `is_protected` says which of the node's tools make their calls this way too.
    """

    def __init__(
        self,
        protection: Protection,
        context: NodeContext,
        history: Messages,
        call: tuple[str, object, str | None],
        is_protected: Callable[[str], bool],
    ) -> None:
        self._protection, self._context, self._last = protection, context, LastCalls(history)
        self.call = call_of(context, self._last, *call)
        self._id = self.call.id or ""
        self._siblings = [each["id"] or "" for each in self._last.open if is_protected(each["name"])]
        self._step = step_of(context, self._siblings)

    def answer(self, invoke: Invoke | None) -> ToolAnswer:
        """Raises ToolRefusal with what the model is to be told, or stops the graph."""
        stored, step, execution = StoredStop(self._context), self._step, self._context.execution
        with step.running(self._id, self.call.tool):
            try:
                with step.reading_resume:
                    stored.read_resume(step.remarks)
                self._wait_if_contested()
                return self._claimed_answer(invoke) if self._id in stored.calls else self._answer(invoke)
            except WAITS as error:
                if execution is None:
                    raise
                wait = Wait(self._id, self.call.tool, error, self._approval_in(error))
                is_shared = step.add(wait, execution.task_id, must_report=stored.is_of_this_task)
        if self._context.worker_waits is not None:
            self._context.worker_waits.append(wait.error)
        waits = step.gathered(execution.task_id, stored.calls or self._siblings) if is_shared else [wait]
        return self._stop(waits, stored)

    def pass_over(self) -> None:
        """Tell the step's other calls that this one has been answered without being made."""
        with self._step.running(self._id, self.call.tool):
            pass

    def stop_for(self, question: GraphInterrupt) -> NoReturn:
        """Stop the graph with the tool's own question, which no earlier resume value must answer."""
        stored = StoredStop(self._context)
        with self._step.reading_resume:
            stored.keep_values_read(self._step.remarks)
        self._remove_unbound_resume(stored)
        raise question from None

    def _wait_if_contested(self) -> None:
        """An edit has come too late. Whoever sent it must not set off the call as it was before."""
        contested = self._step.remarks.contested
        state = self._protection.state_of(self.call) if contested else None
        if state and state.status == "approved" and state.approval and state.approval.id in contested:
            raise refusals.approval_required(state.approval)

    def _answer(self, invoke: Invoke | None) -> ToolAnswer:
        if self._last.is_overtaken and any(each["id"] == self.call.id for each in self._last.open):
            told = self._protection.conclude(self.call, invoke)
            if not getattr(self._protection.state_of(self.call), "is_performed", False):
                raise ToolRefusal(told)
        return self._protection.call(self.call, invoke)

    def _claimed_answer(self, invoke: Invoke | None) -> ToolAnswer:
        try:
            answer = self._answer(invoke)
        except ToolRefusal:
            self._claim()
            raise
        self._claim()
        return answer

    def _claim(self) -> None:
        """Let either the application or a worker go on from a call that had stopped, so the user gets one reply."""
        context, runtime = self._context, runtime_of(self._context.mem)
        if context.thread is None or context.execution is None:
            return
        who = "the application" if context.worker_waits is None else "a worker"
        key = runtime.reader.log.identity.value_digest(["continued", context.execution.checkpoint_id, self._id])
        try:
            with suppress(errors.Erased):
                runtime.conversation(context.thread, self.call.user).add([NewNote({"continued_by": who})], key, None)
        except errors.KeyConflict as other:
            claimed = next(iter(context.mem.events(after=other.seq - 1))).time
            if (left := claimed + _CLAIM - runtime.reader.now()) > timedelta(0):
                raise errors.LeaseHeld(
                    f"This thread is being continued elsewhere, so {who} has stopped here.", retry_after=left
                ) from other

    def _approval_in(self, error: errors.DeedlogError) -> Approval | None:
        return self._context.mem.approval(error.approval_id) if isinstance(error, errors.ApprovalRequired) else None

    def _stop(self, waits: list[Wait], stored: StoredStop) -> NoReturn:
        if not waits:
            raise GraphInterrupt(())
        order = {call: at for at, call in enumerate(self._siblings)}
        waits.sort(key=lambda each: order.get(each.call_id, 0))
        self._remove_unbound_resume(stored)
        remarks = self._step.remarks
        interrupts.raise_interrupt(interrupts.interrupt_value(waits, remarks, may_repeat=remarks.was_unbound))

    def _remove_unbound_resume(self, stored: StoredStop) -> None:
        with self._step.reading_resume:
            if self._step.remarks.was_unbound and stored.remove_unbound_resume():
                self._step.remarks.was_unbound = False
