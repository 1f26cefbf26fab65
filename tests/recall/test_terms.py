from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deedlog.recall import dates
from deedlog.recall.terms import stem, words

TODAY = date(2026, 3, 4)


@pytest.mark.parametrize(
    "forms",
    [
        "deploy deploys deployed deploying deployment",
        "hike hikes hiked hiking",
        "run runs running ran",
        "study studies studied studying",
        "create created creating creates",
        "buy bought buying",
        "box boxes",
        "release releases released",
        "use uses used using",
    ],
)
def test_forms_of_a_word_share_a_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1


def test_different_words_keep_apart():
    assert len(set(map(stem, ["car", "care", "plan", "plane", "bus", "thing", "the", "red", "ring"]))) == 9


@given(st.text())
def test_any_text_can_be_read(text):
    found = words(text)
    assert all(term and not term.startswith(" ") for term in found.content + found.joined + found.stop)
    dates.date_spans(text, TODAY)


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("on 8 May, 2023", "2023-05-08", "2023-05-08"),
        ("May 8th 2023", "2023-05-08", "2023-05-08"),
        ("in February 2024", "2024-02-01", "2024-02-29"),
        ("2025-12-31", "2025-12-31", "2025-12-31"),
        ("in 2022", "2022-01-01", "2022-12-31"),
        ("yesterday", "2026-03-03", "2026-03-03"),
        ("last week", "2026-02-23", "2026-03-01"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("3 days ago", "2026-03-01", "2026-03-01"),
    ],
)
def test_dates_are_read(query, first, last):
    (span,), rest = dates.date_spans(f"refunds {query}", TODAY)
    assert (str(span.first), str(span.last)) == (first, last)
    assert words(rest).content == ["refund"]


@pytest.mark.parametrize("query", ["may I ask", "what did April say", "2023-13-45", "order 1842", "31 February 2023"])
def test_what_is_no_date_stays_words(query):
    assert dates.date_spans(query, TODAY) == ([], query)
