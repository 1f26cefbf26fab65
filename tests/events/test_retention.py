import pytest

from deedlog.events.bodies import Body
from deedlog.events.codec import BODY_TYPES
from deedlog.events.retention import Retention

pytestmark = pytest.mark.parametrize("kind", BODY_TYPES.values(), ids=list(BODY_TYPES))


def test_every_type_declares_its_own_retention(kind):
    # Inheriting one would let a new type pass without anyone having asked what it was made from.
    assert isinstance(vars(kind).get("RETENTION"), Retention)


def test_a_type_names_its_sources_if_and_only_if_it_declares_some(kind):
    assert (kind.made_from is not Body.made_from) == (kind.RETENTION.made_from != "nothing")


def test_a_type_has_the_fields_that_its_retention_needs(kind):
    fields, retention = set(kind.__struct_fields__), kind.RETENTION
    if retention.belongs_to == "log":
        assert set(kind.MASKED) <= {"reason", "error"} and "conversation" not in fields
    if retention.belongs_to == "conversation":
        assert {"conversation", "run"} & fields
    if retention.made_from == "messages":
        assert "conversation" in fields


def test_the_types_of_one_stream_agree_on_whether_it_goes_whole(kind):
    beside = [each for each in BODY_TYPES.values() if getattr(each, "STREAM", None) == getattr(kind, "STREAM", None)]
    assert len({each.RETENTION.erased == "with_stream" for each in beside}) == 1
