"""The interrupt with which protected calls stop a graph, and the resume values that answer it.

Both have the format of LangChain's HumanInTheLoopMiddleware. There, a decision does not say what it decides, and
LangGraph hands a resume value to whichever interrupt is pending. So a decision is held against the interrupt that the
checkpointer has stored, which is what the person was shown.
"""

import json
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, Literal, NoReturn
from uuid import UUID, uuid5

import msgspec
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from deedlog.adapters.inline_decisions import decide_inline
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.events import errors, values
from deedlog.events.effect_events import ApprovalDecided, ApprovalDenied
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import Approval

_SOURCE = "langgraph:resume"  # The name under which a decision is recorded if nobody is named.
_NO_TASK = str(UUID(int=0))  # A resume value that names no interrupt is stored as a write of this task.
_STEPS_BACK = 8
_TIME_TO_READ = timedelta(seconds=5)  # An answer that comes sooner may have been sent before its request was shown.
_EMPTY = {"action_requests": [], "deedlog": {"calls": [], "may_repeat": False}}
_CONFIRM = "This answer may have been meant for an earlier request, so nothing was decided. Answer again to confirm."


class _EditedAction(msgspec.Struct, forbid_unknown_fields=True):
    """The call that an approver wants in place of the model's."""

    name: str
    args: dict[str, Any]


class _Decision(msgspec.Struct, forbid_unknown_fields=True):
    """One decision in LangChain's format. Unknown fields are refused: ignoring one could approve the wrong thing."""

    type: Literal["approve", "edit", "reject"]
    edited_action: _EditedAction | None = None
    message: str | None = None
    approval_id: str | None = None
    by: str | None = None


class _Decisions(msgspec.Struct, forbid_unknown_fields=True):
    """A resume value in LangChain's format."""

    decisions: list[_Decision]


class _NamedDecision(msgspec.Struct, forbid_unknown_fields=True):
    """A resume value in deedlog's own format."""

    approval_id: str
    approved: bool
    by: str
    reason: str | None = None
    arguments: dict[str, Any] | None = None


class Wait(msgspec.Struct, frozen=True):
    """A call that cannot go on. `approval` is the request that it waits for, if that is the cause."""

    call_id: str
    tool: str
    error: errors.DeedlogError
    approval: Approval | None


class Remarks(msgspec.Struct):
    """What reading a resume value leaves for the next interrupt to say."""

    refused: str | None = None
    contested: set[str] = set()  # Approvals that were granted with other arguments than an edit has just asked for.
    was_unbound: bool = False  # The value named no interrupt, so LangGraph would hand it over again.
    values_read: dict[str, int] = {}  # By task: how many of its resume values were not for a tool's own question.


def interrupt_value(waits: Sequence[Wait], remarks: Remarks, *, may_repeat: bool) -> dict[str, Any]:
    """One interrupt for all the calls of a step. `may_repeat` says that the last resume value is still stored."""
    asking = {each.approval.id: (each.tool, each.approval) for each in waits if each.approval}
    value: dict[str, Any] = {
        "kind": "approval" if asking else "waiting",
        "message": " ".join(dict.fromkeys(str(each.error) for each in waits)),
        "action_requests": [_action_request(*each, remarks.refused) for each in asking.values()],
        "review_configs": [
            {"action_name": tool, "allowed_decisions": ["approve", *["edit"] * bool(approval.rule.editable), "reject"]}
            for tool, approval in asking.values()
        ],
        "deedlog": {"calls": [each.call_id for each in waits], "may_repeat": may_repeat},
    }
    if asking:
        first = next(iter(asking.values()))[1]
        value |= {"approval_id": first.id, "tool": first.tool, "key": first.key, "arguments": first.arguments}
    return value | ({"refused": remarks.refused} if remarks.refused else {})


def _action_request(tool: str, approval: Approval, refused: str | None) -> dict[str, Any]:
    lines = [refused, f"{tool} needs approval.", approval.cause, json.dumps(approval.arguments, ensure_ascii=False)]
    if approval.rule.approvers > 1:
        lines.append(f"{len(approval.approved_by)} of {approval.rule.approvers} approvals have been given.")
    description = "\n".join(filter(None, lines))
    return {"name": tool, "args": approval.arguments, "description": description, "approval_id": approval.id}


def is_ours(value: object) -> bool:
    """Whether deedlog made this interrupt. One that an earlier release stored has only the first request's fields."""
    return isinstance(value, dict) and ("deedlog" in value or value.keys() >= {"kind", "approval_id", "tool", "key"})


def raise_interrupt(value: dict[str, Any]) -> NoReturn:
    """Stop the task. Resume values that nobody has read are passed over, since they answer nothing that was asked."""
    while True:
        interrupt(value)


