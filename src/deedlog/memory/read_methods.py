"""The methods of a memory that only read. They work the same now and at any offset."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Self, Unpack, get_args

from deedlog.conversations import usage
from deedlog.conversations.explanations import Explanation, Question, why_effect, why_message
from deedlog.conversations.usage import Grouping, Usage
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, ReadOnly, StoreError
from deedlog.events.limits import check_choices, check_count, check_name, check_optional_name
from deedlog.events.ports import LogPosition
from deedlog.events.provider import Provider
from deedlog.memory import health
from deedlog.memory.conversation_handle import Conversation
from deedlog.memory.list_methods import ListMethods
from deedlog.memory.run_handle import Run
from deedlog.memory.view_handles import Record, StoredView
from deedlog.projections.effect_state import EffectState
from deedlog.recovery.bundles import BundleReport, write_bundle
from deedlog.recovery.signatures import Heads, PrivateKey, PublicKey, SignedHead, check_heads, sign_head
from deedlog.replay import streams
from deedlog.replay.event_filters import EventFilter, Filters
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import Change, changes
from deedlog.replay.subscriptions import Subscription
from deedlog.replay.verification import Verification, verify, with_problems


class ReadMethods(ListMethods):
    """The part of `Memory` that gives out handles, reads events and verifies."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the memory's files and connections. Nothing is left to flush."""
        self._runtime.close()

    @property
    def tenant(self) -> str:
        """The tenant's name."""
        return self._runtime.store.log.tenant

    @property
    def head(self) -> int:
        """The newest sequence number; 0 for an empty log."""
        return self._runtime.reader.head().seq

    def position(self) -> tuple[int, str]:
        """The head and its link. If you keep them elsewhere, `verify` can later take them as an anchor."""
        head = self._runtime.reader.head()
        return head.seq, head.link.hex()

    def at(self, offset: int | datetime) -> Self:
        """A read-only memory as it was at a sequence number, or just before anything was recorded after a time.

        Statuses are those that had been recorded, so no approval lapses there. Reading one conversation or run reads
        only its events, and a list folds only the items that have changed since. Your own views, `digests` and
        `changes` fold the log up to the offset into a temporary file, which goes when the replay is closed or dropped.
        """
        past = self._runtime.at(offset)
        past.reader.upto  # noqa: B018  # Fixes the offset now, and refuses one past the end.
        return type(self)(past)

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        """A handle on a conversation. It begins with its first message, and then belongs to `user`."""
        return Conversation(self._runtime, id, user)

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        """A handle on a run. It begins with its first write, and the same id resumes it."""
        return Run(self._runtime, id, conversation, user)

    def record(self, id: str) -> Record:
        """A business record: the effects that name it, and its timeline."""
        return Record(self._runtime, id)

    def view(self, name: str) -> StoredView:
        """One of the views that were given to `open`."""
        return StoredView(self._runtime, name)

    def effect(self, key: str) -> EffectState | None:
        """What the log knows of one key: its approval, attempts and outcome."""
        return streams.effect(self._runtime.reader, check_name(key, "key")).read()[0]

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
        """A page of events. It takes the filters of `events`."""
        where = Paging(limit=limit, after=after, before=before, from_end=from_end)
        return EventFilter(**filters).page(
            self._runtime.reader, self._runtime.event_queries, Period(since, until), where
        )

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

        It is judged by the newest recorded context of `conversation`, by default the message's own, or by the one at
        `context`. Searching for words may read the whole log.

        For the verdict "left_out", the `rule` is "budget", "summarized", "orphan", "thinking" (the words are in a
        thinking block that was left out), "later" (it was stored after the context) or "other_conversation".

        For an effect, only the log is consulted unless you give `providers`. Its result is taken to be the first later
        result of a call with its name and arguments, or any later message that names its key or receipt. If the
        conversation has neither, the verdict is "never_stored".
        """
        if (about is None) == (key is None):
            raise InvalidInput("why takes a message's sequence number, some of its words, or key=.")
        question = Question(self._runtime.views, check_optional_name(conversation, "conversation's id"), context)
        return (
            why_effect(question, check_name(key, "key"), providers) if about is None else why_message(question, about)
        )

    def changes(self, start: int | datetime, end: int | datetime | None = None) -> list[Change]:
        """The rows of every view that differ between two offsets. `end` defaults to the head."""
        runtime = self._runtime
        first, last = runtime.reader.at(start), runtime.reader.at(self.head if end is None else end)
        with closing(runtime.store.scratch_views()) as scratch:
            return changes(first, last, runtime.projections, scratch)

    def events(self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]) -> Iterator[Event]:
        """The events that pass every filter (types, conversation, run, record, key, user), oldest first.

        They are found through an index, unless the views cannot be read or written. For a fork, `conversation` gives
        only its own events.
        """
        return EventFilter(**filters).read(self._runtime.reader, self._runtime.event_queries, after, last)

    def usage(
        self,
        *,
        per: Grouping = "model",
        user: str | None = None,
        conversation: str | None = None,
        run: str | None = None,
    ) -> list[Usage]:
        """The model calls and tokens that messages record, summed `per` "model", "run", "conversation" or "user".

        Input includes cached tokens, and output includes reasoning. A forgotten message no longer counts. Without
        `user` or `conversation`, all messages are read.
        """
        check_choices(per or "", "grouping", get_args(Grouping))
        events = self.events(types=usage.TYPES, user=user, conversation=conversation)
        return usage.sum_usage(events, per, check_optional_name(run, "run's id"))

    def subscribe(self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]) -> Subscription:
        """Like `events`, but it goes on with new events, from any process, until it is stopped.

        When resuming, give the `epoch` of the event `after`. If a restore has lost that event, it raises InvalidCursor.
        """
        seen_in = None if epoch is None else check_count(epoch, "epoch")
        return Subscription(self._runtime.reader, check_count(after, "after"), EventFilter(**filters), seen_in)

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

        It also checks that no sequence number, trigger or index is missing, and on SQLite runs the integrity and
        foreign key checks. A body that is gone without an erasure or a confirmed archive is a failure. So is an event
        that a finished erasure has missed, which `finish_erasures` then takes.
        """
        known: dict[LogPosition, str] = {}
        if anchor is not None:
            try:
                known[LogPosition(check_count(anchor[0], "An anchor's head"), bytes.fromhex(anchor[1]))] = "the anchor"
            except (ValueError, TypeError, IndexError):
                raise InvalidInput("An anchor is a sequence number and its link in hexadecimal.") from None
        if signed is not None:
            known |= dict.fromkeys(check_heads(signed, public_key), "a signed head")
        elif public_key is not None:
            raise InvalidInput("A public key checks signed heads. Give those too.")
        if self._runtime.reader.is_live:
            with suppress(StoreError, ReadOnly), self._runtime.store.views.reading() as session:
                known = {
                    at: f"the view {slot.partition('@')[0]!r}" for slot, at in session.checkpoints().items()
                } | known
        result = verify(self._runtime.reader, known, progress)
        if result.ok and self._runtime.reader.is_live:
            result = with_problems(result, self._runtime.selectors.problems(archives=archives))
        return with_problems(result, health.problems_beyond_the_log(self._runtime, archives=archives))

    def sign_head(self, key: PrivateKey) -> SignedHead:
        """Sign the head. If you keep it elsewhere, `verify` can catch a log that was cut short or rewritten.

        `key` names an Ed25519 key in a PEM file without a passphrase, as `deedlog.generate_key` and `openssl genpkey
        -algorithm ed25519` write it. Keep each tenant's heads in a file of their own.
        """
        return sign_head(self._runtime.reader, key)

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
        """Write a signed bundle of the events `first` to `last`, which can be verified without the store.

        With `conversation`, it has the bodies of only that conversation's own events, contexts, replies, runs and
        effects. The rest are withheld, including what a fork shares with its parent, but their envelopes show types and
        times. A bundle never holds the tenant's hashing secret.
        """
        return write_bundle(self._runtime.reader, path, key, first, last, conversation, progress)
