"""Searching, before the index is built and after."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.growth.cases import case
from benchmarks.growth.dataset import Dataset
from deedlog.memory.runtime import runtime_of


@case("A user's first search")
def first_search(data: Dataset) -> Iterator[Callable[[], object]]:
    """Each round has an empty index. The call opens and closes its memory, so no builder runs into the next round."""

    def search() -> None:
        with data.open() as mem:
            found = mem.recall(f"order {data.kept}", user=f"user-{data.kept}")
        if found.partial or not found.hits:
            raise RuntimeError("The first search did not find its user's messages.")

    while True:
        with data.open() as mem:
            runtime_of(mem).store.search.reset()
        yield search


@case("A search of one user", indexed=True)
def later_search(data: Dataset) -> Iterator[Callable[[], object]]:
    with data.open() as mem:
        while True:
            yield partial(mem.recall, f"order {data.kept}", user=f"user-{data.kept}")
