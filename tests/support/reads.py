"""Counting what a call reads, as a measure of its cost that no clock affects."""

import pytest

from deedlog.events import codec
from deedlog.storage.sqlite import views


class Reads:
    """How many events the last call decoded, and how many rows it read from views on SQLite."""

    events = rows = 0

    def of(self, call):
        self.events = self.rows = 0
        return call()


@pytest.fixture
def reads(monkeypatch):
    found = Reads()

    def count(module, function, field):
        def counted(*given):
            setattr(found, field, getattr(found, field) + 1)
            return real(*given)

        real = getattr(module, function)
        monkeypatch.setattr(module, function, counted)

    count(codec, "decode", "events")
    count(views, "stored_row", "rows")
    return found
