"""The objects that archives hold: a line of JSON for each body. Part of the stored format: see docs/format.md."""

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from deedlog.events.envelope import FORMAT_VERSION, Entry
from deedlog.events.errors import NewerFormat
from deedlog.events.limits import MIB

# By digest, which the salt makes unique. A sequence number is not, once a store has been restored.
Records = dict[bytes, tuple[int, bytes]]
# In place of an erased body. It lets a log that was restored from before the erasure learn of it.
ERASED = b""
# Stands for all the lines that cannot be read.
DEBRIS = b"?"

_OBJECT_EVENTS = 5000
_OBJECT_BYTES = 4 * MIB
_HEADER = re.compile(rb'\{"deedlog_archive":([0-9]{1,9})\}')
_RECORD = re.compile(rb'\{"seq":([0-9]{1,19}),(?:"body":(.+)|"erased":"([0-9a-f]{64})")\}', re.DOTALL)


def new_name(log_id: bytes, first: int, last: int) -> str:
    return f"{log_id.hex()}/{first:012}-{last:012}-{os.urandom(4).hex()}.a.jsonl"


def twin(name: str) -> str:
    """An erasure rewrites an object under its twin's name, so that even an older backup knows where to look."""
    stem, side, _ = name.rsplit(".", 2)
    return f"{stem}.{'b' if side == 'a' else 'a'}.jsonl"


def records_of(entries: Iterable[Entry]) -> Records:
    return {entry.body_digest: (entry.seq, entry.body) for entry in entries if entry.body is not None}


def encode(records: Records) -> bytes:
    lines = (
        b'{"seq":%d,"body":%b}\n' % (seq, body)
        if body
        else b'{"seq":%d,"erased":"%b"}\n' % (seq, digest.hex().encode())
        for digest, (seq, body) in records.items()
    )
    return b'{"deedlog_archive":%d}\n%b' % (FORMAT_VERSION, b"".join(lines))


def decode(data: bytes) -> Records:
    """Whatever can be read. The digests are computed here, so a damaged line matches no event."""
    if (header := _HEADER.match(data)) and int(header[1]) > FORMAT_VERSION:
        raise NewerFormat(f"An archived object is in format {int(header[1])}, newer than this deedlog. Upgrade it.")
    records: Records = {}
    for line in filter(None, data[header.end() if header else 0 :].splitlines()):
        if (found := _RECORD.fullmatch(line)) is None:
            records[DEBRIS] = (0, ERASED)
        else:
            digest = sha256(found[2]).digest() if found[2] else bytes.fromhex(found[3].decode())
            records[digest] = (int(found[1]), found[2] or ERASED)
    return records


def in_groups(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each as much as one object holds."""
    group, size = list[Entry](), 0
    for entry in entries:
        group.append(entry)
        if len(group) == _OBJECT_EVENTS or (size := size + len(entry.body or b"")) > _OBJECT_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
