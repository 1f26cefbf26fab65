"""Opaque cursors. One names an event, and fits only the query, tenant and history that it came from."""

import base64
import hmac
import struct

from deedlog.events.errors import InvalidCursor
from deedlog.replay.reader import Reader

_POSITION = struct.Struct(">qq8s")  # Epoch, sequence number, the start of the link.
_SEAL_BYTES = 12


def not_in_history(reader: Reader, who: str, seq: int, epoch: int) -> InvalidCursor:
    is_lost = reader.log.head().epoch > epoch
    cause = ": it was lost when the store was restored or rolled back" * is_lost
    return InvalidCursor(f"{who} an event {seq} that this history does not hold{cause}. Start again.")


class Cursors:
    def __init__(self, reader: Reader, query: object) -> None:
        self._reader = reader
        self._query = query

    def make(self, seq: int) -> str:
        head = self._reader.head_at(seq)
        position = _POSITION.pack(head.epoch, seq, head.link)
        return base64.urlsafe_b64encode(position + self._seal(position)).decode()

    def seq_of(self, cursor: object) -> int:
        try:
            data = base64.b64decode(cursor, b"-_", validate=True) if isinstance(cursor, str) else b""
        except ValueError:
            data = b""
        position, seal = data[: _POSITION.size], data[_POSITION.size :]
        if not hmac.compare_digest(seal, self._seal(position)):
            raise InvalidCursor("That is not a cursor of this query and tenant. Keep the filters, or start again.")
        epoch, seq, link = _POSITION.unpack(position)
        entry = self._reader.envelope(seq)
        if entry is None or entry.epoch != epoch or not entry.link.startswith(link):
            raise not_in_history(self._reader, "The cursor points at", seq, epoch)
        return int(seq)

    def _seal(self, position: bytes) -> bytes:
        return bytes.fromhex(self._reader.log.identity.value_digest(["cursor", position.hex(), self._query]))[
            :_SEAL_BYTES
        ]
