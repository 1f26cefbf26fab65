from hypothesis import given, settings
from hypothesis import strategies as st

from deedlog.relay.records import Position, with_large


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(1, 10_000), st.integers(2, 300)), min_size=60, max_size=150))
def test_the_note_of_large_bodies_stays_short_and_never_has_too_few_parts(steps):
    spans, seq, bodies = (), 0, {}
    for gap, parts in steps:
        bodies[seq := seq + gap] = parts
        spans = with_large(spans, seq, parts)
    position = Position(log="", partition=0, seq=seq, epoch=1, link="", large=spans)
    assert len(spans) <= 64 and position.most_parts(seq + 1) == 1
    assert all(position.most_parts(seq) >= parts for seq, parts in bodies.items())
