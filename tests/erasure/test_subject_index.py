"""Whatever has happened to the index, it may cost time, and never lets content outlive an erasure."""

import random
from datetime import timedelta

import pytest

import deedlog
from deedlog.erasure import subject_index, upkeep
from deedlog.erasure.posting_table import SLOT, IndexDamaged, PostingTable
from deedlog.erasure.postings import PostingMaker
from deedlog.events.ports import LogPosition
from deedlog.memory.runtime import runtime_of
from deedlog.storage.sqlite.views import SqliteViews
from tests.support.postgres import until
from tests.support.world import said


def index_of(mem):
    return runtime_of(mem).selectors.index


def fill(mem, users=3, first=0):
    for number in range(first, first + users):
        mem.conversation(f"c{number}", user=f"u{number}").extend([said(f"word{number}.")] * 10)
        mem.run(f"r{number}", conversation=f"c{number}").checkpoint(f"word{number}.")


def rows_of(mem):
    with runtime_of(mem).store.views.reading() as session:
        return list(session.scan(SLOT))


def put_rows(mem, rows):
    with runtime_of(mem).store.views.writing() as session:
        at = session.checkpoints()[SLOT]
        session.drop(SLOT)
        session.put(SLOT, rows, at)


@pytest.fixture
def events_read(monkeypatch):
    """Counts the entries that a memory reads from its log."""

    def watch(mem):
        log, counts = runtime_of(mem).store.log, []
        for name in ("read", "read_stream"):
            read = getattr(log, name)
            monkeypatch.setattr(log, name, lambda *a, read=read, **k: (counts.append(len(r := read(*a, **k))), r)[1])
        return counts

    return watch


@pytest.mark.parametrize("subject", [{"user": "u1"}, {"conversation": "c1"}, {"seq": 14}])
def test_an_erasure_reads_what_it_takes_and_not_the_log(store, events_read, subject):
    with deedlog.open(store) as mem:
        fill(mem)
        mem.conversation("long").extend([said("a")] * 3000)
    with deedlog.open(store) as mem:
        counts = events_read(mem)
        assert mem.forget(**subject).events and sum(counts) < 300
        assert mem.doctor().subject_index_lag < 10


