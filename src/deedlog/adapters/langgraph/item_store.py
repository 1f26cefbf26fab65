"""The LangGraph store, and the view of each item's current value."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import reduce
from typing import Any, cast

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)
from langgraph.store.base.embed import ensure_embeddings, get_text_at_path
from msgspec import Struct
from msgspec.structs import replace

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.langgraph.item_matching import (
    cosine,
    keyword_scores,
    matches_filter,
    matches_namespace,
    pack_vector,
)
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, WrongUser
from deedlog.events.framework_events import ItemBody, ItemDeleted, ItemPut, ItemTouched, item_address
from deedlog.events.limits import check_name, check_optional_name
from deedlog.memory.runtime import runtime_of
from deedlog.projections.projection import Projection, Table, scope
from deedlog.replay.stored_views import Views
from deedlog.storage.writer import Transaction

# Namespaces are indexed by this many of their labels.
_INDEXED_LABELS = 2
Namespace = tuple[str, ...]


class ItemState(Struct, frozen=True):
    """An item's row in the view. `put` is None once the item has been deleted."""

    put: ItemPut | None
    seq: int
    created_at: datetime
    updated_at: datetime
    touched_at: datetime

    def at(self, now: datetime) -> ItemPut | None:
        """The item's value at `now`, or None if it has been deleted or has expired."""
        minutes = self.put.ttl_minutes if self.put else None
        return None if minutes is not None and now >= later(self.touched_at, timedelta(minutes=minutes)) else self.put


def _evolve(state: ItemState | None, event: Event) -> ItemState:
    if state is not None and isinstance(event.body, ItemTouched):
        return replace(state, touched_at=event.time)
    created_at = state.created_at if state and state.at(event.time) else event.time
    return ItemState(
        event.body if isinstance(event.body, ItemPut) else None, event.seq, created_at, event.time, event.time
    )


def _statuses_under(prefix: tuple[str, ...]) -> list[str]:
    """The view's statuses to look up for a namespace prefix. An empty list means every row."""
    return [_status_of(prefix)] if len(prefix) >= _INDEXED_LABELS else []


def _status_of(namespace: tuple[str, ...]) -> str:
    return scope(item_address(namespace[:_INDEXED_LABELS], ""))


def _keys(event: Event) -> tuple[str, ...]:
    return (event.stream.hex(),) if isinstance(event.body, ItemBody) else ()


# An erasure finds the rows to remove in the table that has the view's name.
ITEMS = Table(
    "langgraph:items",
    ItemState,
    _keys,
    _evolve,
    lambda state: _status_of(state.put.namespace) if state.put else "deleted",
)


Found = tuple[ItemPut, ItemState]
ITEM_VIEW = Projection(ITEMS.name, 2, (ITEMS,))


