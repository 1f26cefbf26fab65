"""Turns a message or a fact into text, and that text into a document for the search index.

A document holds no text: only keyed digests of the words, and a few flags called traits. Its terms are its marks, such
as its speaker and its day, and then the terms of each passage. The term PASSAGE comes before each passage.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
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
from deedlog.events.search_ports import BULK, NO_TURN, TERM_BYTES, Document, Term
from deedlog.recall import languages, passages, statements, terms
from deedlog.recall.configuration import IndexPolicy, Passage
from deedlog.recall.dates import MONTHS, date_terms_of
from deedlog.recall.statements import Cue
from deedlog.recall.subjects import subject_term, subjects_of
from deedlog.recall.terms import Words, word_set, words
from deedlog.recall.wording import PEOPLE
from deedlog.replay.reader import Reader

INDEXED = (MessageAdded, FactStated, SessionTrimmed)

_LABEL = re.compile(r"(?:\[[^]\n]{1,40}\] )?([^\W\d_][\w.'-]{0,30}(?: [^\W\d_][\w.'-]{0,30}){0,2}): +(?=\S)")
_NOT_SPEAKERS = word_set("""
    correction update updated edit note noted actually sorry oops fyi ps btw clarification question also error reminder
    saved done ok okay sure yes no change summary example warning tip important todo today tomorrow monday tuesday
    wednesday thursday friday saturday sunday
""")

# Special terms start with a space, so that no word of a text can be mistaken for one.
# REVISION marks a message with a plain cue of a change, FOREIGN one in a language that has stems of its own, and NAMED
# one whose speaker has a name.
PASSAGE, FACT, REVISION, FOREIGN, NAMED = " passage", " fact", " revision", " foreign", " named"

# Traits: the flags that ranking reads from a document. BULK is a tool's output, or a long reply.
ASKS, TELLS_TIME, NAMES, COUNTS, QUOTES, OF_SELF, OF_LISTENER, BY_USER, REVISES, UPDATES, ONLY_ASKS = (
    BULK << bit for bit in range(1, 12)
)

_ROOT_LETTERS = 4
_SHORTEST_TOOL_PASSAGE = 100
_OPENING_CHARS = 150
# Past `max_chars`, only identifiers are indexed, and only so far.
_LAST_IDENTIFIER_AT = 2_000_000
_TIME_STEMS = terms.TIME_STEMS | set(map(terms.stem, MONTHS.keys() - {"may", "mar"}))
_CAPITALISED = re.compile(r"""(?<=[a-z] )["']?[A-Z][a-z]""")
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b")
_OF_ANOTHER = re.compile(rf"(?:my|our) (?:{'|'.join(sorted(PEOPLE))})\b", re.IGNORECASE)
_QUOTE = re.compile('["`\u201c]')
_RUN = re.compile(r"[A-Za-z0-9][\w.@-]{3,79}", re.ASCII)
_IDENTIFIER = re.compile(r"[\d@_]|^[A-Z]{5}")
# In JSON, a line break is written as "\n", whose letter would become part of the next word.
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt](\w*))")


def event_at(reader: Reader, seq: int) -> Event | None:
    return next(iter(reader.page(seq - 1, seq, 1)), None) if seq > 0 else None


def passage_of(event: Event, policy: IndexPolicy) -> Passage | None:
    """An event's message as a passage. None if the event is no message, or the message is not to be indexed."""
    if not isinstance(body := event.body, MessageAdded) or (body.metadata or {}).get("recall") is False:
        return None
    message = body.message
    role, text = messages.role(message), messages.text(message)
    if role in policy.skip_roles or (role == "tool" and not policy.tool_chars):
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
        if found[1].casefold() in _NOT_SPEAKERS:
            return None, text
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


def passage_spans(passage: Passage, policy: IndexPolicy) -> Iterator[tuple[int, int]]:
    """Where each passage of a message starts and ends in its text. The first takes in the speaker's label."""
    size = max(policy.tool_chars, _SHORTEST_TOOL_PASSAGE) if passage.role == "tool" else passages.PROSE_CHARS
    text, cut = passage.text, min(policy.max_chars, len(passage.text))
    yield from passages.spans(text[:cut], size)
    # The rest begins at the start of the word that `max_chars` has cut.
    start = max(cut - 80, text.rfind(" ", 0, cut) + 1) if cut < len(text) else cut
    yield from ((start + low, start + high) for low, high in passages.spans(text[start:_LAST_IDENTIFIER_AT], size))


def _with_tools(message: messages.Message, policy: IndexPolicy) -> Iterator[str]:
    """The text of a message that uses tools."""
    for part in messages.parts(message):
        if part.kind in CALLS and policy.tool_chars:
            yield f"{part.name} {json.dumps(messages.arguments_of(part), ensure_ascii=False)}"
        elif part.kind == "plain" or (part.kind in RESULTS and policy.tool_chars):
            yield part.text


