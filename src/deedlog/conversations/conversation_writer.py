"""Writing to one conversation: messages, summaries and pins."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TypedDict

from deedlog.conversations import message_pages
from deedlog.events import messages
from deedlog.events.bodies import Body, MessageAdded, MessagePinned, NoteAdded, SummaryAdded, owner_of
from deedlog.events.envelope import Batch
from deedlog.events.errors import Erased, InvalidInput, VersionConflict, WrongUser
from deedlog.events.limits import check_count
from deedlog.events.log_events import ErasureApplied
from deedlog.events.message_input import Item, NewMessage
from deedlog.events.messages import Message
from deedlog.events.ranges import Ranges
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Appended, Writer, retrying

# --- Appending to one conversation, as its user.


class ConversationFields(TypedDict):
    conversation: str
    user: str | None
    shared: bool
    author: str | None


class ConversationWriter:
    def __init__(self, lineage: Lineage, writer: Callable[[], Writer], user: str | None) -> None:
        self.lineage = lineage
        self.writer = writer
        self.has_begun = False
        self.message_type = MessageAdded  # An adapter chooses the one whose secrets are sealed.
        self.author: str | None = None  # A guest who writes in the owner's name.
        self._is_shared = False
        self._user = self._named = user
        self._unerased: dict[bytes, int] = {}

    def user(self) -> str | None:
        """The user that new events carry. Once the first event is known, only an erasure can change it."""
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

    def names(self) -> ConversationFields:
        """What each new event of the conversation carries."""
        user = self.user()
        shared = self._is_shared and user is not None
        return {"conversation": self.lineage.name, "user": user, "shared": shared, "author": self.author}

    @property
    def known_user(self) -> str | None:
        """As of the last look. A batch from `stage` commits only if that still holds."""
        return self._user

    def _notice_erasure(self) -> None:
        """After one, the conversation's name may be another user's."""
        reader = self.lineage.reader
        if (now := {reader.erased_stream: reader.erasures()}) != self._unerased:
            if self._unerased:
                self.has_begun, self._is_shared, self._user = False, False, self._named
                self.lineage.forget_origins()
            self._unerased = now

    def check_reply(self, reply: ReplyState) -> ReplyState:
        """A reply can begin before its conversation has an owner."""
        if self.user() is None and not self.has_begun:
            self._user = reply.user
        if not self._is_shared and reply.user not in (None, self._user):
            raise WrongUser(f"The reply {reply.id!r} belongs to another user. Nothing was read or written.")
        return reply

    def readable(self) -> Lineage:
        if self._user is not None:
            self.user()
        return self.lineage

    def add(self, items: Sequence[Item], key: str | None, expected_version: int | None) -> Appended:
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

    def write_unless(self, is_so: Callable[[], bool], body: Callable[[ConversationFields], Body]) -> None:
        writer, lineage = self.writer(), self.lineage

        def once() -> None:
            version, names = lineage.reader.version(lineage.stream), self.names()
            if not is_so():
                writer.append([body(names)], expected={lineage.stream: version})
            else:
                writer.confirm()

        retrying(once)


# --- Summaries and pins. Each rests on other messages, so its commit expects that no erasure came between.


class FirstRead:
    """When one handle's owner may have read the conversation: `head` is the end of the log before its first read.

    A later read does not move it, since a summary may have been written from the earlier one. Only after a summary
    has been refused does the next read count as the first.
    """

    def __init__(self) -> None:
        self.head: int | None = None
        self.is_fixed = False

    def begin(self, reader: Reader) -> None:
        if not self.is_fixed:
            self.head, self.is_fixed = reader.head().seq, True


def add_summary(
    chat_writer: ConversationWriter,
    summary: str | Message,
    first: int | None,
    last: int,
    key: str | None,
    reading: FirstRead,
    read_at: int | None,
) -> Appended:
    lineage, reader, names = chat_writer.lineage, chat_writer.lineage.reader, chat_writer.names()
    unerased = {reader.erased_stream: reader.erasures()}
    end = lineage.message(last)
    start = (
        next(message_pages.stored_messages(lineage.oldest_first(None, 4)), end)
        if first is None
        else lineage.message(first)
    ).seq
    if first is not None and start > last:
        raise InvalidInput(f"A summary cannot start at {start} and end at {last}. Nothing was written.")
    # Whoever knows of the message `last` has read at least that late.
    known = next(each for each in (read_at, reading.head, last) if each is not None)
    since = _erased_after(reader, known)
    if since and (unseen := next((seq for seq in lineage.erased(first or 1, last) if seq in since), None)):
        reading.is_fixed = False
        raise Erased(
            f"Event {unseen}, which the summary covers, has been erased, perhaps after it was read. Nothing was "
            "written; read the messages again, and summarise them anew through the same handle, or give read_at."
        )
    like = end.body.message if isinstance(end.body, MessageAdded) else {}
    message = messages.instruction(summary, like) if isinstance(summary, str) else summary
    body = SummaryAdded(**names, message=message, first=start, last=last)
    return chat_writer.writer().append([body], key=key, expected=unerased)


def _erased_after(reader: Reader, seq: int) -> Ranges:
    later = takewhile(lambda event: event.seq > seq, reader.stream_newest_first(reader.erased_stream, 4))
    return Ranges(pair for event in later if isinstance(event.body, ErasureApplied) for pair in event.body.ranges)


def set_pin(chat_writer: ConversationWriter, seq: int, place: str | None, key: str | None) -> None:
    lineage = chat_writer.lineage
    unerased = {lineage.reader.erased_stream: lineage.reader.erasures()}
    body = MessagePinned(**chat_writer.names(), target=lineage.message(seq).seq, place=place)
    chat_writer.writer().append([body], key=key, expected=unerased)
