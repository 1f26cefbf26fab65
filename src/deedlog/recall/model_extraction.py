"""Extraction by a model: one user's message at a time is shown to it, and its proposals are recorded.

The facts of a message, and the mark that it has been read, are one commit. So a crash, or two processes that read the
same message, record them once. A message on which a working model fails is deferred: the log says so, later messages go
on, and it is read again later.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from deedlog.decisions import extraction_rules
from deedlog.decisions.extraction_rules import FactChange
from deedlog.decisions.fact_rules import FactDecision
from deedlog.events import messages
from deedlog.events.bodies import Body
from deedlog.events.callbacks import stop_if_cancelled
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import ArchiveError, NotFound
from deedlog.events.fact_events import ExtractionDeferred, FactRetired, FactsExtracted
from deedlog.events.log_events import WHOLE_LOG
from deedlog.recall import documents, extraction_prompt, pacing
from deedlog.recall.configuration import IndexPolicy, Passage
from deedlog.recall.endpoint import EndpointFailed
from deedlog.recall.extraction import ExtractorFailed, extracted_version
from deedlog.recall.extraction_prompt import PROBE, BadReply, Prompt
from deedlog.recall.extractors import OpenAIExtractor
from deedlog.recall.fact_writer import FactReader, Remembered, result_of
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage import fork_safety
from deedlog.storage.writer import Transaction, Writer

_MESSAGES_BEFORE, _MESSAGES_AFTER = 2, 5
_MOST_EVENTS_SEARCHED = 50  # For those messages, among tool calls and their results.
_MOST_ASKINGS = 3
_LOCKS = 64

# Called before each request and during each pause. It raises to leave the work.
Checkpoint = Callable[[], None]


class ExtractorDown(ExtractorFailed):
    """The model fails whatever it is sent. No message is to blame, and none is deferred."""


class ModelExtraction:
    """Reads one tenant's messages with a model. `writer` raises if the memory may not write."""

    def __init__(
        self,
        reader: Reader,
        writer: Callable[[], Writer],
        fact_reader: FactReader,
        masked: Callable[[str], str],
        extractor: OpenAIExtractor,
        policy: IndexPolicy,
    ) -> None:
        self.reader, self.writer, self.extractor = reader, writer, extractor
        self._fact_reader, self._masked, self._policy = fact_reader, masked, policy
        self._deferred: tuple[Event | None, frozenset[int]] = (None, frozenset())
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        # They only spare a second request for a message that another thread is reading.
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def messages_after(self, after: int, upto: int) -> Iterator[int]:
        """The messages in a part of the log. Only envelopes are looked at."""
        while page := self.reader.bare.read(after, upto):
            yield from (entry.seq for entry in page if entry.type == MessageAdded.TYPE)
            after = page[-1].seq

    def messages_of(self, conversation: str) -> Iterator[int]:
        """A conversation's deferred messages, and then those that no extraction has reached."""
        reader, stream = self.reader, self.reader.stream_id("conversation", conversation)
        if not (end := reader.version(stream)):
            raise NotFound(f"There is no conversation {conversation!r}. Nothing was written.")
        yield from (seq for seq in sorted(self.deferred()) if (at := reader.envelope(seq)) and at.stream == stream)
        yield from (e.seq for e in reader.stream(stream, extracted_version(reader, conversation), upto_version=end))

    def deferred(self) -> frozenset[int]:
        """The messages that are deferred. Some may have been erased since."""
        last, found = self._deferred
        if last and not self.reader.has_link(last.seq, last.link):
            last, found = None, frozenset()
        changed = set(found)
        for event in self.reader.stream(self.reader.stream_id("deferrals", WHOLE_LOG), last.version if last else 0):
            if isinstance(body := (last := event).body, ExtractionDeferred):
                (changed.discard if body.is_over else changed.add)(body.message)
        self._deferred = (last, found := frozenset(changed))
        return found

    def read_all(self, seqs: Iterator[int], checkpoint: Checkpoint = stop_if_cancelled) -> list[Remembered]:
        """Read these messages. If any had to be deferred, this raises for the first once the rest have been read."""
        self.writer()
        results: list[Remembered] = []
        failure = None
        for seq in seqs:
            try:
                results += self.read(seq, checkpoint)
            except ExtractorDown:
                raise
            except ExtractorFailed as error:
                failure = failure or error
        if failure:
            raise failure
        return results

    def read(self, seq: int, checkpoint: Checkpoint) -> list[Remembered]:
        """Record what the model finds in a message, unless it has been read or is not a user's."""
        with self._locks[seq % _LOCKS]:
            try:
                for _ in range(_MOST_ASKINGS):
                    if (prompt := self._prompt(seq)) is None:
                        return []
                    changes = self._changes(prompt, checkpoint)
                    if changes is not None and (results := self._record(prompt, changes)) is not None:
                        return results
                cause = "the user's facts kept changing while the model answered"
            except (BadReply, EndpointFailed) as error:
                cause = self._without_quotes(error)
            self._defer(seq)
        raise ExtractorFailed(
            f"Extracting from message {seq} failed ({cause}). No fact was changed by it. Other messages are not held "
            "up, and extracting again tries this one again.",
            seq=seq,
        )

    def unread(self, seq: int) -> Passage | None:
        """The message at `seq`, if the model has yet to read it."""
        message = self._passage(documents.event_at(self.reader, seq))
        if message is None or message.role != "user" or not (at := self.reader.envelope(seq)):
            return None
        if at.version <= extracted_version(self.reader, message.conversation) and seq not in self.deferred():
            return None
        return None if seq in Lineage(self.reader, message.conversation).abandoned(seq) else message

    def probe(self, seq: int = 0, checkpoint: Checkpoint | None = None) -> None:
        """Send a fixed message. Raises ExtractorDown unless the reply is usable."""
        try:
            self._ask(PROBE, seq, checkpoint)
        except (BadReply, EndpointFailed) as error:
            raise self._down(str(error)[:300].rstrip("."), seq) from error

    def _passage(self, event: Event | None) -> Passage | None:
        """What was said in a message. A tool's result and a guest's message are not the user's, and are left out."""
        if event is None or not isinstance(body := event.body, MessageAdded) or body.author is not None:
            return None
        passage, since = documents.passage_of(event, self._policy), self.extractor.since
        if passage is None or passage.role not in ("user", "assistant") or (since and passage.time < since):
            return None
        text = passage.text
        if messages.uses_tools(body.message):
            text = "\n".join(part.text for part in messages.parts(body.message) if part.kind == "plain")
        # Masked again, since the policy for secrets may be stricter than when it was stored.
        return replace(passage, text=self._masked(messages.well_formed(text))) if text.strip() else None

    def _prompt(self, seq: int) -> Prompt | None:
        if (message := self.unread(seq)) is None or (event := documents.event_at(self.reader, seq)) is None:
            return None
        lineage = Lineage(self.reader, message.conversation)
        context = self._own(lineage.newest_first(8, event), message, _MESSAGES_BEFORE)
        if seq in self.deferred():
            # What followed has been read already, and may have taken this message back.
            context += self._own(lineage.oldest_first(event, 16), message, _MESSAGES_AFTER)
        with self._fact_reader.of(self.reader, self.reader.stream_id("facts", message.user or "")) as snapshot:
            return extraction_prompt.prompt_for(message, context, snapshot, self.reader.now())

    def _own(self, events: Iterator[Event], message: Passage, most: int) -> list[Passage]:
        """The first few other messages that belong to the same user."""
        passages = filter(None, map(self._passage, islice(events, _MOST_EVENTS_SEARCHED)))
        found: list[Passage] = []
        with suppress(ArchiveError):  # An old conversation that goes on must not wait for its archive.
            found += islice((each for each in passages if each.seq != message.seq and each.user == message.user), most)
        return found

    def _changes(self, prompt: Prompt, checkpoint: Checkpoint) -> list[FactChange] | None:
        seq = prompt.message.seq
        try:
            changes = self._ask(prompt, seq, checkpoint)
        except (BadReply, EndpointFailed):
            self.probe(seq, checkpoint)
            changes = self._ask(prompt, seq, checkpoint)
        return changes and [replace(each, text=each.text and self._masked(each.text)) for each in changes]

    def _ask(self, prompt: Prompt, seq: int, checkpoint: Checkpoint | None) -> list[FactChange] | None:
        """Make one request that is not turned away. Without a checkpoint, a busy model is not waited for.

        None if the prompt has gone out of date meanwhile, so that nothing is sent after it has been erased.
        """
        extractor, pauses_s = self.extractor, list[float]()
        while True:
            if extractor.busy.is_active():
                pauses_s.append(extractor.busy.remaining_s())
                if checkpoint is None or not pacing.is_worth_waiting(pauses_s):
                    raise self._down(extractor.busy.cause or "it is busy", seq)
                extractor.busy.wait(checkpoint)
            if checkpoint:
                checkpoint()
            if prompt is not PROBE and self._prompt(seq) != prompt:
                return None
            try:
                system = extraction_prompt.system_text(extractor.instructions)
                reply = extractor.complete(system, extraction_prompt.user_text(prompt))
            except EndpointFailed as error:
                if (pause_s := pacing.requested_pause_s(error)) is None:
                    raise
                extractor.busy.begin(self._without_quotes(error), pause_s)
                continue
            if not extractor.busy.is_active():
                extractor.busy.end()
            if checkpoint:
                checkpoint()
            return extraction_prompt.changes_in(reply, prompt)

    def _record(self, prompt: Prompt, changes: list[FactChange]) -> list[Remembered] | None:
        """Commit the changes. None if the model would now be shown something else, so that its reply is out of date."""
        message, reader = prompt.message, self.reader
        stream = reader.stream_id("facts", message.user or "")

        def decide(transaction: Transaction) -> tuple[list[FactDecision], int] | None:
            transaction.version(stream)
            marks = self._marks(transaction, message, is_read=True)
            if self._prompt(message.seq) != prompt:
                return None
            with self._fact_reader.of(reader, stream) as snapshot:
                decisions = extraction_rules.decide(
                    snapshot,
                    changes,
                    user=message.user,
                    conversation=message.conversation,
                    said_at=message.time,
                    now=reader.now(),
                )
            bodies: list[Body] = [body for each in decisions for body in each.bodies]
            return (decisions, transaction.append([*bodies, *marks]).first_seq) if marks else None

        if (done := self.writer().transact(decide)) is None:
            return None
        (decisions, seq), results = done, []
        with self._fact_reader.of(reader, stream) as snapshot:
            for each in decisions:
                if (fact := each.repeats or seq) in snapshot.known and (each.repeats or each.bodies):
                    retired = [body.fact for body in each.bodies if isinstance(body, FactRetired)]
                    results.append(result_of(snapshot, fact, not each.repeats, retired, reader.now()))
                seq += len(each.bodies)
        return results

    def _defer(self, seq: int) -> None:
        def decide(transaction: Transaction) -> None:
            if (message := self.unread(seq)) and (bodies := self._marks(transaction, message, is_read=False)):
                transaction.append(bodies)

        self.writer().transact(decide)

    def _marks(self, transaction: Transaction, message: Passage, *, is_read: bool) -> list[Body]:
        """The events that say that a message has been read, or has been deferred."""
        reader, name, marks = self.reader, message.conversation, list[Body]()
        transaction.version(reader.stream_id("extraction", name))
        transaction.version(reader.stream_id("deferrals", WHOLE_LOG))
        was_deferred = message.seq in self.deferred()
        if (at := reader.envelope(message.seq)) and at.version > extracted_version(reader, name):
            marks.append(FactsExtracted(conversation=name, user=message.user, upto_version=at.version))
        elif not was_deferred:
            return []  # Another process has read it.
        if was_deferred == is_read:
            marks.append(ExtractionDeferred(message=message.seq, is_over=is_read))
        return marks

    def _without_quotes(self, error: Exception) -> str:
        """An endpoint's own words may quote the message, and causes are shown to others."""
        status = error.status if isinstance(error, EndpointFailed) else None
        return f"{self.extractor.location} answered {status}" if status else str(error).rstrip(".")

    def _down(self, cause: str, seq: int) -> ExtractorDown:
        return ExtractorDown(
            f"The extractor {self.extractor.name!r} failed: {cause}. No message is lost; they wait to be read.", seq=seq
        )
