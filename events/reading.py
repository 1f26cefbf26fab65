"""Reading never acts: users' code that deedlog calls while reading cannot start an effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from deedlog.events.errors import EffectForbidden

_activity: ContextVar[str | None] = ContextVar("deedlog_only_reading", default=None)


@contextmanager
def only_reading(activity: str) -> Iterator[None]:
    token = _activity.set(activity)
    try:
        yield
    finally:
        _activity.reset(token)


def refuse_if_only_reading() -> None:
    if activity := _activity.get():
        raise EffectForbidden(f"An effect cannot be called from {activity}. Nothing was performed.")
