"""What the relay knows of one tenant. Its troubles stay its own, and the other tenants go on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from deedlog.events.envelope import Head
from deedlog.events.errors import CorruptLog, NewerFormat, NotAStore, StoreError, TopicError
from deedlog.recovery.restore_sources import KeyringFile
from deedlog.relay import feeding
from deedlog.relay.address import Address
from deedlog.relay.sender import Sender
from deedlog.relay.tenants import Tenants
from deedlog.replay import relay_marks
from deedlog.replay.reader import Reader

_NOTE_S = 1.0  # A note is a synced write to the store.
_RETRY_S = 5.0


class _OtherHistory(StoreError):
    pass


class Follower:
    def __init__(
        self,
        name: str,
        tenants: Tenants,
        address: Address,
        keyring: KeyringFile | None,
        report: Callable[[str], None],
        may_start_over: bool,
    ) -> None:
        self.name, self.events, self.seq = name, 0, 0
        self.error: str | None = None
        self.is_stopped = False
        self._tenants, self._address, self._keyring, self._report = tenants, address, keyring, report
        self._may_start_over = may_start_over
        self._link: bytes | None = None  # Of the last event on the topic, once the log is known to hold it.
        self._end: int | None = None  # Where a single run ends.
        self._enlisted: bytes | None = None
        self._is_behind, self._retry_at = True, 0.0
        self._noted: int | None = None
        self._noted_at = 0.0

    def expect(self, head: Head | None) -> None:
        """`head` is where the store says that the log ends, if it can say so cheaply."""
        if time.monotonic() >= self._retry_at:
            self._is_behind |= head is None or head.link != self._link
            if self._enlisted is None:
                with self._guarded():
                    self._reader()

    def resume(self, sender: Sender) -> None:
        """A commit that was cut off may have gone either way."""
        if self._link is not None:
            self.account(sender)
        self._is_behind, self._link, self._retry_at = True, None, 0.0

    def is_due(self, *, is_hot: bool = False) -> bool:
        return (self._is_behind or is_hot) and time.monotonic() >= self._retry_at

    def take_turn(self, sender: Sender, once: bool) -> None:
        with self._guarded():
            reader = self._reader()
            head, at = reader.head(), sender.positions.get(self.name) or feeding.beginning(sender, reader)
            if head.link != at.head.link and not reader.has_link(at.seq, at.head.link):
                if not self._may_start_over:
                    self.seq, self._noted = at.seq, None
                    relay_marks.note(reader.bare, self._address.name, relay_marks.STOPPED)
                    raise self._other_history(at.seq, head.seq)
                feeding.start_over(sender, reader, at)
                at = sender.positions[self.name]
            self._may_start_over = False  # It was meant for the history that is there now, not for a later restore.
            self._end = self._end if once and self._end is not None else head.seq
            self.seq, self._link, self._is_behind = at.seq, at.head.link, at.seq < self._end
            if self._is_behind:
                feeding.feed(sender, reader, at, self._end)
            if self.error:
                self._report(f"{self.name}: relaying again.")
            self.error, self.is_stopped = None, False

    def account(self, sender: Sender) -> None:
        if self._link is not None and (at := sender.positions.get(self.name)):
            self.events += at.seq - self.seq
            self.seq, self._link = at.seq, at.head.link
            self._is_behind &= at.seq < (self._end or 0)

    def note(self, *, at_once: bool = False) -> None:
        """Tells the store, for `doctor`. Nothing is decided by it."""
        is_time = at_once or time.monotonic() - self._noted_at > _NOTE_S
        if self._link is not None and self._noted != self.seq and is_time:
            self._noted_at = time.monotonic()
            with self._guarded():
                relay_marks.note(self._reader().bare, self._address.name, self.seq)
                self._noted = self.seq

    def _reader(self) -> Reader:
        """Before anything is published, the store learns of the topic, so that no erasure can overlook it."""
        reader = self._tenants.runtime(self.name).reader
        if (identity := reader.log.identity).log_id != self._enlisted:
            if self._keyring:
                self._keyring.add(self.name, identity)
            if (noted := relay_marks.read(reader.bare).get(self._address.name)) is None:
                relay_marks.note(reader.bare, self._address.name, noted := 0)
            self._enlisted, self._noted = identity.log_id, noted
        return reader

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except TopicError:
            raise
        except StoreError as error:
            self._tenants.release(self.name)  # A restore may have replaced it.
            self._enlisted = None
            if isinstance(error, _OtherHistory):
                self._link = None
            if str(error) != self.error:
                self._report(f"{self.name}: {error}")
            self.error, self._retry_at, self._is_behind = str(error), time.monotonic() + _RETRY_S, True
            self.is_stopped = isinstance(error, _OtherHistory | CorruptLog | NewerFormat | NotAStore)

    def _other_history(self, relayed: int, head: int) -> _OtherHistory:
        return _OtherHistory(
            f"The topic {self._address.name} holds another history: its event {relayed:,} is not in this log, which "
            f"ends at {head:,}. The store was restored, put back or replaced. The relay has stopped for this tenant, "
            f"and mixed nothing. To keep the topic's history: deedlog restore BACKUP --topic {self._address.url} "
            f"--tenant {self.name} --replace. To keep the store's: deedlog relay --tenant {self.name} --start-over"
        )
