"""Fact extraction: the user's extractor proposes facts, which are recorded so that it is never asked again."""

from collections.abc import Callable
from dataclasses import replace

from deedlog.events.callbacks import only_reading, resolve, stop_if_cancelled
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import DeedlogError, InvalidInput, NotFound, StoreError
from deedlog.events.fact_events import FactsExtracted
from deedlog.events.values import describe
from deedlog.recall import documents, fact_writer
from deedlog.recall.configuration import Extractor, IndexPolicy, NewFact, Passage
from deedlog.recall.fact_writer import FactReader, Remembered
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer


class ExtractorFailed(DeedlogError):
    """An extractor raised, or proposed something that is no fact. `seq` is the message that it was given."""

    seq: int


class Extraction:
    """Runs an extractor over the messages of one conversation that no earlier extraction has reached."""

    def __init__(
        self, reader: Reader, writer: Writer, fact_reader: FactReader, masked: Callable[[str], str], conversation: str
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._fact_reader = fact_reader
        self._masked = masked
        self._name = conversation

    def run(self, extractor: Extractor, policy: IndexPolicy) -> list[Remembered]:
        """Record and return the proposed facts.

        After a crash a message may be read twice; its facts are then repeats.
        """
        reader, stream = self._reader, self._reader.stream_id("conversation", self._name)
        if not (end := reader.version(stream)):
            raise NotFound(f"There is no conversation {self._name!r}. Nothing was written.")
        done = extracted_version(reader, self._name)
        results: list[Remembered] = []
        unmarked = None
        try:
            for listed in reader.stream(stream, done, upto_version=end):
                stop_if_cancelled()
                # Read again, since a page can be minutes old by now, and erased.
                event = documents.event_at(reader, listed.seq)
                if event and isinstance(event.body, MessageAdded) and (passage := documents.passage_of(event, policy)):
                    found = self._record(extractor, passage)
                    results += found
                    unmarked = event.seq
                    if found:
                        unmarked = None
                        self._mark(event.seq)
        finally:
            if unmarked:
                self._mark(unmarked)
        return results

    def _record(self, extractor: Extractor, passage: Passage) -> list[Remembered]:
        try:
            with only_reading("an extractor"):
                given = resolve(extractor(passage))
                proposals = [given] if isinstance(given, str | NewFact) else list(given or ())
            bodies = [
                fact_writer.checked_fact(_with_source(each, passage), passage.user, self._name) for each in proposals
            ]
            parts = self._reader, self._writer, self._fact_reader, self._masked
            return [fact_writer.remember(*parts, body, None) for body in bodies]
        except StoreError:
            raise
        except Exception as error:
            raise ExtractorFailed(
                f"Extracting from message {passage.seq} failed ({describe(error)}). The facts of earlier messages "
                "are kept, and extracting again goes on from this one.",
                seq=passage.seq,
            ) from error

    def _mark(self, seq: int) -> None:
        """Record that extraction has reached this message."""

        # The event names the user and the conversation, so it must not follow their erasure.
        def decide(transaction: Transaction) -> None:
            if (event := documents.event_at(self._reader, seq)) and isinstance(event.body, MessageAdded):
                mark = FactsExtracted(conversation=self._name, user=event.body.user, upto_version=event.version)
                transaction.append([mark])

        self._writer.transact(decide)


def extracted_version(reader: Reader, conversation: str) -> int:
    """The version of a conversation up to which its messages have been given to an extractor."""
    marks = (event.body for event in reader.stream_newest_first(reader.stream_id("extraction", conversation), 1))
    return next((mark.upto_version for mark in marks if isinstance(mark, FactsExtracted)), 0)


def _with_source(proposal: object, passage: Passage) -> NewFact:
    """A proposal as a fact with its message among the sources, so that erasing the message erases the fact."""
    if not isinstance(fact := NewFact(proposal) if isinstance(proposal, str) else proposal, NewFact):
        raise InvalidInput(f"an extractor gives strings and deedlog.NewFact objects, not {type(proposal).__name__}")
    others = [fact.sources] if isinstance(fact.sources, int) else fact.sources
    return replace(fact, sources=[passage.seq, *others], since=fact.since or passage.time)
