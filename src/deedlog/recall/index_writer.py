"""Changes the search index, in short transactions. Any number of threads and processes may do so at once."""

import os
import secrets
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.callbacks import stop_if_cancelled
from deedlog.events.codec import Event
from deedlog.events.errors import ViewDamaged
from deedlog.events.log_events import ErasureApplied
from deedlog.events.ports import LogPosition
from deedlog.events.ranges import Ranges
from deedlog.events.search_ports import Document, SearchIndex, SearchWriter
from deedlog.recall.configuration import IndexPolicy
from deedlog.recall.documents import Digests
from deedlog.recall.index_state import LAYOUT, IndexState, load_state, save_state
from deedlog.replay.reader import Reader

# A slice is what one transaction adds. Either bound is some tens of milliseconds of work.
SLICE_EVENTS = 250
_SLICE_TERM_BYTES = 150_000

_ERASE_FOR_S = 0.05
_RANGES_AT_ONCE = 200
# Lets a writer that waits for the index have its turn.
_PAUSE_S = 0.003
_MOST_READY_PARTS = 200

# Making documents holds the interpreter's lock. Many threads at it together would starve every other thread.
_one_at_a_time = threading.Lock()


def _reset_in_child() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.Lock()


os.register_at_fork(after_in_child=_reset_in_child)


class Restarted(Exception):
    """Another thread or process has started the index anew, so the work in hand is void."""


