import os
import shutil
from array import array
from contextlib import closing

import pytest

from deedlog.events.search_ports import BULK, NO_TURN, Document, SearchScope
from deedlog.storage import derived_rows
from deedlog.storage.locations import open_store
from tests.support import postgres

A, B, C = (letter * 6 for letter in (b"a", b"b", b"c"))
ANN, BOB, ONE, TWO = (letter * 16 for letter in (b"m", b"n", b"1", b"2"))
DOCUMENTS = [
    Document(1, ANN, ONE, 1, 10, 0, 2, A + B),
    Document(2, ANN, ONE, 2, 20, BULK, 1, A),
    Document(3, BOB, TWO, 1, 30, 0, 3, A + B + C),
    Document(4, ANN, ONE, 7, 40, 0, 2, C + C),
    Document(5, ANN, ONE, None, 50, 0, 1, A),
]


def vector(*numbers):
    return array("b", numbers).tobytes()


def filled(location):
    with closing(open_store(location, "default", "create")) as opened:
        with opened.search.writing() as session:
            session.add(DOCUMENTS)
        yield opened.search


@pytest.fixture
def index(store):
    yield from filled(store)


@pytest.mark.parametrize(
    ("scope", "best", "counts"),
    [
        (SearchScope([ANN]), [1, 4, 5, 2], [3, 1, 1]),
        (SearchScope(None), [3, 1, 4, 5, 2], [4, 2, 2]),
        (SearchScope([ANN, BOB], upto=3), [3, 1, 2], [3, 2, 1]),
        (SearchScope([ANN], said_by_us=10), [1, 5], [2, 1, 0]),
        (SearchScope(None, streams={ONE: 1, TWO: 9}), [3, 1], [2, 2, 1]),
    ],
)
def test_every_read_keeps_to_its_scope(index, scope, best, counts):
    with index.writing() as session:
        session.put_vectors({seq: vector(1, 1) for seq in range(1, 6)})
    with index.reading() as session:
        assert session.best(scope, {A: 1, B: 3, C: 2}, 10) == best
        assert session.counts(scope, [A, B, C]) == counts
        assert sorted(each.seq for each in session.documents(scope, [1, 2, 3, 4, 5])) == sorted(best)
        assert session.nearest(scope, vector(1, 0), 10) == sorted(best, reverse=True)


def test_narrowing_and_limits(index):
    with index.reading() as session:
        assert session.best(SearchScope([ANN]), {A: 1}, 1, without=[5]) == [2]
        assert session.best(SearchScope(None), {A: 1}, 9, among=[B, C]) == [3, 1]
        assert (session.counts(SearchScope(None), [A], 2), session.counts(SearchScope(None), [])) == ([2], [])
        assert session.documents(SearchScope(None), [2, 2, 99]) == [DOCUMENTS[1]]
        assert (session.size([ANN]), session.size(None)) == (4, 5)
        assert [session.best(SearchScope([ANN], bulk=bulk), {A: 1}, 9) for bulk in (True, False)] == [[2], [5, 1]]


def test_the_following_documents_are_found_however_far_off(index):
    with index.writing() as session:
        session.add([Document(seq, ANN if seq % 300 == 0 else BOB, TWO, seq, 0, 0, 1, A) for seq in range(10, 700)])
        assert [session.following(SearchScope([ANN]), A, after, 2) for after in (0, 2, 599)] == [
            [1, 2],
            [5, 300],
            [600],
        ]


def test_neighbours_are_the_nearest_turns_whatever_the_gaps(index):
    with index.writing() as session:
        session.add([Document(6, ANN, ONE, NO_TURN, 60, 0, 1, A), Document(7, ANN, ONE, 90, 70, 0, 1, A)])
        assert sorted(session.neighbours([4, 5, 6], 1)) == [(4, 2), (4, 7)]
        assert sorted(session.neighbours([1, 3], 2)) == [(1, 2), (1, 4)]


