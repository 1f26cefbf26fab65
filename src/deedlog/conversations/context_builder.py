"""Contexts: building what a model is sent, recording that in a few bytes, and building it again from the record."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import context_rules, thinking_blocks
from deedlog.decisions.context_rules import ModelRequest, choose
from deedlog.decisions.context_units import REACH, Turn, as_sent, cut_from_reasoning, is_step
from deedlog.events import codec, messages, values
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.conversation_events import (
    ContextSupplied,
    ConversationForked,
    ConversationRewound,
    MessageAdded,
    SummaryAdded,
)
from deedlog.events.errors import CorruptLog, Erased, InvalidInput, KeyConflict, NotFound, VersionConflict
from deedlog.events.limits import check_name
from deedlog.events.messages import Message
from deedlog.events.ranges import Ranges
from deedlog.projections.conversation_state import CONVERSATION_VIEW, MARKS, ContextMark, mark_of
from deedlog.projections.projection import scope
from deedlog.replay import lineage
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import Views
from deedlog.storage.writer import Transaction, Writer

_PAGE = 32
TokenCounter = Callable[[Message], int]
# Up to this many events, reading them all is quicker than bringing the index up to date.
_SHORT = 200


class PastRequests:
    """What a model had been sent when it gave each reply, going by the contexts that were recorded.

    It is quickest when asked about the newest reply first.
    """

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._records: dict[str, _RecordedContexts] = {}

    def before(self, reply: int, previous: int) -> ModelRequest | None:
        """The newest context recorded before the reply, or else the whole history. None if it cannot be known.

        `previous` is the message before the reply.
        """
        for segment in self._lineage.segments():
            if segment.name not in self._records:
                self._records[segment.name] = _RecordedContexts(self._lineage.reader, segment.name)
            records = self._records[segment.name].before(min(reply, segment.upto_seq))
            if (newest := next(records, None)) is None:
                continue
            if not isinstance(body := newest.body, ContextSupplied):
                return None  # It was erased with a message that it held.
            for other in records:
                if other.seq < previous:
                    break
                # Two budgets gave two contexts for one turn, and nothing says which was sent.
                rival = other.body
                if isinstance(rival, ContextSupplied) and rival.budget != body.budget and rival.digest != body.digest:
                    return None
            return ModelRequest(body.upto, body.ranges, body.without_thinking)
        return ModelRequest()


class _RecordedContexts:
    """One conversation's recorded contexts. A pinned reply may lie far back, so they are searched, not walked."""

    def __init__(self, reader: Reader, name: str) -> None:
        self._reader, self._stream = reader, reader.stream_id("context", name)
        self._count = reader.version(self._stream)
        self._load(self._count)

    def before(self, seq: int) -> Iterator[Event]:
        """Newest first."""
        if not self._page:
            return
        if self._page[0].version < self._count and self._page[0].seq < seq:
            self._load(self._count)
        if self._page[-1].version > 1 and self._page[-1].seq >= seq:
            self._load(max(1, bisect_left(range(self._page[-1].version - 1), seq, key=self._seq_after)))
        page = self._page
        yield from (event for event in page if event.seq < seq)
        yield from self._reader.stream_newest_first(self._stream, _PAGE, page[-1].version - 1)

    def _load(self, newest: int) -> None:
        self._page = list(islice(self._reader.stream_newest_first(self._stream, _PAGE, newest), _PAGE))

    def _seq_after(self, version: int) -> int:
        return self._reader.bare.read_stream(self._stream, after_version=version, limit=1)[0].seq


class Context(Struct, frozen=True, kw_only=True):
    """The messages to send to a model, and what was left out of them.

    `seqs` names each message's event. `seq` is the record of this context, if it was recorded.

    `unmet` holds what ought to be there and did not fit: system messages, the newest turn, pins, summaries. `orphans`
    holds what was passed over because no API takes it, such as a tool call without its result. `joined` holds further
    results of one call, which were added to its first. `without_thinking` holds the messages whose thinking blocks were
    left out.

    `digest` is the SHA-256 of the messages as canonical JSON. Orphans also include reasoning with no output after it,
    an empty reply, and a `compaction_trigger` that is not last. A call and its result are looked for up to 200 messages
    apart, not counting results, parallel calls or a program's calls.
    """

    messages: list[Message]
    seqs: list[int]
    tokens: int
    digest: str
    seq: int | None = None
    unmet: list[int] = []
    orphans: list[int] = []
    joined: list[int] = []
    without_thinking: list[int] = []


