from hashlib import sha256

import pytest

from tests.support.world import said


@pytest.fixture
def five(mem):
    for text in "abc":
        mem.conversation("c").append(said(text))
    mem.conversation("c").extend(map(said, "de"))
    return mem


SWAP = ";".join(f"UPDATE events SET seq = {to} WHERE seq = {was}" for was, to in ((2, 99), (3, 2), (99, 3)))


@pytest.mark.parametrize(
    ("statement", "kind", "seq"),
    [
        ("UPDATE events SET body = {forged} WHERE seq = 3", "body", 3),
        ("UPDATE events SET body = 'text' WHERE seq = 3", "body", 3),
        ("UPDATE events SET body = {forged}, body_digest = {digest} WHERE seq = 3", "chain", 3),
        ("UPDATE events SET body = NULL WHERE seq = 2", "body_missing", 2),
        ("UPDATE events SET time_us = 1 WHERE seq >= 2", "chain", 2),
        ("UPDATE events SET type = 'conversation.closed' WHERE seq = 5", "chain", 5),
        ("UPDATE events SET stream = {forged} WHERE seq = 4", "chain", 4),
        ("UPDATE events SET version = 9 WHERE seq = 5", "chain", 5),
        ("UPDATE events SET epoch = 2 WHERE seq = 1", "chain", 1),
        ("UPDATE events SET key_digest = {digest} WHERE seq = 1", "chain", 1),
        ("UPDATE events SET link = {digest} WHERE seq = 5", "chain", 5),
        ("DELETE FROM events WHERE seq = 1", "missing", 1),
        ("DELETE FROM events WHERE seq = 3", "missing", 3),
        ("DELETE FROM events WHERE seq = 5", "cut_short", 5),
        (SWAP, "chain", 2),
    ],
)
def test_an_edited_removed_or_reordered_row_is_caught_and_named(place, five, statement, kind, seq):
    forged = b'{"conversation":"c","message":{}}'
    assert five.verify().ok
    place.tamper(statement.format(forged=place.blob(forged), digest=place.blob(sha256(forged).digest())))
    result = five.verify()
    assert (result.ok, result.first_bad_seq, result.problems[0].kind) == (False, seq, kind)


def test_a_log_cut_back_cleanly_needs_someone_who_remembers_it(place, five):
    anchor = five.position()
    place.cut_back(3)
    assert five.verify().ok
    assert five.verify(anchor=anchor).first_bad_seq == 4
    five.conversation("c").extend(map(said, "xyz"))
    assert [each.kind for each in five.verify(anchor=anchor).problems] == ["other_history"]


def test_a_stored_view_remembers_it(place, five):
    five.conversations()
    place.cut_back(3)
    assert "the view 'conversation' has seen event 5" in five.verify().problems[0].message
    five.counts()
    assert not (five.verify().ok or five.doctor().ok or five.reconcile().ok)
    five.rebuild()
    assert five.verify().ok and five.doctor().ok and five.reconcile().ok


def test_lost_protection_is_reported(place, five):
    place.drop_protection()
    assert [each.kind for each in five.verify().problems] == ["database"]
    assert not five.doctor().ok
