"""The cases of the growth benchmark, which are collected from the files named `*_cases.py`."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.growth.dataset import Dataset

Calls = Callable[[Dataset], Iterator[Callable[[], object]]]


@dataclass(frozen=True)
class Case:
    """One call to measure. `module` and `function` let another process find it."""

    name: str
    module: str
    function: str
    indexed: bool
    at_most: float | None

    @property
    def calls(self) -> Calls:
        return getattr(importlib.import_module(self.module), self.function)


_cases: list[Case] = []


def case(name: str, *, indexed: bool = False, at_most: float | None = 1.5) -> Callable[[Calls], Calls]:
    """Registers a generator that yields a call for each round. Only the calls are timed, and not the code between them.

    With `indexed`, the search index is complete beforehand. Such cases come after the others. All cases share the
    stores, so one that forgets takes its users from `Dataset.spare`.
    """

    def register(calls: Calls) -> Calls:
        _cases.append(Case(name, calls.__module__, calls.__name__, indexed, at_most))
        return calls

    return register


def all_cases() -> list[Case]:
    for path in sorted(Path(__file__).parent.glob("*_cases.py")):
        importlib.import_module(f"{__package__}.{path.stem}")
    return list(_cases)
