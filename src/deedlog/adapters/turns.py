"""Knowing a tool call again after a crash: the turn of the user's that it was made in, and so its key.

A call's own id changes whenever the model is asked again, so nothing here rests on that.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from hashlib import sha256
from uuid import UUID

from deedlog.events import codec, messages, values
from deedlog.events.control_events import CallKeyed
from deedlog.events.errors import Erased
from deedlog.events.messages import Message
from deedlog.projections.effect_state import PENDING
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

_MOST_LEVELS = 3


def turn_of(history: Iterable[Message]) -> str:
    """The name of the turn that a history ends in. The messages may be in any shape that deedlog reads.

    A user's message opens a new turn once the last has been answered. So a message that is sent again after a crash, or
    a second one before any reply, goes on with the same turn. A tool's result counts as a reply, unless the user then
    merely repeats themselves.
    """
    number, opening, said = 0, "", ""
    before = last_answer = None
    is_answered, has_result = True, False
    for message in history:
        role = messages.role(message)
        if role == "user":
            text = messages.text(message)
            if is_answered or (has_result and text != said):
                number, opening, before, has_result = number + 1, text, last_answer, False
            said, is_answered = text, False
        elif role == "tool":
            is_answered, has_result = False, True
        elif messages.calls(message):
            is_answered = False  # What the model said just before was no answer, but led up to this call.
        elif role == "assistant" and messages.text(message):
            # Its id tells turns apart where old messages are dropped, and the count stands still.
            is_answered, last_answer = True, messages.fields(message).get("id")
    return sha256(values.canonical([number, opening, before])).hexdigest()[:32]


def names_in(context: object, levels: int = _MOST_LEVELS) -> object:
    """The texts and whole numbers in what a run gives its tools. They tell apart customers that nothing names."""
    if isinstance(context, str | int | UUID):
        return str(context)
    is_data = levels == _MOST_LEVELS or is_dataclass(context) or hasattr(type(context), "model_fields")
    fields = context if isinstance(context, Mapping) else attributes_of(context) if is_data else {}
    found = {str(name): names_in(value, levels - 1) for name, value in fields.items()} if levels else {}
    return {name: value for name, value in found.items() if value}


def attributes_of(owner: object) -> dict[str, object]:
    names = getattr(owner, "_fields", None) or getattr(owner, "__dict__", None) or getattr(owner, "__slots__", ())
    return {name: getattr(owner, name, None) for name in names}


class TurnKey:
    """The key of a call whose rule gives none. `call` is a digest of its conversation, tool and arguments.

    It is a new key in each turn, unless the same call is still open from an earlier one. Otherwise a user who asks "any
    news?" would have the model make a second request beside the first, and both would be paid.
    """

    def __init__(self, reader: Reader, tool: str, call: str, turn: str) -> None:
        self._reader, self._prefix, self._call = reader, tool[:64], call
        self._stream = reader.stream_id("call", call)
        self._own = reader.log.identity.value_digest([call, turn])[:24]

    def read(self) -> str:
        return f"{self._prefix}-{self._recorded() or self._choose()}"

    def record(self, writer: Writer, user: str | None) -> str:
        """As `read`, but this turn keeps the key from now on, whatever becomes of the earlier call."""

        def choose(transaction: Transaction) -> str:
            transaction.version(self._stream)
            if (chosen := self._recorded()) is None:
                keyed = CallKeyed(call=self._call, occurrence=(chosen := self._choose()), user=user)
                transaction.append([keyed], key=self._own)
            return f"{self._prefix}-{chosen}"

        return writer.transact(choose)

    def _recorded(self) -> str | None:
        log = self._reader.log
        if (entry := log.find_key(self._stream, log.identity.key_digest(self._stream, self._own))) is None:
            return None
        return body.occurrence if isinstance(body := codec.decode(entry).body, CallKeyed) else self._own

    def _choose(self) -> str:
        newest = next(self._reader.stream_newest_first(self._stream, 1), None)
        if newest and isinstance(newest.body, CallKeyed):
            with suppress(Erased):
                last = streams.effect(self._reader, f"{self._prefix}-{newest.body.occurrence}").read()[0]
                if last and last.status in PENDING:
                    return newest.body.occurrence
        return self._own
