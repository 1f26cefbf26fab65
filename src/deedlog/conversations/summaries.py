"""Summaries and pins. Each rests on other messages, so its commit expects that no erasure came between."""

from deedlog.conversations import pages
from deedlog.conversations.scribe import Scribe
from deedlog.events.bodies import MessagePinned, SummaryAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.messages import Message
from deedlog.replay.lineage import Lineage
from deedlog.writer.writer import Appended


def add(scribe: Scribe, message: Message, first: int | None, last: int, key: str | None) -> Appended:
    reader, name, names = scribe.lineage.reader, scribe.lineage.name, scribe.names()
    # A lineage of its own, so that these looks do not pass for the summariser's reading.
    unerased, lineage = {reader.erased_stream: reader.erasures()}, Lineage(reader, name)
    end = lineage.message(last)
    start = (
        next(pages.stored_messages(lineage.oldest_first(None, 4)), end) if first is None else lineage.message(first)
    ).seq
    if first is not None and start > last:
        raise InvalidInput(f"A summary cannot start at {start} and end at {last}. Nothing was written.")
    # When the summary was written is not known. But one that could hold an erased message was written from
    # a reading that had it, and no reading since has found it gone.
    if unseen := next((seq for seq in lineage.erased(first or 1, last) if seq not in scribe.lineage.skipped), None):
        raise Erased(
            f"Event {unseen}, which the summary covers, has been erased, perhaps after it was read. "
            "Nothing was written; read the messages again through this memory, and summarise them anew."
        )
    body = SummaryAdded(**names, message=message, first=start, last=last)
    return scribe.writer().append([body], key=key, expected=unerased)


def pin(scribe: Scribe, seq: int, place: str | None, key: str | None) -> None:
    lineage = scribe.lineage
    unerased = {lineage.reader.erased_stream: lineage.reader.erasures()}
    body = MessagePinned(**scribe.names(), target=lineage.message(seq).seq, place=place)
    scribe.writer().append([body], key=key, expected=unerased)
