"""Random histories of one topic, against a list that is sorted by date."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deedlog

START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from("XYZ")), max_size=8, unique_by=lambda each: each[0]))
def test_what_holds_depends_on_dates_and_not_on_the_order_of_arrival(statements):
    with deedlog.open(":memory:") as mem:
        for week, text in statements:
            mem.remember(text, topic="host", since=START + timedelta(weeks=week))
        for week in range(13):
            expected = [text for since, text in sorted(statements) if since <= week][-1:]
            assert [fact.text for fact in mem.facts(on=START + timedelta(weeks=week))] == expected
        assert [hit.text for hit in mem.recall("host").hits] == expected
