"""Decoding messages straight from their events' stored bodies, for reads that need nothing else of the events."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from deedlog.events import values
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import CorruptLog, DeedlogError
from deedlog.events.messages import Message
from deedlog.replay.reader import Unseal


class _MessageFields(Struct, gc=False):
    """The part of a `MessageAdded` that is enough for a message without a sealed secret."""

    message: Message
    sealed: str | None = None


_decode_part: Callable[[bytes], _MessageFields] = values.decoder(_MessageFields)
_decode_whole: Callable[[bytes], MessageAdded] = values.decoder(MessageAdded)


def messages_in(bodies: Iterable[bytes], unseal: Unseal) -> list[Message]:
    """The messages in the checked bodies of `MessageAdded` events."""
    try:
        return [
            part.message if (part := _decode_part(body)).sealed is None else unseal(_decode_whole(body)).message
            for body in bodies
        ]
    except DeedlogError:
        raise
    except ValueError as error:
        raise CorruptLog(f"A message cannot be decoded ({error}). Run `deedlog verify`.") from error
