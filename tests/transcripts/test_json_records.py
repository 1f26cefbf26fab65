import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deedlog import LimitExceeded
from deedlog.transcripts import json_records

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
THREE = [{"n": 1, "text": 'a "}" b'}, {"n": 2, "more": [True]}, {"n": 3}]


def read(text, size=7):
    return list(json_records.read_records(text[start : start + size] for start in range(0, len(text), size)))


@given(st.lists(VALUES, min_size=1, max_size=5), st.sampled_from([None, 2]), st.integers(1, 9))
def test_a_list_gives_its_items_wherever_the_window_ends(items, indent, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "_LOOKAHEAD_CHARS", 1 if indent is None else 4)
        found = read(json.dumps(items, indent=indent), size)
    assert [(each.value, each.problem) for each in found] == [(item, None) for item in items]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_cut_off_anywhere_gives_its_whole_items_and_says_so(indent):
    text = json.dumps(THREE, indent=indent)
    for length in range(1, len(text)):
        *whole, last = read(text[:length])
        assert [each.value for each in whole] == THREE[: len(whole)]
        assert last.problem == "is cut off before its JSON ends", text[:length]


@pytest.mark.parametrize(("indent", "line"), [(None, 1), (2, 7)])
def test_a_broken_item_is_named_and_those_after_it_are_read(indent, line):
    first, broken, last = read(json.dumps(THREE, indent=indent).replace("2", "oops"))
    assert (first.value, last.value) == (THREE[0], THREE[2])
    assert (broken.line, broken.item, broken.problem) == (line, 1, "is not JSON (Expecting value)")


def test_lines_end_at_newlines_alone_and_keep_their_numbers():
    found = read('{broken\n\n{"a": "x\u2028y"}\n\ufeff{"b": 1}\n{"c": "cut')
    assert [(each.line, each.value) for each in found] == [(1, None), (3, {"a": "x\u2028y"}), (4, {"b": 1}), (5, None)]
    assert "cut off" in found[-1].problem


@pytest.mark.parametrize(("text", "cause"), [("[" * 100_000, "nested too deeply"), ("9" * 5000, "too long")])
def test_what_the_parser_cannot_take_is_one_broken_record(text, cause):
    broken, good = read(f'{{"a": {text}}}\n{{"b": 1}}\n', 4096)
    assert cause in broken.problem
    assert good.value == {"b": 1}


@pytest.mark.parametrize("start", ['{"a": "', '[{"a": "'])
def test_a_record_that_never_ends_is_refused_at_the_limit(start, monkeypatch):
    def endless():
        yield start
        while True:
            yield "x" * 1000

    monkeypatch.setattr(json_records, "MAX_RECORD_CHARS", 100_000)
    with pytest.raises(LimitExceeded, match="longer than"):
        list(json_records.read_records(endless()))
