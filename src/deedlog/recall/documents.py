"""From an event to what the index keeps of it: keyed digests of its words, and a few traits."""

import re
from functools import lru_cache
from hashlib import blake2b

from deedlog.events.clock import to_us
from deedlog.events.event import Event
from deedlog.events.facts import FactStated
from deedlog.events.identity import Identity
from deedlog.events.search import TERM_BYTES, Document, Term
from deedlog.recall import dates, english, passages
from deedlog.recall.settings import IndexPolicy
from deedlog.recall.words import Words, words

# Marks are terms that no text can hold, since they start with a space.
ANYTHING, FACT = " anything", " fact"

ASKS, ENDS_ASKING, TELLS_TIME, NAMES, SPECIFIC, OF_SELF, OF_LISTENER = (1 << bit for bit in range(7))

_NOBODY = Words([], [], [])
_ROOT_LETTERS = 4
_TIME_STEMS = frozenset(map(english.stem, english.TIME_WORDS))
_CAPITALISED = re.compile(r"""(?<=[a-z] )["']?[A-Z][a-z]""")
_SPECIFIC = re.compile('[0-9"`\u201c]')


def speaker_mark(word: str) -> str:
    return f" speaker {word}"


def root_mark(word: str) -> str | None:
    """Shared by "photo" and "photography", by a word and its misspelling, and by inflections in other languages."""
    return f" root {word[:_ROOT_LETTERS]}" if len(word) >= _ROOT_LETTERS and word.isalpha() else None


class Digests:
    """Keyed by the log's secret, so the index alone says nothing of what was said or by whom."""

    def __init__(self, identity: Identity) -> None:
        def term(word: str) -> Term:
            return blake2b(word.encode(), digest_size=TERM_BYTES, key=identity.secret, person=b"deedlog term").digest()

        self.identity = identity
        self.term = lru_cache(maxsize=50_000)(term)
        self.root = lru_cache(maxsize=50_000)(lambda word: term(mark) if (mark := root_mark(word)) else b"")

    def owner(self, user: str | None) -> bytes:
        """It is also the id of the stream of that user's facts."""
        return self.identity.stream("facts", user or "")

    def document(self, event: Event, policy: IndexPolicy) -> Document | None:
        """A message's `turn` is left at 0, for the indexer to fill in."""
        if isinstance(body := event.body, FactStated):
            text, time, turn, marks = passages.wording(body.topic, body.text), body.since or event.time, None, [FACT]
            stream = self.identity.stream("conversation", body.conversation) if body.conversation else b""
            name = _NOBODY
        elif passage := passages.passage_of(event, policy):
            text, time, turn, stream = passages.said(passage)[: policy.max_chars], passage.time, 0, event.stream
            name = words(passage.speaker) if passage.speaker else _NOBODY
            marks = [speaker_mark(word) for word in name.content + name.stop]
        else:
            return None
        found = words(text)
        content = name.content + found.content
        rest = dict.fromkeys([*found.joined, *name.joined, *found.stop, *marks, *dates.marks_of(time.date()), ANYTHING])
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
        | OF_SELF * (not english.FIRST_PERSON.isdisjoint(found.stop))
        | OF_LISTENER * (not english.SECOND_PERSON.isdisjoint(found.stop))
    )
