"""Everything that only reads. It works the same now and at any offset."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Self, Unpack

from deedlog.conversations.why import Explanation, Question, why_message
from deedlog.conversations.why_effect import why_effect
from deedlog.events.errors import InvalidInput, ReadOnly, StoreError
from deedlog.events.event import Event
from deedlog.events.limits import check_count, check_name, check_optional_name
from deedlog.events.ports import Checkpoint
from deedlog.events.provider import Provider
from deedlog.evidence.bundling import write_bundle
from deedlog.evidence.heads import Heads, check_heads, sign_head
from deedlog.evidence.keys import PrivateKey, PublicKey
from deedlog.evidence.records import SignedHead
from deedlog.evidence.verifying import BundleReport
from deedlog.memory import checks
from deedlog.memory.conversation import Conversation
from deedlog.memory.listings import Listings
from deedlog.memory.record import Record
from deedlog.memory.run import Run
from deedlog.memory.selection import Filters, Selection
from deedlog.memory.stored_view import StoredView
from deedlog.projections.effect import EffectState
from deedlog.replay import streams
from deedlog.replay.changes import Change, changes
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress
from deedlog.replay.subscription import Subscription
from deedlog.replay.verify import Verification, verify, with_problems


class History(Listings):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release its files and connections. Nothing is left to flush."""
        self._parts.close()

    @property
    def tenant(self) -> str:
        """The tenant's name."""
        return self._parts.store.log.tenant

    @property
    def head(self) -> int:
        """The newest sequence number; 0 for an empty log."""
        return self._parts.reader.head().seq

    def position(self) -> tuple[int, str]:
        """The head and its link. Kept elsewhere, it is an anchor for `verify`."""
        head = self._parts.reader.head()
        return head.seq, head.link.hex()

    def at(self, offset: int | datetime) -> Self:
        """A read-only memory as it was at a sequence number, or just before anything was recorded after a time."""
        past = type(self)(self._parts.at(offset))
        past._parts.reader.upto  # noqa: B018  # Fixes the offset now, and refuses one past the end.
        return past

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        """A handle. The conversation begins with its first message, and then belongs to `user`."""
        return Conversation(self._parts, id, user)

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        """A handle. The run begins with its first write, and the same id resumes it."""
        return Run(self._parts, id, conversation, user)

    def record(self, id: str) -> Record:
        """A business record: the effects that name it, and its timeline."""
        return Record(self._parts, id)

    def view(self, name: str) -> StoredView:
        """One of the views that were given to `open`."""
        return StoredView(self._parts, name)

    def effect(self, key: str) -> EffectState | None:
        """What the log knows of one key: its approval, attempts and outcome."""
        return streams.effect(self._parts.reader, check_name(key, "key")).read()[0]

    def page_events(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        after: str | None = None,
        before: str | None = None,
        from_end: bool = False,
        **filters: Unpack[Filters],
    ) -> Page[Event]:
        """Takes the filters of `events`."""
        where = Paging(limit=limit, after=after, before=before, from_end=from_end)
        return Selection(**filters).page(self._parts.reader, Period(since, until), where)

    def why(
        self,
        about: int | str | None = None,
        *,
        conversation: str | None = None,
        context: int | None = None,
        key: str | None = None,
        providers: Iterable[Provider] = (),
    ) -> Explanation:
        """Why did the agent forget a message (its sequence number, or some of its words), or an effect's `key`?

        It is judged by the newest recorded context of `conversation`, or by the one at `context`.
        """
        if (about is None) == (key is None):
            raise InvalidInput("why takes a message's sequence number, some of its words, or key=.")
        question = Question(self._parts.views, check_optional_name(conversation, "conversation's id"), context)
        return (
            why_effect(question, check_name(key, "key"), providers) if about is None else why_message(question, about)
        )

    def changes(self, start: int | datetime, end: int | datetime | None = None) -> list[Change]:
        """The rows of every view that differ between two offsets. `end` defaults to the head."""
        parts = self._parts
        first, last = parts.reader.at(start), parts.reader.at(self.head if end is None else end)
        with closing(parts.store.scratch_views()) as scratch:
            return changes(first, last, parts.projections, scratch)

    def events(self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]) -> Iterator[Event]:
        """The events that pass every filter (types, conversation, run, record, key, user), oldest first."""
        return Selection(**filters).read(self._parts.reader, after, last)

    def subscribe(self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]) -> Subscription:
        """Like `events`, but it goes on with new events, from any process, until it is stopped.

        When resuming, give the `epoch` of the event `after`. If a restore has lost that event, it raises InvalidCursor.
        """
        seen_in = None if epoch is None else check_count(epoch, "epoch")
        return Subscription(self._parts.reader, check_count(after, "after"), Selection(**filters), seen_in)

    def verify(
        self,
        *,
        anchor: tuple[int, str] | None = None,
        signed: Heads | None = None,
        public_key: PublicKey | None = None,
        archives: bool = False,
        progress: Progress | None = None,
    ) -> Verification:
        """Check the chain, every body and the database. `anchor` is an earlier `position()`.

        The log must still hold the `signed` heads of `public_key`. `archives` reads every archived copy again.
        """
        known: dict[Checkpoint, str] = {}
        if anchor is not None:
            try:
                known[Checkpoint(check_count(anchor[0], "An anchor's head"), bytes.fromhex(anchor[1]))] = "the anchor"
            except (ValueError, TypeError, IndexError):
                raise InvalidInput("An anchor is a sequence number and its link in hexadecimal.") from None
        if signed is not None:
            known |= dict.fromkeys(check_heads(signed, public_key), "a signed head")
        elif public_key is not None:
            raise InvalidInput("A public key checks signed heads. Give those too.")
        if self._parts.reader.is_live:
            with suppress(StoreError, ReadOnly), self._parts.store.views.reading() as session:
                known = {
                    at: f"the view {slot.partition('@')[0]!r}" for slot, at in session.checkpoints().items()
                } | known
        result = verify(self._parts.reader, known, progress)
        return with_problems(result, checks.beyond_the_log(self._parts, archives=archives))

    def sign_head(self, key: PrivateKey) -> SignedHead:
        """Kept elsewhere, it lets `verify` catch a log that was cut short or rewritten from scratch."""
        return sign_head(self._parts.reader, key)

    def evidence(
        self,
        path: str | os.PathLike[str],
        *,
        key: PrivateKey,
        first: int = 1,
        last: int | None = None,
        conversation: str | None = None,
        progress: Progress | None = None,
    ) -> BundleReport:
        """Write a signed bundle of the events `first` to `last`, which can be verified without the store."""
        return write_bundle(self._parts.reader, path, key, first, last, conversation, progress)
