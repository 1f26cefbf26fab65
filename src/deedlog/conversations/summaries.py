"""Summaries and pins. Each rests on other messages, so its commit expects that no erasure came between."""

from itertools import takewhile

from deedlog.conversations import pages
from deedlog.conversations.scribe import Scribe
from deedlog.events import messages
from deedlog.events.bodies import MessageAdded, MessagePinned, SummaryAdded
from deedlog.events.custody import ErasureApplied
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.messages import Message
from deedlog.events.ranges import Ranges
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Appended


class Reading:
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


def add(
    scribe: Scribe,
    summary: str | Message,
    first: int | None,
    last: int,
    key: str | None,
    reading: Reading,
    read_at: int | None,
) -> Appended:
    lineage, reader, names = scribe.lineage, scribe.lineage.reader, scribe.names()
    unerased = {reader.erased_stream: reader.erasures()}
    end = lineage.message(last)
    start = (
        next(pages.stored_messages(lineage.oldest_first(None, 4)), end) if first is None else lineage.message(first)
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
    return scribe.writer().append([body], key=key, expected=unerased)


def _erased_after(reader: Reader, seq: int) -> Ranges:
    later = takewhile(lambda event: event.seq > seq, reader.stream_newest_first(reader.erased_stream, 4))
    return Ranges(pair for event in later if isinstance(event.body, ErasureApplied) for pair in event.body.ranges)


def pin(scribe: Scribe, seq: int, place: str | None, key: str | None) -> None:
    lineage = scribe.lineage
    unerased = {lineage.reader.erased_stream: lineage.reader.erasures()}
    body = MessagePinned(**scribe.names(), target=lineage.message(seq).seq, place=place)
    scribe.writer().append([body], key=key, expected=unerased)
