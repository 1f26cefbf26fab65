"""Messages that have been rebuilt once. Each turn would otherwise rebuild and serialize the whole history again."""

from typing import Any

import msgspec
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.trees import Node

# Every allowlist lets these be rebuilt, and they have no state but their fields.
_KINDS = (HumanMessage, AIMessage, SystemMessage, ToolMessage)
_SCALARS = (str, int, float, bool, type(None))


class _Prototype(msgspec.Struct, frozen=True):
    """`message` is never given out. From `fields`, each copy gets lists and dicts of its own."""

    message: BaseMessage
    fields: bytes
    node: Node

    def copy(self) -> BaseMessage:
        """The way that pickle makes one, which is quicker than pydantic's own copy."""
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


class Prototypes:
    """Of one thread."""

    def __init__(self) -> None:
        self._by_number: dict[int, _Prototype | None] = {}
        self._by_id: dict[str | None, _Prototype] = {}

    def message(self, serde: SerializerProtocol, number: int, node: Node) -> Any:
        """The stored message, as a new object."""
        if number not in self._by_number:
            made = trees.value_of(serde, node)
            if type(made) not in _KINDS or made.model_extra or not _is_plain(vars(made)):
                self._by_number[number] = None
                return made
            self._by_number[number] = self._by_id[made.id] = _Prototype(made, msgspec.msgpack.encode(vars(made)), node)
        known = self._by_number[number]
        return known.copy() if known else trees.value_of(serde, node)

    def node_of(self, serde: SerializerProtocol, value: object) -> Node:
        """As `trees.node_of`. The messages that a list starts with are compared, since a node may have edited one."""
        if type(value) is not list:
            return trees.node_of(serde, value)
        start = []
        for item in value:
            known = self._by_id.get(item.id) if type(item) in _KINDS else None
            if known is None or not known.equals(item):
                break
            start.append(known.node)
        rest = trees.node_of(serde, value[len(start) :])
        return start + rest if isinstance(rest, list) else trees.node_of(serde, value) if start else rest


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _SCALARS
