"""Identity: what makes two lines the same line, in two files or in a file and the log."""

from hashlib import sha256
from typing import Any

from deedlog.events import values
from deedlog.events.message_input import Item, NewMessage, NewNote

# Copies of a line differ in these, though they say the same.
_BOOKKEEPING = frozenset(("usage", "stop_reason", "stop_sequence", "tool_call_id"))
_LINKS = frozenset(("id", "parentId", "firstKeptEntryId", "firstKeptEntryIndex"))


def id_of(item: Item) -> str | None:
    fields = item.data if isinstance(item, NewNote) else item.metadata or {}
    found = fields.get("uuid", fields.get("id"))
    return found if isinstance(found, str) and found else None


def digest_of(item: Item) -> str:
    """A digest that names what starts with this line. Stored names were made with it, so it cannot change."""
    id = id_of(item)
    if isinstance(item, NewNote):
        content: object = item.data if id is None else item.data.get("type")
    else:
        content = [item.message, item.metadata or {}] if id is None else [item.message]
    return sha256(values.canonical([id, content])).hexdigest()[:16]


def key_of(item: Item) -> bytes:
    """Equal for a line and its copy under another id, or under none."""
    if isinstance(item, NewMessage) and (time := own_time(item)) is not None:
        call = item.message.get("toolCallId")
        # A call, or a time to the millisecond, tells a message even when its text has been rewritten.
        is_known = call is not None or (type(time) is int and time % 1000 != 0 and time > 10**12)
        content: object = [item.message.get("role"), time, call] if is_known else _content(item)
    else:
        content = [_content(item), time_key_of(item).hex()]
    return sha256(values.canonical(content)).digest()[:16]


def time_key_of(item: Item) -> bytes:
    """All that can be told of a line whose text has been masked."""
    return f"{type(item).__name__} {item.time}".encode()


def own_time(item: Item) -> object:
    """The time inside a message of pi's. Unlike the time of its line, it stays when the line is written again."""
    return item.message.get("timestamp") if isinstance(item, NewMessage) else None


def same_content(stored: Item, given: Item) -> bool:
    if isinstance(stored, NewNote) and isinstance(given, NewNote) and id_of(stored) and id_of(given):
        return stored.data.get("type") == given.data.get("type")
    return type(stored) is type(given) and is_stored_form(_content(stored), _content(given))


def may_be_versions(one: Item, other: Item) -> bool:
    """Of two lines with one id. If they were written at different times, the id has only been used twice."""
    return type(one) is type(other) and (one.time == other.time or None in (one.time, other.time))


def is_stored_form(stored: Any, given: Any) -> bool:
    """A mask stands for any text, because the rules that masked it may not be today's."""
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
