import pytest
from hypothesis import given
from hypothesis import strategies as st

import deedlog
from deedlog.importers.importing import import_paths
from tests.importers.samples import PI_HEADER, chatgpt, lines, node, pi, stored_once, texts

# For each node, the index of its parent, or -1.
TREES = st.lists(st.integers(0, 100), min_size=1, max_size=12).map(
    lambda picks: [pick % (index + 1) - 1 for index, pick in enumerate(picks)]
)


def path_to(index, parents):
    return [] if index < 0 else [*path_to(parents[index], parents), str(index)]


@pytest.mark.slow
@given(TREES, st.randoms())
def test_a_growing_tree_is_stored_once_with_every_path_readable(tmp_path_factory, parents, random):
    path = tmp_path_factory.getbasetemp() / "tree.json"
    sizes = sorted({random.randint(1, len(parents)), random.randint(1, len(parents)), len(parents)})
    with deedlog.open(":memory:") as mem:
        for size in [*sizes, len(parents)]:
            nodes = [node(str(n), "root" if parents[n] < 0 else str(parents[n])) for n in range(size)]
            random.shuffle(nodes)
            is_first, current = not mem.head, random.randrange(size)
            path.write_text(lines(chatgpt("c", str(current), *nodes)))
            assert import_paths([path], lambda: mem).problems == []
            found = texts(mem)
            assert not is_first or found["c"] == path_to(current, parents)
            assert stored_once(mem) == sorted(map(str, range(size)))
            assert all(each == path_to(int(each[-1]), parents) for each in found.values())


def test_when_the_main_branch_moves_the_new_part_is_the_fork(bring, mem):
    bring(lines(PI_HEADER, pi("a", None), pi("b", "a")))
    grown = [PI_HEADER, pi("a", None), pi("b", "a"), pi("c", "a")]
    assert bring(lines(*grown)).forks_added == 1
    assert bring(lines(*grown, pi("d", "c"))).forks_added == 0
    assert list(texts(mem).values()) == [["a", "b"], ["a", "c", "d"]]


def test_mending_a_line_adds_that_line_alone(bring, mem):
    bring(lines(PI_HEADER, pi("a", None), "{broken", pi("c", "b")))
    assert bring(lines(PI_HEADER, pi("a", None), pi("b", "a"), pi("c", "b"))).added == 1
    assert stored_once(mem) == ["a", "b", "c"]


def test_a_loop_of_parents_is_opened(bring, mem):
    report = bring(lines(PI_HEADER, pi("a", "b"), pi("b", "a"), pi("c", "c")))
    assert "their own ancestors" in report.warnings[0].problem
    assert texts(mem) == {"s": ["a", "b", "c"]}