class StoredStop:
    """The interrupts and resume values that the checkpointer holds for a node's step."""

    def __init__(self, context: NodeContext) -> None:
        self._context, self._saved = context, context.read(context.step_config)
        self._task = context.execution.task_id if context.execution else ""
        writes = (self._saved and self._saved.pending_writes) or []
        self._resumes = {task: value for task, channel, value in writes if channel == RESUME}
        finished = {task for task, channel, _ in writes if not channel.startswith("__")}
        self._pending: dict[str, Interrupt] = {
            task: value[-1] if isinstance(value, Sequence) else value
            for task, channel, value in writes
            if channel == INTERRUPT and task not in finished
        }
        self._ours = {
            task: Interrupt(_EMPTY | each.value, each.id) for task, each in self._pending.items() if is_ours(each.value)
        }
        self.calls = {call for each in self._ours.values() for call in each.value["deedlog"]["calls"]}
        self.is_of_this_task = self._task in self._pending
        self._count_task = str(uuid5(UUID(int=0), self._task))  # No task has this id, so LangGraph ignores its writes.
        self._has_finished_tasks = bool(finished)

    def read_resume(self, remarks: Remarks) -> None:
        """Record the decisions that this run was resumed with.

        A bad value is asked for again, since an error would return on each of LangGraph's replays.
        """
        own = self._pending.get(self._task)
        if own and not is_ours(own.value):
            # The tool itself has asked something since, and must not take our answers for its own.
            if self._task not in remarks.values_read:
                remarks.values_read[self._task] = count = self._resumes.get(self._count_task) or 0
                for _ in range(count):
                    interrupt(None)
            return
        if not self._ours:
            return
        maps = [each for each in self._context.given.values() if isinstance(each, dict)]
        answers = [(shown, each[shown.id], True) for shown in self._ours.values() for each in maps if shown.id in each]
        given, is_new = _resume_values(own)
        remarks.values_read[self._task] = remarks.values_read.get(self._task, 0) + len(given)
        if given and is_new and not any(given[-1] is value for each in maps for value in each.values()):
            shown, remarks.was_unbound = self._ours.get(self._task) or next(iter(self._ours.values())), True
            if not (shown.value["deedlog"]["may_repeat"] and given[-1] == self._resumes.get(_NO_TASK)):
                answers.append((shown, given[-1], False))
        for shown, answer, is_bound in answers if self._context.worker_waits is None else ():
            try:
                self._decide(shown.value, answer, remarks, is_bound=is_bound)
            except msgspec.ValidationError as error:
                remarks.refused = (
                    f"The resume value is not a decision: {error!s:.200}. Nothing was decided. Send "
                    '{"decisions": [{"type": "approve"}]}, with an "approve", "edit" or "reject" for each request.'
                )
            except errors.DeedlogError as error:
                remarks.refused = str(error)

    def keep_values_read(self, remarks: Remarks) -> None:
        """Store how many resume values the task's next run has to pass over, before its tool reads any."""
        if (count := remarks.values_read.get(self._task)) and self._saved:
            self._context.ask_saver("put_writes", self._context.step_config, [(RESUME, count)], self._count_task)

    def remove_unbound_resume(self) -> bool:
        """Keep LangGraph from handing the last resume value over again on each later run. False if that failed."""
        context = self._context
        if context.wait_for_write(_holds_unbound_resume, context.step_config) is None:
            return False
        context.ask_saver("put_writes", context.step_config, [(RESUME, None)], _NO_TASK)
        return True

    def _decide(self, shown: dict[str, Any], answer: object, remarks: Remarks, *, is_bound: bool) -> None:
        requests = {each["approval_id"]: each for each in shown["action_requests"]}
        if not requests and not _is_decision(answer):
            return  # Nothing was asked, so any value means "try again".
        decisions = _parsed(answer, self._context)
        if not decisions or not all(each.approval_id for each in decisions):
            if len(decisions) != len(requests):
                raise errors.InvalidInput(
                    f"There are {len(decisions)} decisions for {len(requests)} requests. Nothing was decided."
                )
            if not is_bound and shown.get("refused") != _CONFIRM and self._may_be_stray(answer, decisions, requests):
                raise errors.InvalidInput(_CONFIRM)
            for decision, approval_id in zip(decisions, requests, strict=True):
                decision.approval_id = decision.approval_id or approval_id
        for decision in decisions:
            try:
                self._record(decision, requests.get(decision.approval_id), remarks)
            except errors.DeedlogError as error:
                remarks.refused = str(error)

    def _record(self, decision: _Decision, request: dict[str, Any] | None, remarks: Remarks) -> None:
        context, edit = self._context, decision.edited_action
        approval = context.mem.approval(decision.approval_id or "")
        if request is None and approval.conversation != context.thread:
            raise errors.InvalidInput(f"Approval {approval.id} does not belong to this thread. Nothing was decided.")
        if edit and approval.status == "granted" and not self._is_as_approved(edit.args, approval):
            remarks.contested.add(approval.id)
        elif approval.status == ("denied" if decision.type == "reject" else "granted"):
            return  # Another call of this step has read the same value.
        if (decision.type == "edit") != (edit is not None):
            raise errors.InvalidInput("An `edited_action` goes with the type 'edit' only. Nothing was decided.")
        if edit and edit.name not in (approval.tool, request and request["name"]):
            raise errors.InvalidInput(f"An edit cannot change the tool of {approval.id}. Nothing was decided.")
        is_stale = request and values.canonical(request["args"]) != values.canonical(approval.arguments)
        if is_stale and decision.type == "approve":
            raise errors.InvalidInput(f"{approval.id} has been edited since it was shown. Nothing was decided.")
        seen_edits = approval.edits if request and decision.type == "approve" else None
        decide_inline(
            context.mem,
            approval,
            is_approved=decision.type != "reject",
            approver=context.approver(),
            source=_SOURCE,
            claimed_name=decision.by,
            reason=decision.message,
            arguments=edit.args if edit else seen_edits or None,
        )

    def _is_as_approved(self, arguments: dict[str, Any], approval: Approval) -> bool:
        return bool(runtime_of(self._context.mem).masked(arguments).items() <= approval.arguments.items())

    def _may_be_stray(self, answer: object, decisions: list[_Decision], shown: Collection[str]) -> bool:
        """Whether there is a sign that an answer which names no request was meant for an earlier one.

        It may be late, if the last request was closed without an answer through the graph. It may have been sent
        twice, if it repeats an answer of this turn before anyone can have read the new request.
        """
        context, reader = self._context, runtime_of(self._context.mem).reader
        approvals = list(context.mem.approvals(None, conversation=context.thread))
        last = max((each for each in approvals if each.id not in shown), key=lambda each: each.seq, default=None)
        decided = next(iter(context.mem.events(after=last.decided_seq - 1))) if last and last.decided_seq else None
        if last and not (decided and isinstance(decided.body, ApprovalDecided) and decided.body.is_inline):
            return True
        asked_at = max((each.requested_at for each in approvals if each.id in shown), default=reader.now())
        # A request is shown only when its whole step has ended, and nothing says how long the other tasks took.
        if reader.now() - asked_at >= _TIME_TO_READ and not self._has_finished_tasks:
            return False
        if decided and not context.has_user_written_since(decided.seq):
            return any((each.type == "reject") == isinstance(decided.body, ApprovalDenied) for each in decisions)
        return self._has_answered_another(answer)

    def _has_answered_another(self, answer: object) -> bool:
        """Whether the last steps of this turn have had the same answer, as to the question of another middleware."""
        saved = self._saved
        for _ in range(_STEPS_BACK):
            saved = self._context.read(saved.parent_config if saved else None)
            if saved is None or saved.metadata.get("source") == "input":
                break
            resumes = (value for _, channel, value in saved.pending_writes or () if channel == RESUME)
            if any(answer in (each if isinstance(each, list) else [each]) for each in resumes):
                return True
        return False


