import enum
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deedlog import InvalidInput, LimitExceeded
from deedlog.events import values
from deedlog.events.limits import MAX_DEPTH, MAX_VALUE_BYTES
from deedlog.events.values import to_json

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
json_values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20)


@given(json_values)
def test_any_json_value_comes_back_exactly(value):
    assert json.dumps(values.snapshot(value, "value")) == json.dumps(value)


def test_the_canonical_form_is_fixed():
    value = {"b": [48.0, 0.5, True, None, 1e21], "a": "é\n😀", "A": -0.0}
    assert values.canonical(value) == (
        rb'{"A":0,"a":"\u00e9\n\ud83d\ude00","b":[48,0.5,true,null,1000000000000000000000]}'
    )


@pytest.mark.parametrize(("one", "other"), [(1, True), (1, "1"), (2**53 + 1, float(2**53)), (None, "null")])
def test_different_values_have_different_canonical_forms(one, other):
    assert values.canonical(one) != values.canonical(other)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"a": [1, {"b c": float("nan")}]}, r"m\.a\[1\]\['b c'\] is NaN"),
        ({"a": float("inf")}, r"m\.a is infinite"),
        ({1: "x"}, "key of type int"),
        ({"a": b"x"}, "of type bytes"),
        ({"a": Decimal(1)}, "of type Decimal"),
        ({"a": 2**5000}, "bits"),
    ],
)
def test_what_json_cannot_hold_is_refused_with_its_path(value, words):
    with pytest.raises(InvalidInput, match=words):
        values.check(value, "m")


def test_nesting_is_limited():
    deep = []
    for _ in range(MAX_DEPTH - 1):
        deep = [deep]
    assert values.snapshot(deep, "m") == deep
    loop = []
    loop.append(loop)
    for value in ([deep], loop):
        with pytest.raises(LimitExceeded, match="nested"):
            values.check(value, "m")


def test_size_is_limited_as_encoded():
    values.check("x" * (MAX_VALUE_BYTES - 2), "m")
    shared = ["x" * 100]
    for _ in range(60):
        shared = [shared, shared]
    for value in ("x" * (MAX_VALUE_BYTES - 1), "\0" * (MAX_VALUE_BYTES // 5), shared):
        with pytest.raises(LimitExceeded, match="16 MiB"):
            values.check(value, "m")


def test_subclasses_of_plain_types_are_stored_as_those():
    class Name(str):
        pass

    role = enum.StrEnum("Role", ["user"])
    assert values.snapshot({"role": role.user, Name("k"): Name("v")}, "m") == {"role": "user", "k": "v"}


def test_salvage_keeps_what_it_can_and_never_raises():
    @dataclass
    class Refund:
        amount: Decimal
        day: date
        rate: float

    loop = []
    loop.append(loop)
    refund = Refund(Decimal("48.00"), date(2026, 3, 1), float("nan"))
    assert to_json(refund) == {"amount": "48.00", "day": "2026-03-01", "rate": "nan"}
    assert to_json(loop)["unrecordable"] == "list"
