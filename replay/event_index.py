"""The index of events by type, user, conversation and time. It is kept in the execution view.

The log is cut into stretches of equal length. A row says, with one bit for each event, which events of one stretch have
one term. The index only narrows down what has to be read: each event is still tested itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from deedlog.events import values
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.framework_events import GraphCheckpointed
from deedlog.events.ports import Row, ViewReader, ViewWriter
from deedlog.projections.listing import NOBODY, term_of
from deedlog.replay.blocks import LEAF, Block, Blocks, leaf_of
from deedlog.replay.index_rows import Source, decoded, span_from, sparsest
from deedlog.replay.paging import Period

TABLE = "events:by"
TABLES = (TABLE, "events:blocks")
GRAPH_RUN = "graph run"  # The lookup of a LangGraph checkpoint by the `run_id` in its metadata.
# The run of a graph's checkpoint whose metadata cannot be read without the graph's serializer or a key.
UNREADABLE_RUN = ""

_NAME = "events"
_STRETCH = 4 * LEAF
_BITS = [1 << offset for offset in range(_STRETCH)]
_STRETCHES_A_READ = 8
_LONGEST_GAP = 16  # Reading this many unwanted events costs about as much as asking the store again.

Terms = Sequence[Sequence[str]]  # An event passes if it has one term of each.


def rows_for(session: ViewReader, slot: str, events: Sequence[Event]) -> list[Row]:
    """The rows to write for the next events of the log."""
    masks: dict[tuple[int, str], int] = {}
    for start, some in _cut(events, _STRETCH):
        # Events mostly come in runs of one kind, so each name is hashed once for all of them.
        kinds: dict[tuple[str, str | None, str | None], int] = {}
        for event, bit in zip(some, _BITS[some[0].seq - start :], strict=False):
            body = event.body
            kind = (
                event.type,
                None if type(body) is Removed else body.user or NOBODY,
                getattr(body, "conversation", None),
            )
            kinds[kind] = kinds.get(kind, 0) | bit
            if type(body) is GraphCheckpointed and (run := _graph_run(body)) is not None:
                place = start, term_of(GRAPH_RUN, run)
                masks[place] = masks.get(place, 0) | bit
        named: dict[tuple[str, str | None], int] = {}
        for kind, mask in kinds.items():
            for pair in zip(("type", "user", "conversation"), kind, strict=True):
                named[pair] = named.get(pair, 0) | mask
        masks |= {(start, term_of(name, value)): mask for (name, value), mask in named.items() if value is not None}
    # Only the stretch that these events continue can have rows yet.
    continued = [_key(*place) for place in masks if place[0] < events[0].seq]
    for row in session.get(slot, TABLE, continued):
        place = row.first_seq, row.key.partition(".")[2]
        masks[place] = masks.get(place, 0) | _mask_of(row)
    times = {start: [event.time_us for event in some] for start, some in _cut(events, LEAF)}
    leaves = {start: Block(min(each), max(each), {}) for start, each in times.items()}
    return [_row(*place, mask) for place, mask in masks.items()] + Blocks(session, slot, _NAME).with_added(leaves)


def erased_bits(event: Event) -> Iterator[str]:
    """Names the bits that erasing an event clears. Its type and time are in its envelope, and stay."""
    body = event.body
    run = _graph_run(body) if isinstance(body, GraphCheckpointed) else None
    found = {"user": body.user or NOBODY, "conversation": getattr(body, "conversation", None), GRAPH_RUN: run}
    return (_key(event.seq, term_of(name, value)) for name, value in found.items() if value is not None)


def cleared(session: ViewWriter, slot: str, bits: Iterable[str]) -> list[Row]:
    """Removes the rows that have these bits, and gives what is left of them to write."""
    masks: dict[str, int] = {}
    for seq, _, term in (bit.partition(".") for bit in bits):
        key = _key(int(seq) - int(seq) % _STRETCH, term)
        masks[key] = masks.get(key, 0) | _BITS[int(seq) % _STRETCH]
    left = [(row, _mask_of(row) & ~masks[row.key]) for row in session.get(slot, TABLE, list(masks))]
    session.remove(slot, TABLE, list(masks))
    return [_row(row.first_seq, row.status, mask) for row, mask in left if mask]


def next_spans(session: ViewReader, slot: str, terms: Terms, period: Period, span: range) -> tuple[list[range], int]:
    """The first parts of `span` that may hold wanted events, and the position up to which there are no others."""
    blocks, backward, step = Blocks(session, slot, _NAME), span.step < 0, span.step
    end = span[-1]
    if not period.is_open and not (span := span_from(span, blocks.seek(period, span[0], backward))):
        return [], end
    if not terms:
        edge = leaf_of(span[0]) + (0 if backward else LEAF - 1)
        part = span[: abs(edge - span[0]) + 1]
        return [part], part[-1]
    # Positions in the index are the starts of stretches.
    starts = range(span[0] - span[0] % _STRETCH, end - end % _STRETCH + step, step)
    rows, reach = sparsest(session, slot, [[Source(TABLE, each)] for each in terms], starts, _STRETCHES_A_READ)
    wanted = dict.fromkeys((row.first_seq for row in rows), -1)
    for alternatives in terms:
        masks = dict.fromkeys(wanted, 0)
        keys = [_key(start, term) for start in wanted for term in alternatives]
        for row in rows if len(terms) == 1 else session.get(slot, TABLE, keys):
            masks[row.first_seq] |= _mask_of(row)
        wanted = {start: mask for start in wanted if (mask := wanted[start] & masks[start])}
    seqs = [seq for start, mask in wanted.items() for seq in _seqs(start, mask)[::step] if seq in span]
    if not period.is_open:
        leaves = {leaf for leaf in set(map(leaf_of, seqs)) if blocks.seek(period, leaf, False) == leaf}
        seqs = [seq for seq in seqs if leaf_of(seq) in leaves]
    edge = reach + -reach % _STRETCH if backward else reach - reach % _STRETCH + _STRETCH - 1
    return _joined(seqs, step), max(edge, end) if backward else min(edge, end)


def _cut(events: Sequence[Event], length: int) -> Iterator[tuple[int, Sequence[Event]]]:
    """Consecutive events, cut at each multiple of `length`."""
    first = events[0].seq
    for start in range(first - first % length, events[-1].seq + 1, length):
        yield start, events[max(start - first, 0) : start + length - first]


def _graph_run(body: GraphCheckpointed) -> str | None:
    metadata = body.metadata
    if not isinstance(metadata, dict) or metadata.keys() & {"$opaque", "$map", "$ext"}:
        return UNREADABLE_RUN
    run = metadata.get("run_id")
    return run if run is None or (isinstance(run, str) and not values.holds_mask(run)) else UNREADABLE_RUN


def _joined(seqs: list[int], step: int) -> list[range]:
    spans: list[range] = []
    for seq in seqs:
        first = spans.pop()[0] if spans and abs(seq - spans[-1][-1]) <= _LONGEST_GAP else seq
        spans.append(range(first, seq + step, step))
    return spans


def _seqs(start: int, mask: int) -> list[int]:
    return [start + offset for offset, digit in enumerate(f"{mask:b}"[::-1]) if digit == "1"]


def _key(seq: int, term: str) -> str:
    return f"{seq}.{term}"


def _row(start: int, term: str, mask: int) -> Row:
    lowest = (mask & -mask).bit_length() - 1
    return Row(TABLE, _key(start, term), start, term, b'[%d,"%x"]' % (lowest, mask >> lowest))


_decode: Callable[[bytes], tuple[int, str]] = values.decoder(tuple[int, str])


def _mask_of(row: Row) -> int:
    def decode(state: bytes) -> int:
        lowest, digits = _decode(state)
        return int(digits, 16) << lowest % _STRETCH

    return decoded(decode, row)
