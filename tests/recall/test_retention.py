"""Recall beside real erasure, masking and archives."""

from datetime import timedelta

import pytest

import deedlog
from tests.recall.test_indexer import tables
from tests.support.recall import Model, say, seqs

SECRET = "password=Xk29fLq7" + "Zr04mWb8"


@pytest.mark.parametrize("subject", [{"user": "u"}, {"conversation": "c"}, {"seq": 1}])
def test_forgetting_reaches_the_index_and_the_facts(place, subject):
    with deedlog.open(place.location, recall=Model().settings()) as mem, deedlog.open(place.location) as other:
        (said,) = say(mem, "my quokka", conversation="c")
        mem.extract("c", extractor=lambda passage: "Has a quokka")
        head = mem.head
        assert mem.recall("quokka", user="u").hits[1].seq == said and other.recall("quokka", user="u").hits
        assert other.forget(**subject).complete and not any(tables(place))
        for memory in (mem, other, mem.at(head)):
            assert not memory.recall("quokka", user="u").hits and not memory.facts(user="u", history=True)
        assert mem.remember("Has a quokka", user="u").is_new and mem.verify().ok


def test_a_forgotten_correction_leaves_the_old_fact_retired(mem):
    mem.remember("Host is X", user="u", topic="host")
    mem.forget(seq=mem.remember("Host is Z", user="u", topic="host").seq)
    assert [fact.status for fact in mem.facts(user="u", history=True)] == ["retired"]


def test_a_secret_is_masked_or_refused_and_reaches_no_embedder(store):
    model = Model()
    with deedlog.open(store, recall=model.settings()) as mem:
        first = mem.remember(f"Log in with {SECRET}", user="u")
        assert SECRET not in first.fact.text and mem.remember(f"Log in with {SECRET}", user="u").seq == first.seq
        assert seqs(mem.recall(f"log {SECRET}", user="u")) == [first.seq] and SECRET not in str(model.seen)
    with deedlog.open(store, secrets="refuse") as mem, pytest.raises(deedlog.SecretRefused):
        mem.remember(f"Another {SECRET}", user="u")


def test_what_was_purged_is_still_found(mem, clock, tmp_path):
    (said,) = say(mem, "my quokka", conversation="c")
    mem.conversation("c").close()
    clock.advance(days=2)
    mem.archive(tmp_path / "archive", older_than=timedelta(days=1), purge=True)
    assert mem.doctor().purged_bodies and seqs(mem.recall("quokka", user="u")) == [said]
