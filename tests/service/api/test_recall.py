"""Searching over HTTP."""

from deedlog.recall import index_builder, indexer
from tests.recall.test_interfaces import QUERY, fill


def test_pages_marks_and_passages(served, mem):
    (old, new), client = fill(mem), served.client(served.token("agent", user="u"))
    first = client.recall(QUERY, limit=1)
    second = client.recall(QUERY, limit=1, after=first.next)
    assert (first.hits[0].seq, second.start, second.next) == (new, 1, None)
    assert second.hits == mem.recall(QUERY, user="u").hits[1:]
    assert (second.hits[0].seq, second.hits[0].corrected_by, second.hits[0].span[1]) == (old, new, 1823)


def test_an_answer_from_a_partial_index_says_so(served, mem, monkeypatch):
    monkeypatch.setattr(indexer, "_WAIT_FOR_ALL_S", 0)
    monkeypatch.setattr(index_builder, "_START_AFTER_S", 60)
    mem.conversation("crowd", user="crowd").extend({"role": "user", "content": f"w{n}"} for n in range(1100))
    _, new = fill(mem)
    client = served.client(served.admin)
    own, everyone = client.recall(QUERY, user="u"), client.recall(QUERY, all_users=True)
    assert (own.hits[0].seq, own.partial, everyone.partial) == (new, False, True)
