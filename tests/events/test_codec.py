import pytest

from deedlog import NewerFormat
from deedlog.events import codec
from deedlog.events.bodies import Body


class Priced(Body, frozen=True, kw_only=True):
    SCHEMA = 3
    cents: int
    currency: str

    @classmethod
    def upcast(cls, schema, fields):
        return {"cents": fields["dollars"] * 100} if schema == 1 else fields | {"currency": "usd"}


def test_old_events_are_upcast_one_schema_at_a_time(monkeypatch):
    monkeypatch.setitem(codec.BODY_TYPES, "test.priced", Priced)
    wanted = Priced(cents=4800, currency="usd")
    assert codec.decode_body("test.priced", 1, b'{"dollars":48}') == wanted
    assert codec.decode_body("test.priced", 2, b'{"cents":4800}') == wanted


@pytest.mark.parametrize(("name", "schema"), [("message.added", 2), ("from.the.future", 1)])
def test_newer_events_are_refused(name, schema):
    with pytest.raises(NewerFormat, match="upgrade"):
        codec.decode_body(name, schema, b"{}")
