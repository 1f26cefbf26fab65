"""Writing to one conversation: messages, summaries and pins."""

from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar

from deedlog.conversations import message_pages
from deedlog.events import messages
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import MessageAdded, MessagePinned, NoteAdded, SummaryAdded, owner_of
from deedlog.events.envelope import Batch
from deedlog.events.errors import Erased, InvalidInput, VersionConflict, WrongUser
from deedlog.events.limits import check_count
from deedlog.events.message_input import Item, NewMessage
from deedlog.events.messages import Message
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Appended, Transaction, Writer

T = TypeVar("T")

_MOST_READS_KEPT = 100_000


class ConversationFields(TypedDict):
    """The names that every event in a conversation's stream repeats."""

    conversation: str
    user: str | None
    shared: bool
    author: str | None


class ConversationWriter:
    """Writes to one conversation as one user, and refuses a user who does not own it.

    `lineage` reads the conversation. `writer` is a function, so that a read-only memory raises only when asked to
    write.
    """

    def __init__(
        self, lineage: Lineage, writer: Callable[[], Writer], user: str | None, first_reads: dict[bytes, int]
    ) -> None:
        self.lineage = lineage
        self.writer = writer
        self.has_begun = False
        self.message_type = MessageAdded  # An adapter chooses the one whose secrets are sealed.
        self.author: str | None = None  # A guest who writes in the owner's name.
        self._is_shared = False
        self._user = self._named = user
        self._unerased: dict[bytes, int] = {}
        self._first_read: int | None = None  # The head of the log before this writer's owner first read.
        self._has_read = self._has_read_all = False
        self._first_reads = first_reads  # The same for any handle of this memory, by conversation.

    def user(self) -> str | None:
        """The user that new events carry. Raises WrongUser if the conversation is another's."""
        self._notice_erasure()
        if not self.has_begun and (first := self.lineage.first_own_event()):
            owner = owner_of(first.body)
            if owner is not None and self._user not in (None, owner):
                raise WrongUser(
                    f"The conversation {self.lineage.name!r} belongs to another user. Nothing was read or written."
                )
            self._user, self.has_begun = self._user or owner, True
            self._is_shared = owner is None
        return self._user

    def fields(self) -> ConversationFields:
        """The fields that each new event of the conversation carries."""
        user = self.user()
        shared = self._is_shared and user is not None
        return {"conversation": self.lineage.name, "user": user, "shared": shared, "author": self.author}

    @property
    def known_user(self) -> str | None:
        """The user as of the last look. A batch from `stage` commits only if nothing has been erased since."""
        return self._user

    def _notice_erasure(self) -> None:
        """Forget who the owner is after any erasure, since the conversation's id may now be another user's."""
        reader = self.lineage.reader
        if (now := {reader.erased_stream: reader.erasures()}) != self._unerased:
            if self._unerased:
                self.has_begun, self._is_shared, self._user = False, False, self._named
                self.lineage.forget_origins()
            self._unerased = now

    def check_reply(self, reply: ReplyState) -> ReplyState:
        """Raise WrongUser if the reply is another user's. It can begin before its conversation has an owner."""
        if self.user() is None and not self.has_begun:
            self._user = reply.user
        if not self._is_shared and reply.user not in (None, self._user):
            raise WrongUser(f"The reply {reply.id!r} belongs to another user. Nothing was read or written.")
        return reply

    def readable(self) -> Lineage:
        """The conversation's history, if this user may read it now. To hand content out, use `read` or `snapshot`."""
        if self._user is not None:
            self.user()
        return self.lineage

    def read(self, query: Callable[[Lineage], T]) -> T:
        """What `query` finds in the history. Raises WrongUser even if another user began it during the read."""
        found = query(self.readable())
        self.readable()
        return found

    def snapshot(self) -> Lineage:
        """The history up to now, for a read that hands out its start before it has reached the end."""
        end = self.lineage.reader.head().seq  # Before the check, so that nothing that begins after it is read.
        return self.readable().at(end)

    def add(self, items: Sequence[Item], key: str | None, expected_version: int | None) -> Appended:
        """Append messages and notes as one batch.

        This is the hottest path, so it does not begin a transaction for each append. It keeps the count of erasures
        from its last look, and looks again only when the commit is refused.
        """
        writer, version = self.writer(), expected_version
        while True:
            if not self.has_begun:
                # Two users may be starting it at once. The loser has to look at who won.
                found = self.lineage.reader.version(self.lineage.stream)
                self.user()
                version = found if expected_version is None and not self.has_begun else expected_version
            unerased = self._unerased
            try:
                return writer.commit(self.stage(items, key, version), key)
            except VersionConflict:
                self._notice_erasure()
                if expected_version is not None and unerased == self._unerased:
                    raise
                version = expected_version

    def stage(self, items: Sequence[Item], key: str | None, expected_version: int | None) -> Batch:
        """The batch that `add` commits, for a caller that commits it along with others."""
        expected, name, stream, user = self._unerased, self.lineage.name, self.lineage.stream, self._user
        shared = self._is_shared and user is not None
        bodies = [
            self.message_type(
                conversation=name,
                user=user,
                shared=shared,
                author=self.author,
                message=i.message,
                time=i.time,
                metadata=i.metadata,
                pin=i.pin,
            )
            if isinstance(i, NewMessage)
            else NoteAdded(conversation=name, user=user, shared=shared, author=self.author, data=i.data, time=i.time)
            for i in items
        ]
        if expected_version is not None:
            expected = expected | {stream: check_count(expected_version, "expected_version")}
        return self.writer().prepare(bodies, key, expected, stream)

    def write_unless(self, is_done: Callable[[], bool], body: Callable[[ConversationFields], Body]) -> None:
        """Append one event to the conversation, unless `is_done` finds that it would change nothing."""

        def write(transaction: Transaction) -> None:
            transaction.version(self.lineage.stream)
            names = self.fields()
            if not is_done():
                transaction.append([body(names)])

        self.writer().transact(write)

    def summarize(
        self, summary: str | Message, first: int | None, last: int, key: str | None, read_at: int | None
    ) -> Appended:
        """Append a summary, unless a message that it covers was erased after the summary's writer may have read it."""
        lineage = self.lineage

        def write(transaction: Transaction) -> Appended:
            names, end = self.fields(), lineage.message(last)
            oldest = message_pages.stored_messages(lineage.oldest_first(None, 4))
            start = (next(oldest, end) if first is None else lineage.message(first)).seq
            if first is not None and start > last:
                raise InvalidInput(f"A summary cannot start at {start} and end at {last}. Nothing was written.")
            # Whoever knows of the message `last` has read at least that late.
            known = last if self._first_read is None else self._first_read
            if not self._has_read_all:  # Then the summary comes from another handle's read.
                known = min(known, self._first_reads.get(lineage.stream, known))
            known = known if read_at is None else read_at
            since = lineage.reader.erased_after(known)
            if since and (unseen := next((seq for seq in lineage.erased(first or 1, last) if seq in since), None)):
                self._has_read = False
                self._first_reads.pop(lineage.stream, None)
                raise Erased(
                    f"Event {unseen}, which the summary covers, has been erased, perhaps after it was read. Nothing "
                    "was written; read the messages again, and summarise them anew through the same handle, or give "
                    "read_at."
                )
            like = end.body.message if isinstance(end.body, MessageAdded) else {}
            message = messages.instruction(summary, like) if isinstance(summary, str) else summary
            return transaction.append([SummaryAdded(**names, message=message, first=start, last=last)], key=key)

        return self.writer().transact(write)

    def note_read(self, *, is_whole: bool) -> None:
        """Call this before handing out messages, from which a summary could be written.

        Only the first read counts, since a summary may come from that one however many follow. After a summary has been
        refused, the next read counts as the first.
        """
        if not self._has_read:
            self._first_read, self._has_read = self.lineage.reader.head().seq, True
            if len(self._first_reads) >= _MOST_READS_KEPT:
                self._first_reads.clear()
            self._first_reads.setdefault(self.lineage.stream, self._first_read)
        self._has_read_all |= is_whole

    def set_pin(self, seq: int, place: str | None, key: str | None = None) -> None:
        """Pin the message at `seq`, or with no `place` remove its pin."""

        def write(transaction: Transaction) -> None:
            pinned = MessagePinned(**self.fields(), target=self.lineage.message(seq).seq, place=place)
            transaction.append([pinned], key=key)

        self.writer().transact(write)