class DeedlogStore(BaseStore):
    """A LangGraph store. A query is matched by its words, or with `index` by its meaning.

    `user` says whose data it holds, so that `forget(user=…)` finds it: a name, or a function of the namespace.

    A value that is not JSON, such as a datetime, is refused. Secrets are masked before a value is embedded.
    """

    supports_ttl = True

    def __init__(
        self,
        mem: AnyMemory,
        *,
        user: str | Callable[[Namespace], str | None] | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self.ttl_config = ttl
        self._runtime, self._user = runtime_of(blocking(mem)), user
        self._views = Views(self._runtime.reader, self._runtime.views.store, [ITEM_VIEW])
        self._embeddings = ensure_embeddings(index.get("embed")) if index else None
        self._fields = (index or {}).get("fields") or ["$"]

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads see what was there before, and the writes commit together."""
        given, touched = list(ops), list[ItemPut]()
        results = [self._read(op, touched) for op in given]
        puts = {(*op.namespace, op.key): op for op in given if isinstance(op, PutOp)}.values()

        def write(transaction: Transaction) -> None:
            for address in (*((put.namespace, put.name) for put in touched), *map(_address, puts)):
                transaction.version(self._runtime.reader.stream_id("item", item_address(*address)))
            # An item that was forgotten since it was read must not get its user's name back.
            found = (self._get(put.namespace, put.name) for put in touched)
            bodies: list[Body] = [
                ItemTouched(namespace=put.namespace, name=put.name, user=put.user)
                for put, _ in filter(None, found)
                if self._is_own(put)
            ]
            if bodies := bodies + [body for op in puts for body in self._write(op)]:
                transaction.append(bodies)

        if puts or (touched and self._runtime.may_write):
            self._runtime.writer.transact(write)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op, touched: list[ItemPut]) -> Result:
        if isinstance(op, ListNamespacesOp):
            found = {put.namespace for put, _ in self._under(())}
            fitting = {
                each[: op.max_depth]
                for each in found
                if all(matches_namespace(each, c) for c in op.match_conditions or ())
            }
            return sorted(fitting)[op.offset : op.offset + op.limit]
        if isinstance(op, GetOp):
            if (one := self._get(*_address(op))) is None or not self._is_own(one[0]):
                return None
            touched += [one[0]] * (op.refresh_ttl and one[0].ttl_minutes is not None)
            return Item(**self._item(one))
        if isinstance(op, SearchOp):
            ranked = self._search(op)[op.offset : op.offset + op.limit]
            touched += (put for (put, _), _ in ranked if op.refresh_ttl and put.ttl_minutes is not None)
            return [SearchItem(**self._item(each), score=score) for each, score in ranked]
        return None

    def _get(self, namespace: Namespace, key: str) -> Found | None:
        reader = self._runtime.reader
        events = (
            each for each in reader.stream(reader.stream_id("item", item_address(namespace, key))) if not each.is_erased
        )
        state = reduce(_evolve, events, None)
        return (put, state) if state and (put := state.at(reader.now())) else None

    def _under(self, prefix: Namespace) -> Iterator[Found]:
        now = self._runtime.reader.now()
        for state in self._views.states(ITEM_VIEW, ITEMS, _statuses_under(prefix)):
            if (put := state.at(now)) and put.namespace[: len(prefix)] == prefix and self._is_own(put):
                yield put, state

    def _search(self, op: SearchOp) -> list[tuple[Found, float | None]]:
        """The matching items with their scores, best first and then newest first."""
        wanted = (op.filter or {}).items()
        passing = (
            each
            for each in self._under(tuple(op.namespace_prefix))
            if all(matches_filter(self._runtime.reader.unseal(each[0]).value.get(k), v) for k, v in wanted)
        )
        found = sorted(passing, key=lambda each: -each[1].seq)
        scores: list[float | None] = [None] * len(found)
        if op.query and found and self._embeddings:
            query = self._embeddings.embed_query(self._runtime.masked(op.query))
            scores = [max((cosine(query, each) for each in put.vectors), default=None) for put, _ in found]
        elif op.query:
            texts = [" ".join(self._texts(put.value, put.fields, only_values=True)) for put, _ in found]
            scores = [*keyword_scores(op.query, texts)]
        return sorted(zip(found, scores, strict=True), key=lambda pair: (pair[1] is None, -(pair[1] or 0)))

    def _write(self, op: PutOp) -> list[Body]:
        namespace, name = _address(op)
        user = check_optional_name(self._user(namespace) if callable(self._user) else self._user, "user")
        if (earlier := self._get(namespace, name)) and not self._is_own(earlier[0]):
            raise WrongUser(f"The item {name!r} belongs to another user. Nothing was written.")
        user = user or (earlier[0].user if earlier else None)
        # The deletion is in the owner's name. Otherwise, forgetting whoever deleted the item would bring it back.
        deleted: list[Body] = [ItemDeleted(namespace=namespace, name=name, user=earlier[0].user)] if earlier else []
        if op.value is None:
            return deleted
        if not isinstance(given := cast(object, op.value), Mapping):
            raise InvalidInput(f"An item's value must be a dict, not {type(given).__name__}. Nothing was written.")
        if op.ttl is not None and not 0 <= op.ttl < 1e9:
            raise InvalidInput(f"A time to live is a number of minutes, not {op.ttl!r:.40}. Nothing was written.")
        value, fields = values.snapshot(dict(op.value), "value"), [] if op.index is False else op.index
        texts = self._texts(self._runtime.masked(value), fields) if self._embeddings else []
        vectors = self._embeddings.embed_documents(texts) if self._embeddings and texts else []
        put = ItemPut(
            namespace=namespace,
            name=name,
            user=user,
            value=value,
            fields=fields,
            vectors=[*map(pack_vector, vectors)],
            ttl_minutes=op.ttl,
        )
        return [put] if earlier and earlier[0].user == user else [*deleted, put]

    def _texts(self, value: dict[str, Any], fields: list[str] | None, *, only_values: bool = False) -> list[str]:
        paths = self._fields if fields is None else fields
        return [
            text
            for path in paths
            for text in (_leaves(value) if only_values and path == "$" else get_text_at_path(value, path))
        ]

    def _item(self, found: Found) -> dict[str, Any]:
        put, state = found
        return {
            "namespace": put.namespace,
            "key": put.name,
            "value": self._runtime.reader.unseal(put).value,
            "created_at": state.created_at,
            "updated_at": state.updated_at,
        }

    def _is_own(self, put: ItemPut) -> bool:
        return not isinstance(self._user, str) or put.user in (None, self._user)


def _address(op: GetOp | PutOp) -> tuple[Namespace, str]:
    return tuple(check_name(label, "namespace's label") for label in op.namespace), check_name(op.key, "key")


def _leaves(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(each)]
    return [] if value is None else [str(value)]