def test_every_row_that_is_lost_stale_or_altered_is_noticed_or_harmless(sqlite_place):
    with deedlog.open(sqlite_place.location) as mem:
        fill(mem, 1)
        index_of(mem).catch_up()
        earlier = {row.key: row for row in rows_of(mem)}
        mem.conversation("second", user="u0").append(said("a"))
        index_of(mem).catch_up()
        rows, expected = rows_of(mem), mem.forget(user="u0", dry_run=True).ranges
        assert expected == [(1, mem.head)]
        for number, row in enumerate(rows):
            places = range(0, len(row.state), max(len(row.state) // 12, 1))
            flipped = (row.state[:at] + bytes([row.state[at] ^ 1]) + row.state[at + 1 :] for at in places)
            altered = [[type(row)(row.table, row.key, 0, "", state)] for state in (b"", row.state[:-24], *flipped)]
            for instead in ([], [earlier.get(row.key, row)], *altered):
                put_rows(mem, [*rows[:number], *instead, *rows[number + 1 :]])
                assert mem.forget(user="u0", dry_run=True).ranges == expected


@pytest.mark.parametrize("damage", ["DELETE FROM rows WHERE tab = 'postings'", "DELETE FROM rows", "DROP TABLE rows"])
def test_a_damaged_index_lets_nothing_outlive_an_erasure(place, mem, damage):
    fill(mem)
    index_of(mem).catch_up()
    place.tamper_with_views(damage)
    fill(mem, first=3)
    assert mem.forget(user="u1").complete
    assert (place.files_holding("word1."), mem.verify().ok) == ([], True)


def test_an_index_of_another_history_is_not_used(place, store, new_host):
    with deedlog.open(store) as mem:
        fill(mem)
    with place.snapshot(), deedlog.open(store) as mem:
        fill(mem, first=3)
        index_of(mem).catch_up()
        other_history = rows_of(mem)
    new_host()
    with deedlog.open(store) as mem:
        fill(mem, 4, first=6)
        index_of(mem).catch_up()
        put_rows(mem, other_history)
        assert mem.forget(user="u6").events == 12


def test_an_index_that_knows_of_an_erasure_which_was_undone_is_not_used(place, store, new_host):
    with deedlog.open(store) as mem:
        fill(mem)
    with place.snapshot(), deedlog.open(store) as mem:
        index_of(mem).catch_up()
        index_of(mem)._may_write = False  # So it stays at an event that both histories have.
        mem.forget(user="u1")
        without_u1 = rows_of(mem)
    new_host()
    with deedlog.open(store) as mem:
        mem.forget(user="u2")
        put_rows(mem, without_u1)
        assert mem.forget(user="u1").events == 12


def test_an_erasure_takes_its_own_postings_out(place, mem):
    fill(mem)
    mem.conversation("room").append(said("welcome"))
    seq = mem.conversation("room", user="guest").append(said("hello")).seq
    index_of(mem).catch_up()
    keys = [runtime_of(mem).reader.stream_id(*name)[:8] for name in (("user", "u1"), ("user", "guest"), ("user", "u2"))]
    mem.forget(conversation="c1")
    mem.forget(seq=seq)
    assert [any(key in row.state for row in rows_of(mem)) for key in keys] == [False, False, True]


@pytest.mark.parametrize("most_lag", [0, 1000])
def test_a_reader_counts_right_without_writing_the_index(store, mem, monkeypatch, most_lag):
    monkeypatch.setattr(subject_index, "_MOST_LAG_IN_MEMORY", most_lag)
    mem.run("early", conversation="c1").complete()
    reached = index_of(mem).catch_up()
    fill(mem)
    with deedlog.open(store, read_only=True) as reader:
        assert (reader.forget(user="u1", dry_run=True).events, index_of(reader).reached()) == (14, reached)


def test_an_archive_that_holds_nothing_of_the_user_is_not_needed(mem, tmp_path):
    fill(mem)
    mem.archive(tmp_path / "archive", conversation="c0", older_than=timedelta(0), purge=True)
    (tmp_path / "archive").rename(tmp_path / "unmounted")
    assert mem.forget(user="u1").complete


def test_verify_finds_what_an_index_has_missed_and_finishing_takes_it(place, mem, monkeypatch):
    fill(mem)
    with monkeypatch.context() as patch:
        patch.setattr(PostingMaker, "postings", lambda *_: set())
        assert mem.forget(user="u1").events == 0
    assert [(each.kind, each.seq) for each in mem.verify().problems] == [("erasure", 13)]
    assert (mem.finish_erasures().events, mem.verify().ok, place.files_holding("word1.")) == (12, True, [])


def test_a_writer_keeps_the_index_current_in_the_background(store, monkeypatch, quick_heartbeat):
    monkeypatch.setattr(upkeep, "_LEAST_LAG", 10)
    with deedlog.open(store) as mem:
        fill(mem)
        until(lambda: index_of(mem).reached() > mem.head - 10)
        index_of(mem).discard()
    with deedlog.open(store) as idle:
        until(lambda: index_of(idle).reached() == idle.head)


def test_the_table_holds_what_was_added_and_not_removed():
    rng, views, model, start = random.Random(1), SqliteViews(), set(), LogPosition(0, bytes(32))
    keys = [bytes([7, rng.randrange(2)]) + rng.randbytes(14) for _ in range(5)]
    for _ in range(30):
        added = {(rng.choice(keys), rng.randrange(300).to_bytes(16)) for _ in range(50)}
        removed = set(rng.sample(sorted(model), len(model) // rng.choice([1, 9, 9, 9])))
        with views.writing() as session:
            table = PostingTable.stored(session) or PostingTable.empty(session, start, bytes(32))
            table.remove(removed)
            table.add(added)
            table.save(session, start)
        model = model - removed | added
        with views.reading() as session:
            for key in keys:
                assert PostingTable.stored(session).targets([key]) == {target for k, target in model if k == key}
    with views.writing() as session, pytest.raises(IndexDamaged):
        session.remove(SLOT, "postings", [f"{keys[0][:2].hex()}.0"])
        PostingTable.stored(session).targets(keys)
