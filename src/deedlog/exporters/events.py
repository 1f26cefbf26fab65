"""The log itself: a line of JSON for each event, with all that its link covers and the exact body."""

import json
from collections.abc import Iterator

from deedlog.events import codec
from deedlog.events.envelope import Entry
from deedlog.events.errors import CorruptLog
from deedlog.replay.reader import Reader


def write(reader: Reader) -> Iterator[str]:
    """Bodies are not decoded or checked, so that a damaged log can be taken elsewhere and examined."""
    end, after, previous = reader.head().seq, 0, reader.log.identity.first_link
    while entries := _page(reader, after, end):
        for entry in entries:
            yield json.dumps(_fields(entry, previous)) + "\n"
            after, previous = entry.seq, entry.link
    if after < end:
        raise codec.damaged(after + 1)


def _page(reader: Reader, after: int, end: int) -> list[Entry]:
    try:
        return reader.log.read(after, end)
    except CorruptLog:
        return reader.bare.read(after, end)  # A body that is gone without cause is written as null.


def _fields(entry: Entry, previous: bytes) -> dict[str, object]:
    return {
        "seq": entry.seq,
        "epoch": entry.epoch,
        "ends_batch": bool(entry.ends_batch),
        "stream": entry.stream.hex(),
        "version": entry.version,
        "type": entry.type,
        "schema": entry.schema,
        "time_us": entry.time_us,
        "key_digest": None if entry.key_digest is None else entry.key_digest.hex(),
        "body_digest": entry.body_digest.hex(),
        "previous_link": previous.hex(),
        "link": entry.link.hex(),
        # A string, because parsing and writing it again would not give the bytes that were hashed.
        "body": None if entry.body is None else entry.body.decode(errors="surrogateescape"),
    }
