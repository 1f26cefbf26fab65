"""Lists and their totals, read from the index that `list_index` writes. They cost about as much as they return."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import islice
from typing import Any, TypeVar, Unpack

from msgspec.structs import replace

from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import Row, ViewReader
from deedlog.projections.listing import MAY_LAPSE, Item, ListEntry, Listing, term_of
from deedlog.projections.projection import scope
from deedlog.replay import list_index, paging
from deedlog.replay.blocks import Blocks
from deedlog.replay.index_rows import MOST_ROWS, Source, damaged, decoded, rows_between, span_from, span_of, sparsest
from deedlog.replay.list_index import SHORT_SPAN, decode_entry, decode_pointer, entries_table, pointers_table
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.stored_views import BUILT_IN, Views, events_of_row, state_of, view_of

T = TypeVar("T")

Found = tuple[str, ListEntry]  # An item's id and its entry.


@dataclass(frozen=True)
class Query:
    """The filters of a list. An item passes if it has one of the statuses, if any, and one value of each lookup."""

    statuses: Sequence[str] = ()
    lookups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    period: Period = field(default_factory=lambda: Period(None, None))


class Lists:
    """Lists items as `reader` sees them, now or at its offset. `views` may have gone on past that offset."""

    def __init__(self, reader: Reader, views: Views) -> None:
        self._reader, self._views = reader, views

    def catch_up(self, progress: Progress | None = None) -> None:
        """Brings every list up to date at once, which any read does for its own."""
        self._views.catch_up(BUILT_IN, progress, self._reader.upto)

    def walk(
        self,
        listing: Listing[Item],
        query: Query,
        *,
        past: int | None = None,
        backward: bool = False,
        first_page: int = MOST_ROWS,
    ) -> Iterator[tuple[int, Item]]:
        """Positions and items, from past the position `past`. No transaction stays open while the caller works."""
        span = span_of(1, past - 1, True) if backward and past else span_of((past or 0) + 1, MAX_SEQ, backward)
        limit = max(min(first_page, MOST_ROWS), 1)
        while True:
            page = self._items(listing, query, lambda search: list(islice(search.walk(span, limit), limit)))  # noqa: B023
            yield from ((position, item) for position, item in page if item is not None)
            if len(page) < limit:
                return
            span, limit = span_from(span, page[-1][0] + span.step), min(limit * 4, MOST_ROWS)

    def page(self, listing: Listing[Item], query: Query, total: bool = False, **where: Unpack[Paging]) -> Page[Item]:
        def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Item]]:
            return self.walk(listing, query, past=past, backward=backward, first_page=wanted)

        others = dict(query.lookups)
        user = next(iter(others.pop("user", ())), None)
        filters = [listing.name, list(query.statuses), user, query.period.query, *sorted(others.items())]
        page = paging.page(self._reader, filters, walk, **where)
        return replace(page, total=self.count(listing, query)) if total else page

    def count(self, listing: Listing[Any], query: Query) -> int:
        return sum(self.count_by_status(listing, query).values())

    def count_by_status(self, listing: Listing[Any], query: Query) -> dict[str, int]:
        return self._read(listing, query, _Search.count)

    def starting_with(self, listing: Listing[Item], prefix: str, limit: int) -> list[Item]:
        """Up to `limit` items whose ids begin with a text, in the order of their ids."""
        found = self._items(listing, Query(), lambda search: search.starting_with(prefix, limit))
        return [item for _, item in found if item is not None]

    def _read(self, listing: Listing[Any], query: Query, work: Callable[["_Search"], T]) -> T:
        reader, view = self._reader, view_of(listing.table)
        now, upto = reader.now() if listing.lapses and reader.is_live else None, reader.upto
        return self._views.read(
            view, lambda session: work(_Search(session, view.slot, listing, query, upto, now)), upto=upto
        )

    def _items(
        self, listing: Listing[Item], query: Query, find: Callable[["_Search"], list[Found]]
    ) -> list[tuple[int, Item | None]]:
        """An item is None if it was erased while it was being read."""

        def read(search: _Search) -> tuple[list[Found], dict[str, tuple[Any, int | None]], datetime | None]:
            found = find(search)
            return found, search.starting_points([entry.key for _, entry in found]), search.now

        found, starts, now = self._read(listing, query, read)
        states = {key: self._state_at_offset(listing, key, *start) for key, start in starts.items()}
        items: list[tuple[int, Any]] = []
        for id, entry in found:
            item: Any = None if (state := states[entry.key]) is None else listing.items(entry.key, state).get(id)
            if item is not None and now is not None and listing.has_lapsed(state, item, now):
                item = replace(item, status=listing.lapses[item.status])
            items.append((entry.position, item))
        return items

    def _state_at_offset(self, listing: Listing[Any], key: str, state: Any, version: int | None) -> Any:
        """Folds a row's events after `version` into `state`. Without a version, the state is already right."""
        if version is None:
            return state
        reader, table = self._reader, listing.table
        if listing.long_stream:
            stream = reader.stream(reader.stream_id(listing.long_stream, key), version)
            return reduce(table.evolve, (event for event in stream if key in table.keys(event)), state)
        return reduce(table.evolve, events_of_row(reader, table, key), state)


