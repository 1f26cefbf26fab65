"""A LangGraph store."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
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

from deedlog.adapters.langgraph import items, matching
from deedlog.adapters.langgraph.items import ITEM_VIEW, ITEMS, Stored
from deedlog.adapters.memories import AnyMemory, blocking
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.errors import InvalidInput, WrongUser
from deedlog.events.framework_events import ItemDeleted, ItemPut, ItemTouched, item_address
from deedlog.events.limits import check_name, check_optional_name
from deedlog.replay.views import Views

Namespace = tuple[str, ...]
Found = tuple[ItemPut, Stored]


class DeedlogStore(BaseStore):
    """A query is matched by its words, or with `index` by its meaning.

    `user` says whose data it holds, so that `forget(user=…)` finds it: a name, or a function of the namespace.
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
        self._runtime, self._user = blocking(mem)._runtime, user
        self._views = Views(self._runtime.reader, self._runtime.views.store, [ITEM_VIEW])
        self._embeddings = ensure_embeddings(index.get("embed")) if index else None
        self._fields = (index or {}).get("fields") or ["$"]

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads see what was there before, and the writes commit together."""
        given, touched = list(ops), list[ItemPut]()
        results = [self._read(op, touched) for op in given]
        bodies: list[Body] = [
            ItemTouched(namespace=put.namespace, name=put.name, user=put.user)
            for put in touched
            if self._runtime.may_write
        ]
        for op in {(*op.namespace, op.key): op for op in given if isinstance(op, PutOp)}.values():
            bodies += self._write(op)
        if bodies:
            self._runtime.writer.append(bodies)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op, touched: list[ItemPut]) -> Result:
        if isinstance(op, ListNamespacesOp):
            found = {put.namespace for put, _ in self._under(())}
            fitting = {
                each[: op.max_depth] for each in found if all(matching.fits(each, c) for c in op.match_conditions or ())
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
        state = reduce(items.evolve, events, None)
        return (put, state) if state and (put := state.at(reader.now())) else None

    def _under(self, prefix: Namespace) -> Iterator[Found]:
        now = self._runtime.reader.now()
        for state in self._views.states(ITEM_VIEW, ITEMS, items.statuses_under(prefix)):
            if (put := state.at(now)) and put.namespace[: len(prefix)] == prefix and self._is_own(put):
                yield put, state

    def _search(self, op: SearchOp) -> list[tuple[Found, float | None]]:
        """Best first, and then newest first."""
        wanted = (op.filter or {}).items()
        passing = (
            each
            for each in self._under(tuple(op.namespace_prefix))
            if all(matching.passes(self._runtime.reader.unseal(each[0]).value.get(k), v) for k, v in wanted)
        )
        found = sorted(passing, key=lambda each: -each[1].seq)
        scores: list[float | None] = [None] * len(found)
        if op.query and found and self._embeddings:
            query = self._embeddings.embed_query(self._runtime.masked(op.query))
            scores = [max((matching.cosine(query, each) for each in put.vectors), default=None) for put, _ in found]
        elif op.query:
            texts = [" ".join(self._texts(put.value, put.fields, only_values=True)) for put, _ in found]
            scores = [*matching.keyword_scores(op.query, texts)]
        return sorted(zip(found, scores, strict=True), key=lambda pair: (pair[1] is None, -(pair[1] or 0)))

    def _write(self, op: PutOp) -> list[Body]:
        namespace, name = _address(op)
        user = check_optional_name(self._user(namespace) if callable(self._user) else self._user, "user")
        if (earlier := self._get(namespace, name)) and not self._is_own(earlier[0]):
            raise WrongUser(f"The item {name!r} belongs to another user. Nothing was written.")
        user = user or (earlier[0].user if earlier else None)
        # In its owner's name, or forgetting whoever deleted or replaced it would bring it back.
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
            vectors=[*map(matching.packed, vectors)],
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
