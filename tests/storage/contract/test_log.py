import os
import time
from contextlib import closing
from hashlib import sha256

import pytest

import deedlog
from deedlog.events import envelope
from deedlog.events.envelope import Batch, Committed, Conflict, Draft, Duplicate, Head
from deedlog.events.ports import PAGE_BYTES, is_last_page
from deedlog.storage.locations import open_store

A, B, KEY = b"a" * 16, b"b" * 16, b"k" * 16


def batch(*streams, key=None, expected=None, size=8):
    bodies = [os.urandom(size) for _ in streams]
    drafts = [Draft(s, "test.made", 1, body, sha256(body).digest()) for s, body in zip(streams, bodies, strict=True)]
    return Batch(drafts, key, expected)


def seqs(entries):
    return [entry.seq for entry in entries]


def test_an_empty_log(log):
    assert log.head() == Head(0, 1, log.identity.first_link)
    assert log.read(0) == log.read_stream(A) == log.check() == []


def test_batches_span_streams_and_are_chained(log):
    assert log.append([batch(A, B, A), batch(B)]) == [Committed(3, 2), Committed(4, 2)]
    entries = log.read(0)
    assert [(e.seq, e.stream, e.version, bool(e.ends_batch)) for e in entries] == [
        (1, A, 1, False), (2, B, 1, False), (3, A, 2, True), (4, B, 2, True),
    ]  # fmt: skip
    links = [log.identity.first_link, *(entry.link for entry in entries)]
    assert all(map(envelope.follows, links, entries))
    assert log.head() == Head(4, 1, links[-1])
    assert log.head_at_once() in (None, Head(4, 1, links[-1]))


def test_a_refused_batch_leaves_no_gap_and_does_not_stop_its_group(log):
    group = [batch(A, key=KEY), batch(B, A, expected={B: 0, A: 0}), batch(A, key=KEY), batch(B, expected={A: 1})]
    assert log.append(group) == [Committed(1, 1), Conflict(0, 1), Duplicate(1), Committed(2, 1)]
    assert seqs(log.read(0)) == [1, 2]


def test_a_used_key_wins_over_a_wrong_version_and_is_per_stream(log):
    log.append([batch(A), batch(A, A, key=KEY)])
    assert log.append([batch(A, key=KEY, expected={A: 0})]) == [Duplicate(2)]
    assert log.append([batch(A, key=KEY)]) == [Duplicate(2)]
    assert log.append([batch(B, key=KEY)]) == [Committed(4, 1)]
    assert (log.find_key(A, KEY).seq, log.find_key(A, b"x" * 16)) == (2, None)


def test_reading_ranges_in_both_directions(log):
    log.append([batch(A, B) for _ in range(5)])
    assert seqs(log.read(2, 7, 3)) == [3, 4, 5]
    assert seqs(log.read(2, 7, 3, newest_first=True)) == [7, 6, 5]
    assert seqs(log.read_stream(B, after_version=1, upto=9)) == [4, 6, 8]
    assert seqs(log.read_stream(B, upto_version=3, limit=2, newest_first=True)) == [6, 4]


def bodies(log, type_name="test.made", schema=1, upto_version=100, upto=100, limit=100):
    return log.read_bodies(A, type_name, schema, upto_version=upto_version, upto=upto, limit=limit)


def test_bodies_are_read_from_the_newest_and_only_of_one_type_and_schema(log):
    log.append([batch(A, B) for _ in range(4)])
    rows = [(each.version, each.body_digest, each.body) for each in log.read_stream(A, newest_first=True)]
    assert (bodies(log), bodies(log, upto=4), bodies(log, upto_version=3, limit=2)) == (rows, rows[2:], rows[1:3])
    assert bodies(log, "test.other") == bodies(log, schema=2) == [(*row[:2], None) for row in rows]


def test_pages_are_bounded_in_bytes(log):
    log.append([batch(A, A, A, size=PAGE_BYTES // 2 + 1)])
    assert len(bodies(log)) == 2
    for page in (log.read(0), log.read_stream(A)):
        assert seqs(page) == [1, 2]
        assert not is_last_page(page, 100)
    assert is_last_page(log.read(2), 100)


def test_two_handles_take_turns_on_one_chain(store, log):
    with closing(open_store(store, "default", "write")) as other:
        for number in range(1, 21):
            assert (log, log, other.log)[number % 3].append([batch(A)]) == [Committed(number, number)]
    with deedlog.open(store) as mem:
        assert mem.verify().ok


def test_a_writer_notices_that_the_log_was_replaced_by_one_as_long(place, log):
    log.append([batch(A)])
    log.append([batch(A)])
    place.cut_back(1)
    with closing(open_store(place.location, "default", "write")) as other:
        other.log.append([batch(B)])
    assert log.append([batch(A)]) == [Committed(3, 2)]
    assert envelope.follows(log.read(1)[0].link, log.read(2)[0])


def test_entries_are_adopted_only_where_they_follow(log, tmp_path):
    with closing(open_store(tmp_path / "copy", "default", "create", identity=log.identity)) as origin:
        origin.log.append([batch(A, key=KEY), batch(B, A)])
        entries = origin.log.read(0)
    assert [log.adopt(entries[1:]), log.adopt(entries), log.adopt(entries)] == [False, True, False]
    assert log.read(0) == entries
    assert log.append([batch(A, key=KEY), batch(A)]) == [Duplicate(1), Committed(4, 3)]


@pytest.mark.parametrize(
    "statement", ["UPDATE events SET body = NULL", "UPDATE events SET time_us = 0", "DELETE FROM events"]
)
def test_the_database_refuses_edits(place, log, statement):
    log.append([batch(A)])
    with pytest.raises(place.refusal, match="cannot be changed"):
        place.sql(statement)


def test_guard_counts_add_up_and_add_no_event(log):
    log.count_guard("one", 3)
    log.count_guard("one", 5)
    assert [(each.guard, each.count, each.last_seq) for each in log.guard_counts()] == [("one", 2, 5)]
    assert log.head().seq == 0


def test_events_are_stamped_by_the_clock_that_leases_use(log):
    before = log.now_us()
    log.append([batch(A)])
    assert before <= log.read(0)[0].time_us <= log.now_us()
    assert abs(before / 1e6 - time.time()) < 3600
    assert (log.first_recorded_after(before - 1), log.first_recorded_after(log.now_us())) == (1, None)
