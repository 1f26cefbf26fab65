"""Reading a message or a fact out of the log, as text."""

import json
import re
from collections.abc import Iterator

from deedlog.events import messages
from deedlog.events.bodies import MessageAdded
from deedlog.events.event import Event
from deedlog.events.facts import FactStated
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.recall.settings import IndexPolicy, Passage
from deedlog.replay.reader import Reader

_LABEL = re.compile(r"(?:\[[^]\n]{1,40}\] )?([^\W\d_][\w.'-]{0,30}(?: [^\W\d_][\w.'-]{0,30}){0,2}): +(?=\S)")


def event_at(reader: Reader, seq: int) -> Event | None:
    return next(iter(reader.page(seq - 1, seq, 1)), None) if seq > 0 else None


def passage_of(event: Event, policy: IndexPolicy) -> Passage | None:
    """None unless it is a message that is worth indexing."""
    if not isinstance(body := event.body, MessageAdded) or (body.metadata or {}).get("recall") is False:
        return None
    message = body.message
    role, text = messages.role(message), messages.text(message)
    if role in policy.skip_roles or (role == "tool" and len(text) > policy.tool_chars):
        return None
    if messages.uses_tools(message):
        text = "\n".join(filter(None, _with_tools(message, policy)))
    if not text.strip():
        return None
    text, name = messages.well_formed(text), messages.speaker(message)
    speaker = messages.well_formed(name[:100]) if name else labelled(text)[0]
    return Passage(
        seq=event.seq,
        text=text,
        role=role,
        speaker=None if role == "tool" else speaker,
        time=body.time or event.time,
        conversation=body.conversation,
        user=body.user,
    )


def labelled(text: str) -> tuple[str | None, str]:
    """The name in "Ann Lee: hello", and the rest."""
    if (found := _LABEL.match(text)) and not any(word[0].islower() for word in found[1].split()):
        return found[1], text[found.end() :]
    return None, text


def said(passage: Passage) -> str:
    """The text without its speaker's label, so that both ways of naming a speaker rank alike."""
    label, rest = labelled(passage.text)
    return rest if label is not None and label == passage.speaker else passage.text


def wording(topic: str | None, text: str) -> str:
    return str(messages.well_formed(text if topic is None else f"{topic}: {text}"))


def meaning_of(event: Event, policy: IndexPolicy) -> str | None:
    """What is embedded."""
    if isinstance(event.body, FactStated):
        return wording(event.body.topic, event.body.text)
    passage = passage_of(event, policy)
    return said(passage) if passage else None


def _with_tools(message: messages.Message, policy: IndexPolicy) -> Iterator[str]:
    """A turn may carry long results and arguments beside its own words."""
    for part in messages.parts(message):
        if part.kind in CALLS:
            arguments = json.dumps(messages.arguments_of(part), ensure_ascii=False)
            if len(arguments) <= policy.tool_chars:
                yield f"{part.name} {arguments}"
        elif part.kind == "plain" or (part.kind in RESULTS and len(part.text) <= policy.tool_chars):
            yield part.text
