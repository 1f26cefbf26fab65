"""The rules for when two lines of a session are the same line, in two files or in a file and the log."""

from hashlib import sha256
from typing import Any

from deedlog.events import values
from deedlog.events.message_input import Item, NewMessage, NewNote

# Fields in which two copies of one line may differ.
_BOOKKEEPING = frozenset(("usage", "stop_reason", "stop_sequence", "tool_call_id"))
_LINKS = frozenset(("id", "parentId", "firstKeptEntryId", "firstKeptEntryIndex"))


def fields_of(item: Item) -> dict[str, Any]:
    """The fields of the line that the item came from, apart from its message."""
    return item.data if isinstance(item, NewNote) else item.metadata or {}


def id_of(item: Item) -> str | None:
    fields = fields_of(item)
    found = fields.get("uuid", fields.get("id"))
    return found if isinstance(found, str) and found else None


def digest_of(item: Item) -> str:
    """A digest for naming a session or fork that starts with this line. Stored names use it, so it cannot change."""
    id = id_of(item)
    if isinstance(item, NewNote):
        content: object = item.data if id is None else item.data.get("type")
    else:
        content = [item.message, item.metadata or {}] if id is None else [item.message]
    return sha256(values.canonical([id, content])).hexdigest()[:16]


def key_of(item: Item) -> bytes:
    """A look-up key that is equal for a line and its copy under another id, or under none."""
    if isinstance(item, NewMessage) and (time := own_time(item)) is not None:
        call = item.message.get("toolCallId")
        # A call, or a time to the millisecond, tells a message even when its text has been rewritten.
        is_known = call is not None or (type(time) is int and time % 1000 != 0 and time > 10**12)
        content: object = [item.message.get("role"), time, call] if is_known else _content(item)
    else:
        content = [_content(item), time_key_of(item).hex()]
    return sha256(values.canonical(content)).digest()[:16]


def time_key_of(item: Item) -> bytes:
    """A look-up key of type and time only, for a stored line whose text has been masked."""
    return f"{type(item).__name__} {item.time}".encode()


def own_time(item: Item) -> object:
    """The time inside a message of the pi agent. Unlike the line's time, it stays when the line is written again."""
    return item.message.get("timestamp") if isinstance(item, NewMessage) else None


def same_content(stored: Item, given: Item) -> bool:
    if isinstance(stored, NewNote) and isinstance(given, NewNote) and id_of(stored) and id_of(given):
        return stored.data.get("type") == given.data.get("type")
    return type(stored) is type(given) and is_stored_form(_content(stored), _content(given))


def may_be_versions(one: Item, other: Item) -> bool:
    """Whether two lines with one id may be versions of one line. With different times, the id was only reused."""
    return type(one) is type(other) and (one.time == other.time or None in (one.time, other.time))


def is_stored_form(stored: Any, given: Any) -> bool:
    """Whether `stored` is `given`, masked or not. A mask matches any text, since masking rules may have changed."""
    return bool(stored == given) or (values.holds_mask(stored) and _matches(stored, given))


def _matches(stored: Any, given: Any) -> bool:
    if isinstance(stored, dict) and isinstance(given, dict):
        if stored.keys() == given.keys():
            return all(_matches(value, given[name]) for name, value in stored.items())
        stored, given = list(map(list, stored.items())), list(map(list, given.items()))
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(_matches, stored, given))
    if not isinstance(stored, str) or len(pieces := values.between_masks(stored)) == 1:
        return bool(stored == given)
    if not isinstance(given, str):
        return not any(pieces)
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        if (at := given.find(piece, at)) < 0:
            return False
        at += len(piece)
    return given.startswith(pieces[0]) and given.endswith(pieces[-1], at)


def _content(item: Item) -> dict[str, Any]:
    fields, ignored = (item.data, _LINKS) if isinstance(item, NewNote) else (item.message, _BOOKKEEPING)
    return {name: value for name, value in fields.items() if name not in ignored}
