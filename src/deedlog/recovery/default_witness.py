"""The witness that a store has when none is named."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from deedlog.events.errors import StoreError
from deedlog.events.ports import Notebook
from deedlog.recovery.witness import T, Witness


class DefaultWitness(Witness):
    """A witness that never stops work: where it fails, it has seen nothing and `problem` says why.

    Workers may act without it, on another host or after it was lost. So what it has seen counts, and what it has not
    seen proves nothing: it notices rollbacks, and never vouches for one.
    """

    def __init__(self, notebook: Notebook) -> None:
        super().__init__(notebook)
        self.problem: str | None = None

    def _get(self, kind: str, key: bytes, shape: type[T]) -> T | None:
        with self._forgiven():
            return super()._get(kind, key, shape)
        return None

    def _has(self, kind: str, key: bytes) -> bool:
        with self._forgiven():
            return super()._has(kind, key)
        return False

    def _swap(self, kind: str, key: bytes, old: T | None, new: T, *, is_urgent: bool = True) -> bool:
        with self._forgiven():
            # A note that cannot be read can never be named as `old`, and the caller would try for ever.
            is_done = super()._swap(kind, key, old, new, is_urgent=is_urgent)
            self.problem = None
            return is_done or self._get(kind, key, type(new)) is None
        return True

    def _add(self, kind: str, notes: Mapping[bytes, bytes]) -> None:
        with self._forgiven():
            super()._add(kind, notes)
            self.problem = None

    def _notes(self, kind: str) -> Iterator[tuple[bytes, bytes]]:
        with self._forgiven():
            yield from super()._notes(kind)

    def _values(self, kind: str, shape: type[T]) -> Iterator[tuple[bytes, T]]:
        with self._forgiven():
            yield from super()._values(kind, shape)

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.problem = str(error)
