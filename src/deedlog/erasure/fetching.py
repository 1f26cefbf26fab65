"""Reading for an erasure, which goes on past an archive that fails or a body that is damaged."""

from collections.abc import Iterator

from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, CorruptLog
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Ranges
from deedlog.projections.custody import Custody
from deedlog.replay.reader import Reader
from deedlog.replay.whole_log import Fetch


class Fetcher:
    """`unreadable` says why, once a body that was needed could not be had."""

    def __init__(self, reader: Reader, custody: Custody, fetch: Fetch) -> None:
        self.unreadable: str | None = None
        self._reader, self._custody, self._fetch_purged = reader, custody, fetch
        self._out_of_reach, self._failure = Ranges(), ""

    def body(self, entry: Entry, *, is_needed: bool) -> bytes | None:
        """An archive that fails is asked once, and not again for each of its bodies."""
        if entry.body is not None:
            return entry.body
        if entry.seq not in self._out_of_reach:
            try:
                if entry.seq in self._custody.purged:
                    return self._fetch_purged(self._custody, entry)
                return self._reader.log.read(entry.seq - 1, entry.seq, 1)[0].body  # Purged since we began?
            except CorruptLog:
                return None  # It is gone already.
            except ArchiveError as error:
                self._failure = str(error)
                for copy in self._custody.confirmed():
                    self._out_of_reach |= copy.ranges if entry.seq in copy.ranges else Ranges()
        if is_needed:
            self.unreadable = f"Some archived events could not be searched. {self._failure}"
        return None

    def stream(self, stream: bytes, upto: int = MAX_SEQ) -> Iterator[Entry]:
        """As it is stored, without purged bodies."""
        version = 0
        while page := self._reader.bare.read_stream(stream, after_version=version, upto=upto):
            yield from page
            version = page[-1].version