def test_a_trim_hides_messages_from_its_offset_on(index):
    def shown(**options):
        scope = SearchScope([ANN], checks_trims=True, **options)
        found = sorted(session.best(scope, {A: 1, C: 1}, 9))
        assert found == sorted(each.seq for each in session.documents(scope, range(9)))
        return found

    with index.writing() as session:
        session.add([Document(6, ANN, ONE, -2, 0, 0, 0, b""), Document(8, ANN, TWO, -1, 0, 0, 0, b"")])
        assert (session.size(None), session.backlog()) == (5, 5)
        assert (shown(), shown(upto=5)) == ([1, 5], [1, 2, 4, 5])
        # TWO as a fork of ONE from before ONE's trim: only its own trim counts.
        assert (shown(streams={TWO: 7, ONE: 5}), shown(streams={TWO: 8, ONE: 5})) == ([1, 2, 4, 5], [5])
        assert session.remove([(6, 8)]) and (shown(), session.size(None)) == ([1, 2, 4, 5], 5)


def test_documents_can_come_twice_and_in_any_order(index):
    def document(seq):
        return Document(seq, BOB, TWO, seq, 0, 0, 1, C)

    with index.writing() as session:
        session.add([document(20), DOCUMENTS[0]])
        session.put_vectors({20: vector(1, 0)})
        session.add([document(10)])
        assert (session.size(None), session.counts(SearchScope(None), [B])) == (7, [2])
        assert (session.backlog(), session.unembedded(9)) == (6, [1, 2, 3, 4, 5, 10])


def test_removing_goes_in_short_steps(index):
    with index.writing() as session:
        session.put_vectors({2: vector(1, 0)})
        session.add([Document(seq, BOB, TWO, seq, 0, 0, 3, A + B + C) for seq in range(100, 700)])
        assert not session.remove([(2, 3), (7, 999)])
        while not session.remove([(2, 3), (7, 999)]):
            assert session.size([BOB])
        assert (session.size([BOB]), session.size(None)) == (0, 3)
        assert (session.counts(SearchScope(None), [A, B]), session.cosines([2], vector(1, 0))) == ([2, 1], {})


def test_a_failed_transaction_leaves_nothing_and_tenants_keep_apart(index, store):
    with pytest.raises(ZeroDivisionError), index.writing() as session:
        session.clear()
        session.put_state(b"x")
        raise ZeroDivisionError
    with closing(open_store(store, "other", "create")) as other:
        with other.search.reading() as session:
            assert (session.size(None), session.best(SearchScope(None), {A: 1}, 9), session.backlog()) == (0, [], 0)
        other.search.reset()
    with index.reading() as session:
        assert (session.state(), session.size(None)) == (None, 5)


def check_vectors(index):
    with index.writing() as session:
        session.put_vectors({1: vector(127, 0), 2: None, 3: None, 99: vector(1, 1)})
        assert (session.backlog(), session.backlog(2), session.unembedded(9)) == (4, 2, [4, 5])
        session.put_vectors({1: None, 2: None, 4: vector(-3, 4), 5: vector(30, 40)})
        assert session.unembedded(9) == [3, 2]
        assert session.nearest(SearchScope([ANN]), vector(5, 0), 2) == [1, 5]
        assert session.cosines([1, 2, 4], vector(5, 0)) == pytest.approx({1: 1, 4: -0.6})
        session.drop_vectors()
        assert session.backlog() == 5


def test_vectors(index):
    check_vectors(index)


def test_cosines_without_numpy():
    assert derived_rows.plain_cosines([vector(3, 4), vector(-1, 0)], vector(9, 0)) == pytest.approx([0.6, -1])


@pytest.mark.postgres
@pytest.mark.slow
def test_pgvector_is_used_where_it_is_installed(monkeypatch):
    if not (programs := os.environ.get("DEEDLOG_TEST_PGVECTOR")):
        message = "NOT TESTED: DEEDLOG_TEST_PGVECTOR does not name the bin folder of a PostgreSQL with pgvector"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    monkeypatch.setattr(postgres, "find", lambda program: shutil.which(program, path=programs))
    with postgres.Server() as server:
        for index in filled(server.url):
            assert "without pgvector" in index.describe()
            with postgres.psycopg.connect(server.url) as admin:
                admin.execute('CREATE SCHEMA "Odd %s"; CREATE EXTENSION vector SCHEMA "Odd %s"')
            assert "with pgvector" in index.describe()
            check_vectors(index)
