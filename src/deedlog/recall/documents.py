"""Turns a message or a fact into text, and that text into a document for the search index.

A document holds no text: only keyed digests of the words, and a few flags called traits.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b

from deedlog.events import messages
from deedlog.events.clock import to_us
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.envelope import Identity
from deedlog.events.fact_events import FactStated
from deedlog.events.framework_events import SessionTrimmed
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.events.search_ports import TERM_BYTES, Document, Term
from deedlog.recall import terms
from deedlog.recall.configuration import IndexPolicy, Passage
from deedlog.recall.terms import Words, date_terms_of, words
from deedlog.replay.reader import Reader

_LABEL = re.compile(r"(?:\[[^]\n]{1,40}\] )?([^\W\d_][\w.'-]{0,30}(?: [^\W\d_][\w.'-]{0,30}){0,2}): +(?=\S)")

# Special terms start with a space, so that no word of a text can be mistaken for one.
ANYTHING, FACT = " anything", " fact"

# Traits: the flags that ranking reads from a document.
ASKS, ENDS_ASKING, TELLS_TIME, NAMES, SPECIFIC, OF_SELF, OF_LISTENER = (2 << bit for bit in range(7))

_NO_WORDS = Words([], [], [])
_ROOT_LETTERS = 4
_TIME_STEMS = frozenset(map(terms.stem, terms.TIME_WORDS))
_CAPITALISED = re.compile(r"""(?<=[a-z] )["']?[A-Z][a-z]""")
_SPECIFIC = re.compile('[0-9"`\u201c]')


def event_at(reader: Reader, seq: int) -> Event | None:
    return next(iter(reader.page(seq - 1, seq, 1)), None) if seq > 0 else None


def passage_of(event: Event, policy: IndexPolicy) -> Passage | None:
    """An event's message as a passage. None if the event is no message, or the message is not to be indexed."""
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
    speaker = messages.well_formed(name[:100]) if name else split_speaker_label(text)[0]
    return Passage(
        seq=event.seq,
        text=text,
        role=role,
        speaker=None if role == "tool" else speaker,
        time=body.time or event.time,
        conversation=body.conversation,
        user=body.user,
    )


def split_speaker_label(text: str) -> tuple[str | None, str]:
    """Split a text like "Ann Lee: hello" into the name and the rest. The name is None if there is no label."""
    if (found := _LABEL.match(text)) and not any(word[0].islower() for word in found[1].split()):
        return found[1], text[found.end() :]
    return None, text


def text_without_label(passage: Passage) -> str:
    """The text without its speaker's label, so that both ways of naming a speaker rank alike."""
    label, rest = split_speaker_label(passage.text)
    return rest if label is not None and label == passage.speaker else passage.text


def fact_text(topic: str | None, text: str) -> str:
    return str(messages.well_formed(text if topic is None else f"{topic}: {text}"))


def embedding_text(event: Event, policy: IndexPolicy) -> str | None:
    """The text of a message or a fact that is given to the embedder."""
    if isinstance(event.body, FactStated):
        return fact_text(event.body.topic, event.body.text)
    passage = passage_of(event, policy)
    return text_without_label(passage) if passage else None


def _with_tools(message: messages.Message, policy: IndexPolicy) -> Iterator[str]:
    """The text of a message that uses tools, leaving out long results and long arguments."""
    for part in messages.parts(message):
        if part.kind in CALLS:
            arguments = json.dumps(messages.arguments_of(part), ensure_ascii=False)
            if len(arguments) <= policy.tool_chars:
                yield f"{part.name} {arguments}"
        elif part.kind == "plain" or (part.kind in RESULTS and len(part.text) <= policy.tool_chars):
            yield part.text


def speaker_term(word: str) -> str:
    return f" speaker {word}"


def root_term(word: str) -> str | None:
    """A term for a word's first letters, or None for a short word.

    It is shared by "photo" and "photography", by a word and its misspelling, and by inflections in other languages.
    """
    return f" root {word[:_ROOT_LETTERS]}" if len(word) >= _ROOT_LETTERS and word.isalpha() else None


class Digests:
    """Makes the index's terms and documents for one log.

    The digests are keyed by the log's secret, so the index alone says nothing of what was said or by whom.
    """

    def __init__(self, identity: Identity) -> None:
        def term(word: str) -> Term:
            return blake2b(word.encode(), digest_size=TERM_BYTES, key=identity.secret, person=b"deedlog term").digest()

        self.identity = identity
        self.term = lru_cache(maxsize=50_000)(term)
        self.root = lru_cache(maxsize=50_000)(lambda word: term(mark) if (mark := root_term(word)) else b"")

    def owner(self, user: str | None) -> bytes:
        """The id under which a user's documents are indexed. It is also the id of the stream of that user's facts."""
        return self.identity.stream("facts", user or "")

    def document(self, event: Event, policy: IndexPolicy) -> Document | None:
        """The document for an event, if it has one."""
        if isinstance(body := event.body, SessionTrimmed):
            return Document(event.seq, self.owner(body.user), event.stream, -1 - body.after, 0, 0, 0, b"")
        if isinstance(body, FactStated):
            text, time, turn, marks = fact_text(body.topic, body.text), body.since or event.time, None, [FACT]
            stream = self.identity.stream("conversation", body.conversation) if body.conversation else b""
            name = _NO_WORDS
        elif passage := passage_of(event, policy):
            text, time, turn, stream = (
                text_without_label(passage)[: policy.max_chars],
                passage.time,
                event.version,
                event.stream,
            )
            name = words(passage.speaker) if passage.speaker else _NO_WORDS
            marks = [speaker_term(word) for word in name.content + name.stop]
        else:
            return None
        found = words(text)
        content = name.content + found.content
        rest = dict.fromkeys([*found.joined, *name.joined, *found.stop, *marks, *date_terms_of(time.date()), ANYTHING])
        terms = b"".join([*map(self.term, content), *dict.fromkeys(map(self.root, content)), *map(self.term, rest)])
        owner, traits = self.owner(body.user), _traits(text, found)
        return Document(event.seq, owner, stream, turn, to_us(time), traits, len(content), terms)


def _traits(text: str, found: Words) -> int:
    return (
        ASKS * ("?" in text or "\uff1f" in text)
        | ENDS_ASKING * text.rstrip().endswith(("?", "\uff1f"))
        | TELLS_TIME * (not _TIME_STEMS.isdisjoint(found.content))
        | NAMES * bool(_CAPITALISED.search(text))
        | SPECIFIC * bool(_SPECIFIC.search(text))
        | OF_SELF * (not terms.FIRST_PERSON.isdisjoint(found.stop))
        | OF_LISTENER * (not terms.SECOND_PERSON.isdisjoint(found.stop))
    )
