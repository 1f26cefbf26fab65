"""Recording a run's messages in its conversation, each once.

A run writes when it ends, and before each protected call. Each write is held against what the conversation has of the
same turn. What an earlier try at that turn left there, before a crash for example, is kept as far as this try agrees
with it, and the rest is rewound.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from pydantic_ai.messages import ModelMessage, ModelResponse

from deedlog.adapters.pydantic_ai import message_codec, stored_messages
from deedlog.adapters.pydantic_ai.history_turns import last_response
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.framework_events import HistorySaved
from deedlog.events.message_input import NewNote
from deedlog.events.messages import Message
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Transaction

_SAME_BY = ("part_kind", "tool_call_id", "content", "args")


class _Recorded(Struct, frozen=True):
    """A message near the end of the conversation. `is_retry` says that it may be rewound: it is of the same turn."""

    event: Event
    parts: list[Any]
    is_retry: bool


def is_unanswered(lineage: Lineage) -> bool:
    """Whether the conversation has one turn at most that was recorded as it ran, and no answer to it."""
    noted = [each for each in map(stored_messages.about, lineage.newest_first(8)) if each and "turn" in each]
    return len({each["turn"] for each in noted}) == 1 and not any(each.get("is_answer") for each in noted)


def newest_turn(lineage: Lineage) -> str | None:
    """The turn that was last recorded as it ran."""
    return next(
        (each["turn"] for each in map(stored_messages.about, lineage.newest_first(4)) if each and "turn" in each), None
    )


def record_usage(conversation: ConversationWriter, history: Sequence[ModelMessage], run_id: str | None) -> None:
    """Note the tokens of a run inside another's tool. Its messages are no part of the conversation."""
    own = (message_codec.for_record(e) for e in history if isinstance(e, ModelResponse) and e.run_id == run_id)
    if notes := [NewNote({name: each.get(name) for name in ("model_name", "usage", "run_id")}) for each in own]:
        conversation.add(notes, None, None)


class RunRecorder:
    """Writes the messages of the run `run_id`, which is in the turn `turn`. One write may be under way at a time."""

    def __init__(self, conversation: ConversationWriter, run_id: str | None, turn: str) -> None:
        self._conversation, self._run_id, self._turn = conversation, run_id, turn
        self._start = self._written = 0  # Among the run's own messages: the first to compare, and the first new one.

    def record(self, history: Sequence[ModelMessage], *, is_answered: bool, is_midway: bool) -> None:
        """Bring the conversation up to date. Midway, calls wait for their results, since a retry would make others."""
        earlier = (at for at, e in enumerate(history) if isinstance(e, ModelResponse) and e.run_id != self._run_id)
        given = 1 + max(earlier, default=-1)
        own = [
            each for each in history[given : max(last_response(history), given) if is_midway else None] if each.parts
        ]
        if len(own) > self._written or (is_midway and not self._written):
            self._start = self._conversation.writer().transact(
                lambda transaction: self._write(transaction, history[:given], own, is_answered)
            )
            self._written = len(own)

    def _write(
        self, transaction: Transaction, given: Sequence[ModelMessage], own: list[ModelMessage], is_answered: bool
    ) -> int:
        lineage = Lineage(self._conversation.lineage.reader, self._conversation.lineage.name)
        is_new = not transaction.version(lineage.stream)
        names, start = self._conversation.fields(), self._start
        tail = [] if is_new else self._tail(lineage, given[-1] if given else None)
        if lineage.skipped:  # The run may still hold what has been erased, and must not write that back.
            start, tail = self._written, []
            own = [each for at, each in enumerate(own) if at < start or each.run_id in (None, self._run_id)]
        elif not any(each.is_retry for each in tail):
            start = self._written  # Another turn has been recorded since the last write.
        new, stale = _compared(tail, [message_codec.for_record(each) for each in own[start:]])
        bodies, key = stored_messages.rewind(lineage, names, stale)
        bodies += (self._copy_of(each) for each in given if is_new)
        for at, message in enumerate(new, 1):
            noted = {"turn": self._turn} | ({"is_answer": True} if is_answered and at == len(new) else {})
            bodies.append(stored_messages.added(names, message, noted))
        if bodies:
            transaction.append(bodies, key=key)
        return start

    def _copy_of(self, given: ModelMessage) -> Body:
        """A message of the history that the conversation begins with. Its tokens count where it was first stored."""
        reader = self._conversation.lineage.reader
        body = stored_messages.added(self._conversation.fields(), message_codec.for_record(given), {})
        source = given.conversation_id if isinstance(given, ModelResponse) else None
        if source and next(reader.stream_newest_first(reader.stream_id("conversation", source), 1), None):
            return replace(body, metadata=(body.metadata or {}) | {"usage": None})
        return body

    def _tail(self, lineage: Lineage, last_given: ModelMessage | None) -> list[_Recorded]:
        """The messages since the last response that this run has not made, or made again. Oldest first."""
        given_calls = {each.tool_call_id for each in last_given.tool_calls} if type(last_given) is ModelResponse else ()
        tail, is_saved = [], False
        for event in lineage.newest_first(4):
            is_saved = is_saved or isinstance(event.body, HistorySaved)
            if (noted := stored_messages.about(event)) is None or not isinstance(event.body, MessageAdded):
                continue
            is_retry, shown = noted.get("turn") == self._turn and not is_saved, event.body.message
            if shown.get("kind") == "response" and (
                not is_retry or any(part.get("tool_call_id") in given_calls for part in shown["parts"])
            ):
                break
            tail.append(_Recorded(event, _parts_of(stored_messages.message_of(lineage, event)), is_retry))
        return tail[::-1]


def _compared(tail: list[_Recorded], own: list[Message]) -> tuple[list[Message], list[Event]]:
    """The messages that are not recorded yet, and the recorded ones that they replace.

    Parts are compared, because a run merges the requests that it is given in a row.
    """
    own = list(own)
    for at, recorded in enumerate(tail):
        parts = _parts_of(own[0]) if own else []
        if own and all(each in parts for each in recorded.parts):
            rest = [part for part, same in zip(own[0]["parts"], parts, strict=True) if same not in recorded.parts]
            own[:1] = [own[0] | {"parts": rest}] if rest else []
        elif recorded.is_retry:
            return own, [each.event for each in tail[at:] if each.is_retry] if own else []
    return own, []


def _parts_of(message: Message) -> list[Any]:
    """A message's parts, without what differs from one try to the next."""
    return [[part.get(name) for name in _SAME_BY] for part in message["parts"]]
