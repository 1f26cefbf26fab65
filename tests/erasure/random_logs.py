"""Logs of random events of every type that can be erased, made from each type's fields and its `RETENTION`."""

import random
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import inspect

from deedlog.events.codec import BODY_TYPES
from deedlog.events.conversation_events import ConversationForked, MessageAdded
from deedlog.memory.runtime import runtime_of

ERASABLE = [kind for _, kind in sorted(BODY_TYPES.items()) if kind.RETENTION.belongs_to != "log"]
USERS = [f"u{number}" for number in range(6)]
CHATS = [f"c{number}" for number in range(14)]


class RandomLog:
    """Names come from small pools, so that events meet in every way, also in ways that no writer allows."""

    def __init__(self, mem, seed):
        self.runtime, self.rng = runtime_of(mem), random.Random(seed)
        self.owner = {chat: self.rng.choice([*USERS, None]) for chat in CHATS}
        self.types = set()

    def grow(self, batches):
        rng = self.rng
        for _ in range(batches):
            chat = rng.choice(CHATS)
            kinds = [rng.choice(ERASABLE) if rng.random() < 0.7 else MessageAdded for _ in range(rng.choice([1, 1, 3]))]
            bodies = [self._body(kind, chat) for kind in kinds if kind is not ConversationForked]
            if not self._version(chat) and (parents := [each for each in CHATS if self._version(each)]):
                bodies = [self._fork(chat, rng.choice(parents))] * (rng.random() < 0.6) + bodies
            if bodies:
                self.runtime.writer.append(bodies)
                self.types.update(map(type, bodies))

    def _version(self, chat):
        return self.runtime.reader.version(self.runtime.reader.stream_id("conversation", chat))

    def _fork(self, chat, parent):
        reader = self.runtime.reader
        at = self.rng.choice(reader.bare.read_stream(reader.stream_id("conversation", parent)))
        holds = ((at.seq, at.seq),) * (self.rng.random() < 0.2)
        origin = {"parent": parent, "root": parent, "at": at.seq, "at_version": at.version, "holds": holds}
        return ConversationForked(conversation=chat, user=self.owner[chat], **origin)

    def _body(self, kind, chat):
        rng, fields = self.rng, {}
        for field in inspect.type_info(kind).fields:
            if field.name == "user":
                fields["user"] = rng.choice([self.owner[chat]] * 6 + [None, rng.choice(USERS)])
            elif field.name in ("author", "repeats", "shared"):
                rare = {"author": rng.choice(USERS), "repeats": self._seq(), "shared": True}
                fields |= {field.name: rare[field.name]} if rng.random() < 0.08 else {}
            elif field.required or (field.name not in ("masked", "sealed") and rng.random() < 0.6):
                fields[field.name] = chat if field.name == "conversation" else self._value(field.type, field.name)
        return kind(**fields)

    def _seq(self):
        return self.rng.randint(1, max(self.runtime.reader.head().seq, 1))

    def _value(self, shape, name):
        match shape:
            case inspect.UnionType():
                return self._value(next(each for each in shape.types if not isinstance(each, inspect.NoneType)), name)
            case inspect.StrType():
                return {"status": "completed", "access": "write"}.get(name) or f"{name}{self.rng.randrange(25)}"
            case inspect.IntType():
                return self._seq()
            case inspect.LiteralType():
                return shape.values[0]
            case inspect.ListType() | inspect.VarTupleType():
                items = [self._value(shape.item_type, name)]
                return items if isinstance(shape, inspect.ListType) else tuple(items)
            case inspect.TupleType():
                return tuple(self._value(each, name) for each in shape.item_types)
            case inspect.StructType() | inspect.DataclassType():
                required = {each.name: self._value(each.type, each.name) for each in shape.fields if each.required}
                return shape.cls(**required)
        return _PLAIN.get(type(shape), {"role": "user", "content": "x"})


_PLAIN = {
    inspect.BoolType: True,
    inspect.FloatType: 0.5,
    inspect.BytesType: b"x",
    inspect.DecimalType: Decimal(1),
    inspect.DateTimeType: datetime(2026, 1, 1, tzinfo=UTC),
}