class IndexWriter:
    """Starts a search index, adds events to it, and removes what has been erased. `reader` reads the present."""

    def __init__(self, reader: Reader, index: SearchIndex, digests: Digests, policy: IndexPolicy | None) -> None:
        self._reader = reader
        self._index = index
        self._digests = digests
        self._policy = policy

    def has_our_settings(self, state: IndexState) -> bool:
        return state.layout == LAYOUT and self._policy in (None, state.policy)

    def is_of_this_history(self, state: IndexState) -> bool:
        return all(self._reader.has_link(at.seq, at.link) for at in {state.at, state.erased, state.ahead} if at)

    def is_usable(self, state: IndexState) -> bool:
        """Whether the index was built from this history, in the way that this process would build it."""
        return self.has_our_settings(state) and self.is_of_this_history(state)

    def start(self, on_repair: Callable[[int], None]) -> IndexState:
        """The index's state. An index that is missing or cannot be used is started anew."""
        with self._index.reading() as session:
            state = load_state(session)
        if state and self.is_usable(state):
            return state
        fresh = self.restart() if state and state.layout != LAYOUT else self._start_unless_usable(None)
        if state and not self.is_of_this_history(state):
            on_repair(state.at.seq)
        return fresh

    def restart(self) -> IndexState:
        """Throw the index away, but keep its policy, which this process may not have been told."""
        policy = None
        with suppress(ViewDamaged), self._index.reading() as session:
            policy = state.policy if (state := load_state(session)) else None
        self._index.reset()
        return self._start_unless_usable(policy)

    def add_next(self, state: IndexState, upto: int) -> IndexState:
        """Index the next slice of the log."""

        def page() -> Iterator[Event]:
            if not (events := self._reader.page(state.at.seq, upto, SLICE_EVENTS)):
                raise codec.damaged(state.at.seq + 1)
            yield from events

        return next(self._add(state, page(), None))

    def add_part(
        self, state: IndexState, name: str, events: Iterator[Event], owners: Sequence[bytes], upto: int
    ) -> IndexState:
        """Index some owners' events out of turn, and record that the part `name` is whole up to an offset."""
        erasures, last = self._reader.erasures(), deque(self._add(state, events, owners), maxlen=1)
        if not last:
            return state
        with self._writing(last[0]) as (session, stored):
            # The name is a digest of the user's, so it is kept only for one who has events that were not just erased.
            if self._reader.erasures() == erasures and stored.at.seq < upto:
                others = [each for each in stored.ready.items() if each[0] != name][1 - _MOST_READY_PARTS :]
                reached = max(stored.ahead or stored.at, self._position(upto), key=lambda at: at.seq)
                save_state(session, stored := replace(stored, ready=dict([*others, (name, upto)]), ahead=reached))
        return stored

    def erase_some(self, state: IndexState) -> IndexState:
        """Go on applying erasures, for one short transaction."""
        with self._writing(state) as (session, stored):
            save_state(session, stored := self._erase_some(session, stored))
        return stored

    def apply_erasures(self) -> None:
        """Remove all that has been erased, and index nothing. An index that cannot be trusted is emptied."""
        wanted = self._reader.erasures()
        while True:
            with self._index.writing() as session:
                if (state := load_state(session)) is None or not self.is_of_this_history(state):
                    session.clear()
                    return
                if state.layout != LAYOUT:
                    break
                save_state(session, state := self._erase_some(session, state))
            if state.erasures >= wanted:
                return
            time.sleep(_PAUSE_S)
        self.restart()

    def _start_unless_usable(self, earlier: IndexPolicy | None) -> IndexState:
        with self._index.writing() as session:
            if (state := load_state(session)) and self.is_usable(state):
                return state
            session.clear()
            start, policy = self._position(0), self._policy or (state.policy if state else earlier) or IndexPolicy()
            fresh = IndexState(LAYOUT, policy, start, start, 0, build=secrets.token_hex(8))
            for last in self._reader.stream_newest_first(self._reader.erased_stream, 1):
                fresh = replace(fresh, erased=LogPosition(last.seq, last.link), erasures=last.version)
                break
            save_state(session, fresh)
        return fresh

    def _add(self, state: IndexState, events: Iterator[Event], owners: Sequence[bytes] | None) -> Iterator[IndexState]:
        """Index events that have yet to be read, and give the state after each slice.

        Without `owners`, they are the events that follow `state.at`.
        """
        erasures, erased = self._reader.erasures(), Ranges()
        while (sliced := self._slice(events, state.policy, owners)) is not None:
            documents, last = sliced
            with self._writing(state) as (session, state):
                if self._reader.erasures() != erasures:
                    # Erasure wins: what it has taken since the events were read is left out.
                    for event, ranges in self._erasures_after(erasures):
                        erasures, erased = event.version, erased | ranges
                if state.erasures != erasures:
                    state = self._erase_some(session, state)
                session.add([each for each in documents if each.seq > state.at.seq and each.seq not in erased])
                if owners is None and last.seq > state.at.seq:
                    state = replace(state, at=last)
                    state = replace(state, ahead=None, ready={}) if state.newest == last.seq else state
                elif last.seq > state.newest:
                    state = replace(state, ahead=last)
                save_state(session, state)
            yield state

    def _slice(
        self, events: Iterator[Event], policy: IndexPolicy, owners: Sequence[bytes] | None
    ) -> tuple[list[Document], LogPosition] | None:
        """The documents of the next events, and the newest of those events. None if there is no event left."""
        documents, size, newest = list[Document](), 0, None
        stop_if_cancelled()
        for count, event in enumerate(events, 1):
            # For each event, so that the lock is never held while the log is read.
            with _one_at_a_time:
                document = self._digests.document(event, policy)
            if document and (owners is None or document.owner in owners or document.is_trim):
                documents.append(document)
                size += len(document.terms)
            newest = event if newest is None or event.seq > newest.seq else newest
            if count == SLICE_EVENTS or size >= _SLICE_TERM_BYTES:
                break
        return (documents, LogPosition(newest.seq, newest.link)) if newest else None

    @contextmanager
    def _writing(self, state: IndexState) -> Iterator[tuple[SearchWriter, IndexState]]:
        """A transaction on the index that `state` describes, and its state as it is now."""
        with self._index.writing() as session:
            stored = load_state(session)
            is_same = stored and stored.build == state.build and stored.at.seq >= state.at.seq
            # A crash of the server can lose the last commits, which did not wait for the disk.
            if not (stored and is_same and stored.newest >= state.newest and self.is_of_this_history(stored)):
                raise Restarted
            yield session, stored

    def _erase_some(self, session: SearchWriter, state: IndexState) -> IndexState:
        deadline = None
        for event, ranges in self._erasures_after(state.erasures):
            # An embedder's complaint may quote what it was given, and `ready` may name whoever is being forgotten.
            state = replace(state, erased=LogPosition(event.seq, event.link), refusal=None, ready={})
            done = bisect_left(ranges.pairs, (state.erasing_from or 0, 0))
            while some := ranges.pairs[done : done + _RANGES_AT_ONCE]:
                if deadline is not None and time.monotonic() > deadline:
                    return replace(state, erasing_from=some[0][0])
                deadline = deadline or time.monotonic() + _ERASE_FOR_S
                done += len(some) if session.remove(some) else 0
            state = replace(state, erasures=event.version, erasing_from=None)
        return state

    def _erasures_after(self, count: int) -> Iterator[tuple[Event, Ranges]]:
        for event in self._reader.stream(self._reader.erased_stream, count, first_page=4):
            if not isinstance(event.body, ErasureApplied):
                raise codec.damaged(event.seq)
            yield event, Ranges(event.body.ranges)

    def _position(self, seq: int) -> LogPosition:
        return LogPosition(seq, self._reader.head_at(seq).link)