class Turns:
    """A conversation's messages as they were at one offset, in the form that the rules for choosing read."""

    def __init__(self, lineage: Lineage, upto: int) -> None:
        self.lineage = lineage.at(upto)
        self.previous: dict[int, int] = {}  # For the messages walked: the one before each, or 0.
        self.after_erased: set[int] = set()  # Those of them that follow an erased event.
        self._requests = PastRequests(self.lineage)

    def request_for(self, reply: int) -> context_rules.ModelRequest | None:
        return self._requests.before(reply, self.previous.get(reply, 0))

    def turn(self, seq: int) -> Turn:
        return _turn(self._event(seq))

    def newest_first(self) -> Iterator[Turn]:
        return self._walk(None)

    def back_from(self, seq: int, *, look_ahead: bool) -> Iterator[Turn]:
        start, steps, older = self._event(seq), 0, list[messages.Part]()
        for event in self.lineage.oldest_first(start, REACH) if look_ahead else ():
            if isinstance(event.body, MessageAdded):
                parts = messages.parts(event.body.message)
                if (steps := steps + is_step(parts, older)) > REACH:
                    break
                start, older = event, parts
        return self._walk(start)

    def between(self, first: int, last: int) -> list[Turn]:
        start = self._event(first)
        rest = _messages_in(self.lineage.oldest_first(start, 64)) if last > first else iter(())
        return [_turn(event) for event in (start, *takewhile(lambda event: event.seq <= last, rest))]

    def _walk(self, start: Event | None) -> Iterator[Turn]:
        newer = next_version = 0
        abandoned = self.lineage.abandoned(start.seq if start else self.lineage.reader.upto)
        for event in self.lineage.back_with_abandoned(64, start):
            if isinstance(event.body, ConversationRewound):
                abandoned |= lineage.abandoned_by(event)
            if event.version != next_version:
                self.after_erased.add(newer)
            next_version = event.body.at_version if isinstance(event.body, ConversationForked) else event.version - 1
            if isinstance(event.body, MessageAdded) and event.seq not in abandoned:
                self.previous[newer], newer = event.seq, event.seq
                yield _turn(event)
        self.previous[newer] = 0
        if next_version:
            self.after_erased.add(newer)

    def _event(self, seq: int) -> Event:
        if (event := self.lineage.find(seq)) is None:
            raise Erased(f"Event {seq} has been erased. Nothing was written; build the context again.")
        return event


def build(
    lineage: Lineage,
    index: Views | None,
    writer: Writer | None,
    user: Callable[[], str | None],
    budget: int,
    count: TokenCounter,
    key: str | None = None,
) -> Context:
    """Choose the messages that fit `budget`. With a `writer` the choice is recorded. `index` only adds speed."""

    def counted(message: Message) -> int:
        if not isinstance(tokens := count(message), int) or tokens < 0:
            raise InvalidInput(f"count_tokens must give a whole number, not {tokens!r:.60}. Nothing was written.")
        return tokens

    if not callable(count):
        raise InvalidInput("count_tokens must be a function of one message.")
    while True:
        if key is not None and (earlier := _under_key(lineage, budget, key)):
            return earlier
        transaction = writer.begin() if writer else None
        erasures = transaction.erasures if transaction else lineage.reader.erasures()
        try:
            return _build(lineage, index, transaction, user, budget, counted, key)
        except KeyConflict:
            continue  # A retry under the same key got there first.
        except (Erased, VersionConflict):
            if lineage.reader.erasures() == erasures:
                raise


def _under_key(lineage: Lineage, budget: int, key: str) -> Context | None:
    log, stream = lineage.reader.log, lineage.reader.stream_id("context", lineage.name)
    entry = log.find_key(stream, log.identity.key_digest(stream, check_name(key, "key")))
    if entry is None or entry.seq > lineage.reader.upto:
        return None
    if record_at(lineage, entry.seq).budget != budget:
        raise KeyConflict(
            f"The key {key!r} was used for another budget at event {entry.seq}. Nothing was written.",
            key=key,
            seq=entry.seq,
        )
    return reproduce(lineage, entry.seq)


