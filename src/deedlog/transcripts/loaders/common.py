"""What the loaders share: their result, batching and the check for erased conversations."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec import Struct

from deedlog.events import values
from deedlog.events.errors import Erased
from deedlog.events.limits import MIB
from deedlog.events.message_input import NewMessage, NewNote
from deedlog.memory.conversation_handle import Conversation, conversation_writer_of
from deedlog.replay.lineage import Lineage

T = TypeVar("T")

_BATCH_ITEMS = 2000
_BATCH_BYTES = 4 * MIB


class LoadResult(Struct):
    """What a loader did. `added` and `present` count messages; `notes`, `forks` and `facts` count additions."""

    id: str
    added: int = 0
    present: int = 0
    notes: int = 0
    forks: int = 0
    facts: int = 0
    is_rewound: bool = False
    warning: str | None = None


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Split items into batches that are small enough for memory to stay flat and other writers to get their turn."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(values.encode(_content(item)))
        if len(batch) == _BATCH_ITEMS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def lineage_of(chat: Conversation) -> Lineage:
    """The history of a conversation. Raises WrongUser if the handle names a user who may not read it."""
    return conversation_writer_of(chat).readable()


def describe(chat: Conversation, metadata: dict[str, Any], has_grown: bool) -> None:
    """Store the file's metadata, unless the file added nothing: an older copy must not put older fields back."""
    if metadata and (has_grown or not chat.metadata()):
        chat.describe(metadata)


def refuse_if_erased(chat: Conversation) -> None:
    """Raise Erased if any of the conversation is erased, since new lines cannot be told from forgotten ones."""
    if next(conversation_writer_of(chat).lineage.erased(), None) is not None:
        raise Erased(
            f"The conversation {chat.id!r} has been erased, in whole or in part, so it was not imported again."
        )


def _content(item: object) -> object:
    if isinstance(item, NewMessage):
        return [item.message, item.metadata]
    return item.data if isinstance(item, NewNote) else item