def role_term(is_by_user: bool) -> str:
    return " by the user" if is_by_user else " by another"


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
        self.subjects = lru_cache(maxsize=50_000)(lambda word: [term(subject_term(n)) for n in subjects_of(word)])

    def owner(self, user: str | None) -> bytes:
        """The id under which a user's documents are indexed. It is also the id of the stream of that user's facts."""
        return self.identity.stream("facts", user or "")

    def document(self, event: Event, policy: IndexPolicy) -> Document | None:
        """The document for an event, if it has one."""
        if isinstance(body := event.body, SessionTrimmed):
            return Document(event.seq, self.owner(body.user), event.stream, -1 - body.after, 0, 0, 0, b"")
        if isinstance(body, FactStated):
            text = fact_text(body.topic, body.text)
            stream = self.identity.stream("conversation", body.conversation) if body.conversation else b""
            time = body.since or event.time
            terms, split = self._terms([FACT], time, languages.languages_of(text), [text], is_bulk=False)
            owner, traits = self.owner(body.user), _traits(text, split[0])
            return Document(event.seq, owner, stream, None, to_us(time), traits, len(split[0].content), terms)
        passage = passage_of(event, policy)
        return self._message(event, passage, policy) if passage else None

    def _message(self, event: Event, passage: Passage, policy: IndexPolicy) -> Document:
        said, is_by_user = text_without_label(passage), passage.role == "user"
        label = len(passage.text) - len(said)
        texts = [
            passage.text[max(start, label) : end] if end <= policy.max_chars else _identifiers(passage.text[start:end])
            for start, end in passage_spans(passage, policy)
        ] or [""]
        is_tool = passage.role == "tool" or (isinstance(event.body, MessageAdded) and _only_calls(event.body.message))
        is_bulk = is_tool or (len(texts) > 1 and not is_by_user)
        cue = Cue.NONE if is_tool else statements.strongest_cue(said[:_OPENING_CHARS] if is_bulk else said)
        marks = [role_term(is_by_user), *[REVISION] * (cue > Cue.UPDATE)]
        if passage.speaker:
            name = words(passage.speaker)
            marks += [NAMED, *map(speaker_term, name.content + name.stop)]
            texts[0] = f"{passage.speaker} {texts[0]}"
        tongues = [] if is_tool else languages.languages_of(said)
        terms, split = self._terms(marks, passage.time, tongues, texts, is_bulk=is_bulk)
        traits = _traits(said[: policy.max_chars], split[0]) | BULK * is_bulk | BY_USER * is_by_user
        traits |= REVISES * (cue > Cue.UPDATE) | UPDATES * (cue == Cue.UPDATE)
        turn, length = NO_TURN if is_tool else event.version, sum(len(each.content) for each in split)
        return Document(
            event.seq, self.owner(passage.user), event.stream, turn, to_us(passage.time), traits, length, terms
        )

    def _terms(
        self, marks: list[str], time: datetime, tongues: list[str], texts: list[str], *, is_bulk: bool
    ) -> tuple[bytes, list[Words]]:
        """A document's terms, and the words of each passage. A passage's terms begin with its words in their order."""
        marks = [*marks, *date_terms_of(time.date())]
        marks += [FOREIGN, *map(languages.language_term, tongues)] if tongues else []
        parts = [b"".join(map(self.term, marks))]
        split = [words(_ESCAPE.sub(_unescaped, text) if "\\" in text else text) for text in texts]
        for text, found in zip(texts, split, strict=True):
            foreign = (term for each in tongues for term in languages.stem_terms(text, each).values())
            rest = dict.fromkeys([*found.joined, *found.stop, *foreign])
            roots = dict.fromkeys(map(self.root, found.content))
            # Bulk touches on most subjects somewhere.
            roots |= {} if is_bulk else dict.fromkeys(each for word in found.content for each in self.subjects(word))
            parts.append(b"".join([*map(self.term, found.content), *roots, *map(self.term, rest)]))
        return self.term(PASSAGE).join(parts), split


def _only_calls(message: messages.Message) -> bool:
    return messages.uses_tools(message) and not messages.text(message).strip()


def _identifiers(text: str) -> str:
    return " ".join(filter(_IDENTIFIER.search, _RUN.findall(_ESCAPE.sub(_unescaped, text))))


def _unescaped(escape: re.Match[str]) -> str:
    """What a JSON escape stands for. The backslash may be a path's instead, so a word after it is given both ways."""
    if escape[1]:
        return " " if 0xD800 <= (code := int(escape[1], 16)) <= 0xDFFF else chr(code)
    return f" {escape[0][1:]} {escape[2]}" if escape[2] else " "


def _traits(text: str, found: Words) -> int:
    """The traits of a text, given the words of its first passage."""
    return (
        ASKS * ("?" in text or "\uff1f" in text)
        | ONLY_ASKS * statements.only_asks(text)
        | TELLS_TIME * (not _TIME_STEMS.isdisjoint(found.content))
        | NAMES * bool(_CAPITALISED.search(text))
        | COUNTS * bool(_NUMBER.search(text))
        | QUOTES * bool(_QUOTE.search(text))
        | OF_SELF * (sum(map(terms.FIRST_PERSON.__contains__, found.stop)) > bool(_OF_ANOTHER.match(text)))
        | OF_LISTENER * (not terms.SECOND_PERSON.isdisjoint(found.stop))
    )
