"""The methods of a memory that only read. They work the same now and at any offset."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from typing import Self, Unpack

from msgspec.structs import replace

from deedlog.conversations.explanations import Explanation, Question, why_effect, why_message
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, ReadOnly, StoreError
from deedlog.events.limits import check_choices, check_count, check_name, check_optional_name
from deedlog.events.ports import LogPosition
from deedlog.events.provider import Provider
from deedlog.memory import health
from deedlog.memory.handles import Conversation, Record, Run, StoredView
from deedlog.memory.runtime import Runtime
from deedlog.projections.conversation_state import (
    CONVERSATION_VIEW,
    CONVERSATIONS,
    OBSERVED,
    REPLIES,
    ConversationState,
    ObservedCalls,
    ReplyState,
)
from deedlog.projections.effect_state import EFFECTS, PENDING, Approval, EffectState
from deedlog.projections.projection import Projection, State, Table
from deedlog.projections.record_state import BUSINESS_VIEW, RECORDS, RecordState
from deedlog.projections.run_state import EXECUTION_VIEW, RUNS, RunState
from deedlog.recovery.bundles import BundleReport, write_bundle
from deedlog.recovery.signatures import Heads, PrivateKey, PublicKey, SignedHead, check_heads, sign_head
from deedlog.replay import paging, streams, subscriptions
from deedlog.replay.event_filters import EventFilter, Filters
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import Change, changes
from deedlog.replay.subscriptions import Subscription
from deedlog.replay.verification import Verification, verify, with_problems

Statuses = str | Iterable[str] | None

_STATUSES = {
    "conversations": ("open", "closed"),
    "runs": ("running", "completed", "failed", "cancelled"),
    "effects": (*PENDING, "succeeded", "failed", "denied", "expired"),
    "records": ("pending", "settled"),
    "replies": ("streaming", "completed", "cancelled", "abandoned"),
    "observed": ("observed",),
    "approvals": ("waiting", "granted", "denied", "expired"),
}


class ListMethods:
    """The part of `Memory` that lists the rows of the built-in views."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def approval(self, approval_id: str) -> Approval:
        """One request for approval, with its arguments and any decision."""
        state, _ = streams.effect(
            self._runtime.reader, streams.key_of_approval(self._runtime.reader, approval_id)
        ).require()
        return next(approval for approval in self._approvals_of(state) if approval.id == approval_id)

    def conversations(self, status: Statuses = None, *, limit: int | None = None) -> list[ConversationState]:
        """A summary of each conversation, oldest first."""
        return self._list(CONVERSATION_VIEW, CONVERSATIONS, status, limit)

    def runs(self, status: Statuses = None, *, limit: int | None = None) -> list[RunState]:
        """The state of each run, oldest first."""
        return self._list(EXECUTION_VIEW, RUNS, status, limit)

    def effects(self, status: Statuses = None, *, limit: int | None = None) -> list[EffectState]:
        """The state of each effect, oldest first."""
        return self._list(EXECUTION_VIEW, EFFECTS, status, limit)

    def observed(self, *, limit: int | None = None) -> list[ObservedCalls]:
        """The conversations whose messages hold tool calls."""
        return self._list(EXECUTION_VIEW, OBSERVED, None, limit)

    def records(self, status: Statuses = None, *, limit: int | None = None) -> list[RecordState]:
        """The state of each business record, oldest first."""
        return self._list(BUSINESS_VIEW, RECORDS, status, limit)

    def approvals(self, status: Statuses = "waiting", *, limit: int | None = None) -> list[Approval]:
        """The approvals that wait for a decision, or those of another status. None gives all."""
        wanted = _statuses(status, "approvals")
        effects = self._runtime.views.states(
            EXECUTION_VIEW, EFFECTS, ["awaiting_approval"] if wanted == ["waiting"] else []
        )
        found = (
            each for effect in effects for each in self._approvals_of(effect) if not wanted or each.status in wanted
        )
        return list(islice(found, _limit(limit)))

    def replies(self, status: Statuses = None, *, limit: int | None = None) -> list[ReplyState]:
        """Streamed replies, without their text."""
        wanted = _statuses(status, "replies")
        stored = self._runtime.views.states(CONVERSATION_VIEW, REPLIES, wanted and [*wanted, "streaming"])
        found = (subscriptions.reply_by_the_clock(self._runtime.reader, each) for each in stored)
        return list(islice((each for each in found if not wanted or each.status in wanted), _limit(limit)))

    def page_conversations(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[ConversationState]:
        """A page of conversations, in the order that they began. `since` and `until` apply to their beginnings."""
        statuses, period = _statuses(status, "conversations"), Period(since, until)
        return paging.page_of_rows(
            self._runtime.views, CONVERSATION_VIEW, CONVERSATIONS, statuses, user, period, **where
        )

    def page_runs(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[RunState]:
        """A page of runs, with cursors as in `page_conversations`."""
        statuses, period = _statuses(status, "runs"), Period(since, until)
        return paging.page_of_rows(self._runtime.views, EXECUTION_VIEW, RUNS, statuses, user, period, **where)

    def counts(self, *, progress: Progress | None = None) -> dict[str, dict[str, int]]:
        """For each table of each view, the number of rows of each status."""
        views = self._runtime.views
        views.catch_up(views.projections, progress)
        return {
            table.name: views.count(each, table)
            for each in views.projections
            for table in each.tables
            if not table.is_index
        }

    def digests(self) -> dict[str, str]:
        """A hash of each view's rows, equal for equal rows on any store."""
        views = self._runtime.views
        views.catch_up(views.projections)
        return {projection.name: views.digest(projection) for projection in views.projections}

    def _approvals_of(self, effect: EffectState) -> Iterator[Approval]:
        reader = self._runtime.reader
        for approval in effect.approvals:
            may_lapse = approval.expires_at is not None and reader.is_live
            yield replace(approval, status=effect.standing_of(approval, reader.now())) if may_lapse else approval

    def _list(self, projection: Projection, table: Table[State], status: Statuses, limit: int | None) -> list[State]:
        return list(islice(self._runtime.views.states(projection, table, _statuses(status, table.name)), _limit(limit)))


def _statuses(status: Statuses, of: str) -> list[str]:
    return check_choices(status, f"status of {of}", _STATUSES[of])


def _limit(limit: int | None) -> int | None:
    return None if limit is None else check_count(limit, "limit")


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
        """A read-only memory as it was at a sequence number, or just before anything was recorded after a time."""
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
        return EventFilter(**filters).page(self._runtime.reader, Period(since, until), where)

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
        """The events that pass every filter (types, conversation, run, record, key, user), oldest first."""
        return EventFilter(**filters).read(self._runtime.reader, after, last)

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
        return with_problems(result, health.problems_beyond_the_log(self._runtime, archives=archives))

    def sign_head(self, key: PrivateKey) -> SignedHead:
        """Sign the head. If you keep it elsewhere, `verify` can catch a log that was cut short or rewritten."""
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
        """Write a signed bundle of the events `first` to `last`, which can be verified without the store."""
        return write_bundle(self._runtime.reader, path, key, first, last, conversation, progress)
