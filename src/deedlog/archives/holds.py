"""Legal holds, which keep a conversation from being purged or erased."""

from collections.abc import Callable, Set
from functools import lru_cache

from deedlog.events import codec
from deedlog.events.envelope import Entry
from deedlog.events.log_events import WHOLE_LOG, HoldBody, HoldPlaced
from deedlog.replay import streams
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer


class Owners:
    """Finds the conversation that an event belongs to, without needing any body that may have been purged."""

    def __init__(self, reader: Reader) -> None:
        self._reader = Reader(reader.bare)
        self._of_stream = lru_cache(10_000)(self._look_up)
        self.has_ended = lru_cache(10_000)(self._has_ended)

    def stream_of_conversation(self, entry: Entry) -> bytes | None:
        retention = codec.retention_of(entry)
        if retention.belongs_to != "conversation":
            return None
        # A message's body may be purged, but its stream is the conversation's own.
        return entry.stream if codec.stream_kind(entry) == "conversation" else self._of_stream(entry.stream)

    def _look_up(self, stream: bytes) -> bytes | None:
        name = getattr(next(self._reader.stream(stream, first_page=1)).body, "conversation", None)
        return None if name is None else self._reader.stream_id("conversation", name)

    def _has_ended(self, run: bytes) -> bool:
        return codec.retention_of(self._reader.log.read_stream(run, limit=1, newest_first=True)[0]).ends_run


class Holds:
    """The holds that are in force. A purge or an erasure expects `versions`, so that a new hold stops it."""

    def __init__(self, reader: Reader, owners: Owners | None = None) -> None:
        self.in_force, version = streams.holds(reader)
        self.versions = {reader.stream_id("hold", WHOLE_LOG): version}
        self._owners = owners or Owners(reader)
        # A fork's history includes what it shares with its ancestors.
        self._held_upto: dict[bytes | None, dict[str, int]] = {}
        for name in self.in_force:
            for segment in Lineage(reader, name).segments():
                self._held_upto.setdefault(segment.stream, {})[name] = segment.upto_seq

    def conversations(self) -> Set[bytes | None]:
        """The streams of the conversations that are held, in whole or in part."""
        return self._held_upto.keys()

    def on(self, entry: Entry) -> list[str]:
        """The conversations whose holds keep this event."""
        upto = self._held_upto.get(self._owners.stream_of_conversation(entry), {}) if self._held_upto else {}
        return [name for name, last in upto.items() if entry.seq <= last]

    def protect(self, entry: Entry) -> bool:
        return bool(self.on(entry))


def set_hold(reader: Reader, writer: Writer, make_event: Callable[[], HoldBody]) -> None:
    """Place or lift a hold, unless that would change nothing. The event is made anew if an erasure comes between."""

    def write(transaction: Transaction) -> None:
        transaction.expect((holds := Holds(reader)).versions)
        if ((body := make_event()).conversation in holds.in_force) != isinstance(body, HoldPlaced):
            transaction.append([body])

    writer.transact(write)
