"""Reads the text of a search's hits from the log, so that what was erased a moment ago is not found."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from deedlog.events.messages import well_formed
from deedlog.events.search_ports import Document
from deedlog.recall import documents
from deedlog.recall.configuration import IndexPolicy, Passage
from deedlog.recall.correction_reader import Said
from deedlog.recall.hits import RankedHit
from deedlog.recall.results import Hit
from deedlog.recall.terms import words
from deedlog.replay.reader import Reader

_MOST_PASSAGES_COMPARED = 8


class HitReader:
    """Reads each message once. `is_in_scope` says whether a user's messages may be shown."""

    def __init__(self, reader: Reader, policy: IndexPolicy, is_in_scope: Callable[[str | None], bool]) -> None:
        self._reader = reader
        self._policy = policy
        self._is_in_scope = is_in_scope
        self._messages: dict[int, Passage | None] = {}
        self._spans: dict[int, tuple[int, int]] = {}

    def text(self, ranked: RankedHit) -> str | None:
        """A fact's text, or the passage of a message that matched best."""
        if ranked.fact:
            return str(well_formed(ranked.fact.text))
        message = self._message(ranked.seq)
        return message.text[slice(*self._span(ranked, message))] if message else None

    def whole(self, document: Document) -> Said | None:
        message = self._message(document.seq)
        return Said(document, documents.text_without_label(message), message.speaker) if message else None

    def matched(self, ranked: RankedHit, document: Document) -> Said | None:
        said, text = None if ranked.fact else self.whole(document), self.text(ranked)
        if text is None or (said and len(text) >= len(said.text)):
            return said
        return Said(document, text, said.speaker if said else None)

    def show_passage_with(self, seq: int, stems: frozenset[str]) -> None:
        """Show the passage of a message that has most of these words, whichever matched the query."""
        message = self._message(seq)
        spans = list(islice(documents.passage_spans(message, self._policy), _MOST_PASSAGES_COMPARED)) if message else []
        if message and len(spans) > 1:
            text = message.text
            self._spans[seq] = max(spans, key=lambda span: len(stems.intersection(words(text[slice(*span)]).content)))

    def hit(self, ranked: RankedHit) -> Hit | None:
        if (text := self.text(ranked)) is None:
            return None
        hit = partial(
            Hit,
            seq=ranked.seq,
            text=text,
            score=ranked.score,
            why=ranked.why(),
            outdated=ranked.outdated,
            possibly_outdated=ranked.possibly_outdated,
            corrected_by=ranked.corrected_by,
        )
        if fact := ranked.fact:
            where = partial(hit, time=fact.since, user=fact.user, conversation=fact.conversation)
            return where(kind=fact.kind, topic=fact.topic, sources=fact.sources)
        if (message := self._message(ranked.seq)) is None:
            return None
        where = partial(hit, time=message.time, user=message.user, conversation=message.conversation)
        span = None if text == message.text else self._span(ranked, message)
        return where(kind="message", role=message.role, speaker=message.speaker, span=span)

    def _message(self, seq: int) -> Passage | None:
        if seq not in self._messages:
            event = documents.event_at(self._reader, seq)
            message = documents.passage_of(event, self._policy) if event else None
            # The log decides whose message this is, whatever the index says.
            self._messages[seq] = message if message and self._is_in_scope(message.user) else None
        return self._messages[seq]

    def _span(self, ranked: RankedHit, message: Passage) -> tuple[int, int]:
        if ranked.seq not in self._spans:
            spans, number = (
                documents.passage_spans(message, self._policy),
                ranked.own.match.passage if ranked.own else 0,
            )
            self._spans[ranked.seq] = next(islice(spans, number, None), (0, len(message.text)))
        return self._spans[ranked.seq]