def _parsed(answer: object, context: NodeContext) -> list[_Decision]:
    if isinstance(answer, dict) and "decisions" in answer:
        return msgspec.convert(answer, _Decisions).decisions
    named = msgspec.convert(answer, _NamedDecision)
    decision = _Decision("approve" if named.approved else "reject", None, named.reason, named.approval_id, named.by)
    if named.arguments is not None:
        if not named.approved:
            raise errors.InvalidInput("A denial takes no arguments. Nothing was decided.")
        tool = context.mem.approval(named.approval_id).tool or ""
        decision.type, decision.edited_action = "edit", _EditedAction(tool, named.arguments)
    return [decision]


def _resume_values(pending: Interrupt | None) -> tuple[list[Any], bool]:
    """Read the task's resume values, which LangGraph replays from the first, and say whether the last one is new."""
    given = []
    try:
        while True:
            given.append(interrupt(None))
    except GraphInterrupt as stop:
        # An interrupt's id changes with each value that its task is given.
        return given, not (pending and stop.args[0][0].id == pending.id)


def _holds_unbound_resume(saved: CheckpointTuple) -> bool:
    writes = saved.pending_writes or ()
    return any(task == _NO_TASK and channel == RESUME and value is not None for task, channel, value in writes)


def _is_decision(value: object) -> bool:
    return isinstance(value, dict) and ("decisions" in value or "approval_id" in value)