def _build(
    lineage: Lineage,
    index: Views | None,
    transaction: Transaction | None,
    user: Callable[[], str | None],
    budget: int,
    count: TokenCounter,
    key: str | None,
) -> Context:
    source = Turns(lineage, upto := lineage.reader.head().seq)
    choice = choose(source, _marks(source.lineage, index, upto), budget, count)
    record = ContextSupplied(
        conversation=lineage.name,
        user=user(),  # Asked last, since another user may have begun the conversation meanwhile.
        upto=upto,
        budget=budget,
        tokens=choice.tokens,
        ranges=_ranges([seq for turn in choice.turns for seq in turn.seqs], source.previous),
        digest="",
        joined=tuple(seq for turn in choice.turns for seq in turn.more),
        without_thinking=tuple(context_rules.thinking_left_out(choice.turns, choice.with_thinking)),
        without_id=tuple(cut_from_reasoning(choice.turns, source.after_erased)),
    )
    made, seq = _from_turns(choice.turns, record), None
    if transaction is not None:
        record = replace(record, digest=made.digest)
        seq = transaction.append([record], key=key).seq
    return replace(made, seq=seq, unmet=choice.unmet, orphans=choice.orphans)


def _from_turns(turns: list[Turn], record: ContextSupplied) -> Context:
    bare = Ranges(record.without_thinking)
    lost = [turn.seq for turn in turns if turn.seq in bare and thinking_blocks.present(turn.message)] if bare else []
    sent = as_sent(turns, set(record.joined), set(lost), set(record.without_id))
    chosen = [turn.message for turn in sent]
    return Context(
        messages=chosen,
        seqs=[turn.seq for turn in sent],
        tokens=record.tokens,
        digest=sha256(values.canonical(chosen)).hexdigest(),
        joined=list(record.joined),
        without_thinking=lost,
    )


def record_at(lineage: Lineage, seq: int) -> ContextSupplied:
    entry = lineage.reader.entry(seq)
    body = codec.decode(entry).body if entry else None
    if entry and isinstance(body, Removed) and entry.stream == lineage.reader.stream_id("context", lineage.name):
        raise Erased(f"The context {seq} has been erased, along with a message that it held.")
    if not isinstance(body, ContextSupplied) or body.conversation != lineage.name:
        raise NotFound(f"Event {seq} is not a recorded context of {lineage.name!r}.")
    return body


def reproduce(lineage: Lineage, seq: int) -> Context:
    """Build a recorded context again. That needs neither the token counter nor the rules that chose it."""
    record = record_at(lineage, seq)
    source = Turns(lineage, record.upto)
    turns = [turn for first, last in record.ranges for turn in source.between(first, last)]
    if (made := _from_turns(turns, record)).digest != record.digest:
        raise CorruptLog(f"The messages of the context {seq} no longer give its hash. Run `deedlog verify`.")
    return replace(made, seq=seq)


def _marks(lineage: Lineage, index: Views | None, upto: int) -> list[ContextMark]:
    segments = list(lineage.segments())
    length = lineage.reader.version(lineage.stream) + sum(segment.upto_version for segment in segments[1:])
    if index is None or length <= _SHORT:
        marks = [mark for event in lineage.oldest_first() if (mark := mark_of(event))]
    else:
        ends = {segment.name: min(segment.upto_seq, upto) for segment in segments}
        found = index.states(CONVERSATION_VIEW, MARKS, [scope(name) for name in ends])
        marks = [mark for mark in found if mark.seq <= ends[mark.conversation]]
    # A rewind abandons the newest messages, so a summary that covers any of them ends at one.
    abandoned = lineage.abandoned()
    return [mark for mark in marks if mark.last not in abandoned]


def _ranges(seqs: list[int], previous: dict[int, int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for seq in seqs:
        if ranges and previous.get(seq) == ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], seq)
        else:
            ranges.append((seq, seq))
    return ranges


def _messages_in(events: Iterator[Event]) -> Iterator[Event]:
    return (event for event in events if isinstance(event.body, MessageAdded))


def _turn(event: Event) -> Turn:
    if not isinstance(event.body, MessageAdded | SummaryAdded):
        raise codec.damaged(event.seq)
    return Turn(event.seq, messages.well_formed(event.body.message))
