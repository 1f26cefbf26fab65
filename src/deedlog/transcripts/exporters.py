"""The formats of `deedlog export`: the log's events, OpenAI's message lists and Markdown."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from deedlog.events import codec, messages
from deedlog.events.conversation_events import MessageAdded, NoteAdded
from deedlog.events.envelope import Entry
from deedlog.events.errors import CorruptLog
from deedlog.events.messages import Message
from deedlog.memory.conversation_handle import Conversation, conversation_writer_of
from deedlog.replay.reader import Reader
from deedlog.transcripts.readability import Readability

# Control characters but tab and newline, line separators, direction overrides and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BACKTICKS = re.compile("`+")
_SHOWN_BLOCKS = ("text", "input_text", "output_text", "tool_use", "toolCall", "tool_result")


def export_events(reader: Reader) -> Iterator[str]:
    """A line of JSON for each event, with its exact body and all the fields that its link covers.

    Bodies are not decoded or checked, so that a damaged log can be taken elsewhere and examined.
    """
    end, after, previous = reader.head().seq, 0, reader.log.identity.first_link
    while entries := _page(reader, after, end):
        for entry in entries:
            yield json.dumps(_fields(entry, previous)) + "\n"
            after, previous = entry.seq, entry.link
    if after < end:
        raise codec.damaged(after + 1)


def export_openai(chats: Iterable[Conversation]) -> Iterator[str]:
    """A line of JSON for each conversation, with every message as it went in.

    The output is ASCII, which can hold half of a surrogate pair and cannot hold anything that a terminal would obey.
    """
    for chat in chats:
        lineage = conversation_writer_of(chat).snapshot()
        # Without its user, a conversation would come back as one that is shared.
        owner = lineage.owner()
        user = "" if owner is None else f'"user": {json.dumps(owner)}, '
        yield f'{{"id": {json.dumps(chat.id)}, {user}"messages": ['
        separator, readability = "", Readability()
        for event in lineage.oldest_first():
            if isinstance(event.body, MessageAdded):
                yield separator + json.dumps(event.body.message)
                separator = ", "
                readability.add(event.body.message)
        # Without "verbatim", an import would refuse messages from which it can read no text.
        yield '], "verbatim": true}\n' if readability.is_poor else "]}\n"


def export_markdown(chats: Iterable[Conversation]) -> Iterator[str]:
    """Conversations for people to read. All stored text is in code spans and fences, so none acts as markup."""
    for chat in chats:
        yield f"# {_span(chat.id)}\n\n"
        if isinstance(title := chat.metadata().get("title"), str) and title:
            yield f"Title: {_span(title)}\n\n"
        if (state := chat.state()) and state.parent is not None:
            yield f"Forked from {_span(state.parent)} at event {state.forked_at}.\n\n"
        for event in conversation_writer_of(chat).snapshot().oldest_first():
            if isinstance(body := event.body, MessageAdded):
                yield from _message(body.message, _when(event.seq, body.time or event.time))
            elif isinstance(body, NoteAdded):
                yield f"## Note ({_when(event.seq, body.time or event.time)})\n\n{_fenced(body.data)}"


def _page(reader: Reader, after: int, end: int) -> list[Entry]:
    try:
        return reader.log.read(after, end)
    except CorruptLog:
        return reader.bare.read(after, end)  # A body that is gone without cause is written as null.


def _fields(entry: Entry, previous: bytes) -> dict[str, object]:
    return {
        "seq": entry.seq,
        "epoch": entry.epoch,
        "ends_batch": bool(entry.ends_batch),
        "stream": entry.stream.hex(),
        "version": entry.version,
        "type": entry.type,
        "schema": entry.schema,
        "time_us": entry.time_us,
        "key_digest": None if entry.key_digest is None else entry.key_digest.hex(),
        "body_digest": entry.body_digest.hex(),
        "previous_link": previous.hex(),
        "link": entry.link.hex(),
        # A string, because parsing and writing it again would not give the bytes that were hashed.
        "body": None if entry.body is None else entry.body.decode(errors="surrogateescape"),
    }


def _message(message: Message, when: str) -> Iterator[str]:
    name = messages.speaker(message)
    speaker = _span(messages.role(message)) + (f" {_span(name)}" if name else "")
    yield f"## {speaker} ({when})\n\n"
    for id in filter(None, messages.answered_ids(message)):
        yield f"Result of {_span(id)}:\n\n"
    text, calls = messages.text(message), messages.calls(message)
    if text:
        yield _fenced(text)
    for call in calls:
        yield f"Calls {_span(call.name)} as {_span(call.id)}:\n\n{_fenced(call.arguments)}"
    if not text and not calls:
        yield _fenced(message)  # A shape that is not known is shown whole.
    else:
        kinds = (block.get("type") for block in messages.blocks(message))
        if hidden := [_span(kind) for kind in kinds if isinstance(kind, str) and kind not in _SHOWN_BLOCKS]:
            yield f"Not shown: {', '.join(hidden)}.\n\n"


def _when(seq: int, time: datetime) -> str:
    return f"event {seq}, {time.replace(tzinfo=None).isoformat(timespec='seconds')}Z"


def _fenced(value: Any) -> str:
    is_text = isinstance(value, str)
    text = visible(value.replace("\r\n", "\n") if is_text else json.dumps(value, ensure_ascii=False))
    fence = "`" * max(3, _longest_run(text) + 1)
    # Indented, so that it cannot pass for a heading to someone who reads the source either. Markdown takes it off.
    lines = "".join(f"  {line}\n" if line else "\n" for line in text.split("\n"))
    return f"  {fence}{'text' if is_text else 'json'}\n{lines}  {fence}\n\n"


def _span(text: str) -> str:
    text = visible(text).replace("\n", "\\n")
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " * ("`" in text or not text)
    return f"{ticks}{padding}{text}{padding}{ticks}"


def visible(text: str) -> str:
    """The text with whatever a terminal would obey escaped. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _longest_run(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)
