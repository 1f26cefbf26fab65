"""Reading the bodies that an erasure has to look at, from the log or from its archives."""

from msgspec.structs import replace

from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, CorruptLog, VersionConflict
from deedlog.events.ranges import Ranges
from deedlog.replay.reader import Reader
from deedlog.replay.retention_index import Fetch, RetentionIndex


class BodyFetcher:
    """Reads bodies for an erasure, and goes on past an archive that fails or a body that is damaged.

    `unreadable` says why, once a body that was needed could not be read.
    """

    def __init__(self, reader: Reader, retention_index: RetentionIndex, fetch: Fetch) -> None:
        self.unreadable: str | None = None
        self.retention = retention_index.read().retention
        self._reader, self._retention_index, self._fetch_purged = reader, retention_index, fetch
        self._out_of_reach, self._failure = Ranges(), ""

    def body(self, entry: Entry, *, is_needed: bool) -> bytes | None:
        """An archive that fails is asked once, and not again for each of its bodies.

        Raises VersionConflict if one that is needed was erased after `retention` was read. That changes who owns
        a conversation and what has been taken already, so the selection has to begin again.
        """
        if entry.body is not None:
            return entry.body
        if entry.seq not in self._out_of_reach:
            try:
                if (data := self._absent(entry)) is None and is_needed:
                    raise VersionConflict
                return data
            except CorruptLog:
                return None  # It is gone already.
            except ArchiveError as error:
                self._failure = str(error)
                for copy in self.retention.confirmed():
                    self._out_of_reach |= copy.ranges if entry.seq in copy.ranges else Ranges()
        if is_needed:
            self.unreadable = f"Some archived events could not be searched. {self._failure}"
        return None

    def _absent(self, entry: Entry) -> bytes | None:
        """None if it has been erased."""
        if entry.seq in self.retention.purged:
            try:
                return self._fetch_purged(self.retention, entry)
            except ArchiveError:
                if self._retention_index.read().retention is self.retention:
                    raise
        # Since we began it was purged or erased, or its object was rewritten.
        return self._reader.log.read(entry.seq - 1, entry.seq, 1)[0].body

    def with_body(self, entry: Entry) -> Entry:
        """The entry with its body, if that can be had."""
        return entry if entry.body is not None else replace(entry, body=self.body(entry, is_needed=False))

    def is_erased(self, entry: Entry) -> bool:
        """Whether it has been erased by now, which `retention` may not know."""
        return entry.seq in self._retention_index.read().retention.erased