class _Search:
    """One query against one snapshot of the index. `now` is None where statuses do not go by the clock."""

    def __init__(
        self, session: ViewReader, slot: str, listing: Listing[Any], query: Query, upto: int, now: datetime | None
    ) -> None:
        self.now = now
        self._session, self._slot, self._listing, self._query, self._upto = session, slot, listing, query, upto
        self._end = session.checkpoints()[slot].seq
        self._is_past = upto < self._end
        self._blocks = Blocks(session, slot, listing.name)
        likely_rarest_first = [name for name in query.lookups if name not in listing.counted]
        likely_rarest_first += [name for name in listing.counted if name in query.lookups]
        self._terms = [[term_of(name, value) for value in query.lookups[name]] for name in likely_rarest_first]
        wanted = set(query.statuses or listing.all_statuses)
        self._lapsing = [old + MAY_LAPSE for old, new in listing.lapses.items() if wanted & {old, new}]
        self._stored_statuses = [*sorted(wanted), *self._lapsing]

    def walk(self, span: range, limit: int) -> Iterator[Found]:
        for batch in self._batches(span, limit):
            yield from (each for each, _ in batch)

    def count(self) -> dict[str, int]:
        listing, lookups = self._listing, self._query.lookups
        if not lookups or (len(lookups) == len(self._terms[0]) == 1 and next(iter(lookups)) in listing.counted):
            counts = self._count_by_blocks()
        else:
            counts = Counter(status for batch in self._batches(range(1, MAX_SEQ), 64) for _, status in batch)
        wanted = self._query.statuses or listing.all_statuses
        return {status: counts[status] for status in sorted(wanted) if counts[status]}

    def starting_with(self, prefix: str, limit: int) -> list[Found]:
        rows = self._session.starting_with(self._slot, entries_table(self._listing), prefix, limit)
        return [each for each, _ in self._passing(self._entries(rows))]

    def starting_points(self, keys: list[str]) -> dict[str, tuple[Any, int | None]]:
        """For each row its state at the offset, or else an earlier one with the version of the stream to go on from."""
        listing, found = self._listing, dict[str, tuple[Any, int | None]]()
        for key, state in self._states(keys).items():
            if not self._is_past or (listing.last_seq and listing.last_seq(state) <= self._upto):
                found[key] = state, None
                continue
            table, after = list_index.snapshots_table(listing), (self._upto + 1, "")
            newest = self._session.page(self._slot, table, [scope(key)], after, 1, True) if listing.long_stream else []
            found[key] = (state_of(listing.table, newest[0]), int(newest[0].key.split(":")[0])) if newest else (None, 0)
        return found

    def _batches(self, span: range, limit: int) -> Iterator[list[tuple[Found, str]]]:
        listing, period, backward = self._listing, self._query.period, span.step < 0
        last = min(self._end, self._upto)
        span = span_from(span, min(span.start, last)) if backward else range(span.start, last + 1)
        filters = [[Source(pointers_table(listing), terms)] for terms in self._terms]
        if self._query.statuses:
            filters.append([Source(entries_table(listing), self._stored_statuses)])
            filters[-1] += self._changed_later(self._stored_statuses)
        while span and (period.is_open or (span := span_from(span, self._blocks.seek(period, span[0], backward)))):
            sources = filters or [[Source(entries_table(listing))]]
            rows, reach = sparsest(self._session, self._slot, sources, span, limit)
            yield self._passing(self._entries(rows))
            span, limit = span_from(span, reach + span.step), min(limit * 2, MOST_ROWS)

    def _changed_later(self, statuses: Sequence[str]) -> list[Source]:
        """Where to find the items that had one of the statuses at the offset, and have changed since."""
        if not self._is_past:
            return []
        table, sources = pointers_table(self._listing), []
        for span in list_index.spans(self._end):
            sources.append(Source(table, [list_index.left_within(each, span) for each in statuses], self._upto - span))
        return [Source(entries_table(self._listing), (), self._upto - SHORT_SPAN), *sources]

    def _entries(self, rows: Sequence[Row]) -> list[Found]:
        """The entries that these rows are or point to, each once and in the same order."""
        table, known, ids = entries_table(self._listing), dict[str, Row](), dict[str, None]()
        for row in rows:
            if row.table == table:
                known[row.key], ids[row.key] = row, None
            elif (pointer := decoded(decode_pointer, row))[1] is None or pointer[1] > self._upto:
                ids[pointer[0]] = None
        known |= {row.key: row for row in self._session.get(self._slot, table, [id for id in ids if id not in known])}
        if len(known) < len(ids):
            raise damaged(table)
        return [(id, decoded(decode_entry, known[id])) for id in ids]

    def _passing(self, candidates: list[Found]) -> list[tuple[Found, str]]:
        """Those that pass every filter, each with its status."""
        found = [(id, entry) for id, entry in candidates if self._is_within(entry) and self._has_terms(entry)]
        wanted = self._query.statuses
        return [pair for pair in zip(found, self._statuses(found), strict=True) if not wanted or pair[1] in wanted]

    def _is_within(self, entry: ListEntry) -> bool:
        return entry.position <= self._upto and self._query.period.holds(entry.time_us)

    def _has_terms(self, entry: ListEntry, at: int | None = None) -> bool:
        return all(any(entry.has_term_at(term, at or self._upto) for term in terms) for terms in self._terms)

    def _statuses(self, found: list[Found]) -> list[str]:
        listing, now = self._listing, self.now
        stored = [entry.status_at(self._upto) for _, entry in found]
        statuses = [status.removesuffix(MAY_LAPSE) for status in stored]
        if now is not None:
            unsure = [index for index, status in enumerate(stored) if status.endswith(MAY_LAPSE)]
            states = self._states([found[index][1].key for index in unsure])
            for index in unsure:
                id, key = found[index][0], found[index][1].key
                if listing.has_lapsed(states[key], listing.items(key, states[key])[id], now):
                    statuses[index] = listing.lapses[statuses[index]]
        return statuses

    def _states(self, keys: list[str]) -> dict[str, Any]:
        table, keys = self._listing.table, list(dict.fromkeys(keys))
        states = {row.key: state_of(table, row) for row in self._session.get(self._slot, table.name, keys)}
        if len(states) < len(keys):
            raise damaged(table.name)
        return states

    def _count_by_blocks(self) -> Counter[str]:
        """Counts the items as they are stored, and then corrects for those that stood otherwise, or have lapsed."""
        session, slot, listing = self._session, self._slot, self._listing
        stored, leaves = self._blocks.split(self._query.period, self._upto if self._is_past else MAX_SEQ)
        for start in leaves:
            for entry in filter(self._is_within, list_index.entries_in_leaf(session, slot, listing, start)):
                stored.update(list_index.count_names(entry))
        counts, term = Counter[str](), self._terms[0][0] if self._terms else ""
        for name, count in stored.items():
            status, _, its_term = name.partition(" ")
            counts[status.removesuffix(MAY_LAPSE)] += count * (its_term == term)
        unsure = self._changed_later([*listing.all_statuses, *(each + MAY_LAPSE for each in listing.lapses)])
        if self.now is not None and self._lapsing:
            unsure.append(Source(entries_table(listing), self._lapsing))
        seen: set[str] = set()
        for source in unsure:
            rows = rows_between(session, slot, source, self._upto)
            while batch := list(islice(rows, MOST_ROWS)):
                found = [(id, entry) for id, entry in self._entries(batch) if id not in seen and self._is_within(entry)]
                seen.update(id for id, _ in found)
                counts.subtract(e.status.removesuffix(MAY_LAPSE) for _, e in found if self._has_terms(e, MAX_SEQ))
                counts.update(self._statuses([each for each in found if self._has_terms(each[1])]))
        return counts
