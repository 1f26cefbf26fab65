import random

from hypothesis import given
from hypothesis import strategies as st

from deedlog.events.ranges import Ranges

numbers = st.sets(st.integers(1, 40))


@given(numbers, numbers, st.integers(0, 41), st.integers(0, 41))
def test_ranges_behave_as_sets(left, right, first, last):
    one, other = Ranges.of(left), Ranges.of(right)
    assert (list(one), len(one), bool(one)) == (sorted(left), len(left), bool(left))
    assert (set(one | other), set(one & other), set(one - other)) == (left | right, left & right, left - right)
    assert set(one.between(first, last)) == {each for each in left if first <= each <= last}
    assert (first in one) == (first in left)


def test_a_union_is_the_same_however_few_pairs_are_added():
    rng = random.Random(1)
    for _ in range(300):
        many, few = (Ranges((n := rng.randrange(60), n + rng.randrange(k)) for _ in range(12 // k)) for k in (1, 6))
        assert (many | few).pairs == (few | many).pairs == Ranges(many.pairs + few.pairs).pairs
