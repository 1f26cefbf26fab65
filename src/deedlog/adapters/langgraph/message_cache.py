"""A cache of a thread's messages as LangChain's objects."""

from typing import Any

import msgspec
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.trees import Node

# Every allowlist lets these be rebuilt, and they have no state but their fields.
_CACHED_CLASSES = (HumanMessage, AIMessage, SystemMessage, ToolMessage)
_SCALARS = (str, int, float, bool, type(None))


class _CachedMessage(msgspec.Struct, frozen=True):
    """A deserialized message, to make copies from.

    `message` itself is never handed out, and each copy gets its own lists and dicts from `fields`.
    """

    message: BaseMessage
    fields: bytes
    node: Node

    def copy(self) -> BaseMessage:
        """Copy the message as pickle would, which is quicker than pydantic's own copy."""
        message = object.__new__(type(self.message))
        message.__setstate__(
            {
                "__dict__": msgspec.msgpack.decode(self.fields),
                "__pydantic_fields_set__": set(self.message.__pydantic_fields_set__),
                "__pydantic_extra__": {},
                "__pydantic_private__": None,
            }
        )
        return message

    def equals(self, other: BaseMessage) -> bool:
        if type(other) is not type(self.message) or other.__pydantic_extra__ or vars(other) != vars(self.message):
            return False
        try:
            return msgspec.msgpack.encode(vars(other)) == self.fields  # Since 1, 1.0 and True are equal.
        except TypeError:
            return False


class MessageCache:
    """One thread's deserialized messages. Without it, each turn would rebuild and serialize the whole history."""

    def __init__(self) -> None:
        self._by_number: dict[int, _CachedMessage | None] = {}
        self._by_id: dict[str | None, _CachedMessage] = {}

    def message(self, serde: SerializerProtocol, number: int, node: Node) -> Any:
        """The stored message, as a new object."""
        if number not in self._by_number:
            made = trees.deserialize(serde, node)
            if type(made) not in _CACHED_CLASSES or made.model_extra or not _is_plain(vars(made)):
                self._by_number[number] = None
                return made
            self._by_number[number] = self._by_id[made.id] = _CachedMessage(
                made, msgspec.msgpack.encode(vars(made)), node
            )
        known = self._by_number[number]
        return known.copy() if known else trees.deserialize(serde, node)

    def serialize(self, serde: SerializerProtocol, value: object) -> Node:
        """Like `trees.serialize`. Cached messages are compared first, since a graph node may have edited one."""
        if type(value) is not list:
            return trees.serialize(serde, value)
        start = []
        for item in value:
            known = self._by_id.get(item.id) if type(item) in _CACHED_CLASSES else None
            if known is None or not known.equals(item):
                break
            start.append(known.node)
        rest = trees.serialize(serde, value[len(start) :])
        return start + rest if isinstance(rest, list) else trees.serialize(serde, value) if start else rest


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _SCALARS
