from datetime import UTC, datetime, timedelta

import pytest

import deedlog
from tests.support.processes import in_processes
from tests.support.recall import erase, say, seqs


def day(month, number=1):
    return datetime(2026, month, number, tzinfo=UTC)


def texts(mem, **options):
    return [fact.text for fact in mem.facts(user="u", **options)]


def test_a_fact_keeps_all_that_it_was_given(mem):
    (source,) = say(mem, "no more mongo", conversation="c")
    done = mem.remember(
        "MongoDB", user="u", topic="db", kind="ruled_out", importance=0.9, sources=source, since=day(2), expires=day(9)
    )
    assert mem.facts(user="u") == [done.fact]
    assert done.fact == deedlog.Fact(
        seq=2, text="MongoDB", user="u", topic="db", kind="ruled_out", importance=0.9, sources=[source],
        conversation="c", since=day(2), expires=day(9), status="current",
    )  # fmt: skip
    assert mem.verify().ok and all(each.matches_live is not False for each in mem.rebuild())


def test_a_correction_wins_and_an_older_import_does_not(mem, clock):
    x = mem.remember("Host is X", user="u", topic="host").seq
    mem.remember("Editor is Y", user="u", topic="editor")
    before = mem.head
    clock.advance(days=10)
    z = mem.remember("Host is Z", user="u", topic=" Host")
    w = mem.remember("Host is W", user="u", topic="host", since=day(1))
    assert [fact.seq for fact in z.retired] == [x] and (w.retired, w.fact.status) == ([], "retired")
    assert texts(mem) == ["Editor is Y", "Host is Z"]
    assert [(f.status, f.replaced_by) for f in mem.facts(user="u", topic="host", history=True)] == [
        ("retired", z.seq),
        ("current", None),
        ("retired", x),
    ]
    assert (texts(mem, on=day(2)), texts(mem, on=day(3, 5))) == (["Host is W"], ["Host is X", "Editor is Y"])
    assert seqs(mem.recall("host", user="u")) == [z.seq]
    assert seqs(mem.recall("host", user="u", on=day(2))) == [w.seq]
    assert seqs(mem.at(before).recall("host", user="u")) == [x]
    past = mem.recall("host X", user="u", history=True).hits
    assert [(hit.seq, hit.outdated, hit.corrected_by) for hit in past[:2]] == [(z.seq, False, None), (x, True, z.seq)]


def test_a_clock_that_is_set_back_does_not_undo_a_correction(mem, clock):
    mem.remember("X", user="u", topic="host")
    clock.advance(hours=-1)
    mem.remember("Z", user="u", topic="host")
    assert texts(mem) == ["Z"]


@pytest.mark.parametrize("topic", [None, "host"])
def test_naming_what_it_replaces_wins_even_with_an_earlier_date(mem, topic):
    old = mem.remember("X", user="u", topic=topic).seq
    new = mem.remember("Z", user="u", topic=topic, replaces=old, since=day(1))
    assert texts(mem) == ["Z"] and [fact.replaced_by for fact in new.retired] == [new.seq]


def test_repeats_do_not_pile_up(mem, clock):
    first = mem.remember("We deploy on Fabric", user="u", topic="platform")
    again = [
        mem.remember("we deploy  on fabric.", user="u", topic="platform"),
        mem.remember("We deploy on Fabric", user="u"),
    ]
    assert [(each.seq, each.is_new) for each in again] == [(first.seq, False)] * 2 and mem.head == 1
    (source,) = say(mem, "Fabric it is")
    assert mem.remember("We deploy on Fabric", user="u", sources=source, importance=1).fact.sources == [source]
    assert [(fact.seq, fact.importance) for fact in mem.facts(user="u", history=True)] == [(first.seq, 1)]
    assert mem.remember("We deploy on Fabric", user="other").is_new


def test_a_fact_can_come_true_again(mem):
    for text in "XZX":
        assert mem.remember(text, user="u", topic="host").is_new
    assert texts(mem) == ["X"]


def test_a_fact_that_was_confirmed_outlasts_an_import_from_between(mem):
    mem.remember("Z", user="u", topic="host", since=day(1))
    mem.remember("Z", user="u", topic="host")
    mem.remember("W", user="u", topic="host", since=day(2))
    assert (texts(mem), texts(mem, on=day(2, 2))) == (["Z"], ["W"])


def test_importing_again_changes_nothing(mem):
    for _ in range(2):
        head = mem.head
        for text in "XZ":
            mem.remember(text, user="u", topic="host", since=day(1))
    assert (texts(mem), mem.head) == (["Z"], head)


def test_a_late_retry_does_not_undo_a_correction(mem):
    mem.remember("W", user="u", topic="host")
    first = mem.remember("X", user="u", topic="host", key="k1")
    mem.remember("X", user="u", topic="host", key="k2")
    mem.remember("Z", user="u", topic="host")
    retries = [mem.remember("X", user="u", topic="host", key=key) for key in ("k1", "k2")]
    assert [each.seq for each in retries] == [first.seq] * 2 and texts(mem) == ["Z"]
    assert retries[0].retired == first.retired
    with pytest.raises(deedlog.KeyConflict):
        mem.remember("Q", user="u", topic="host", key="k1")


def test_expiry_and_facts_that_are_yet_to_hold(mem, clock):
    mem.remember("Office is in Oslo", user="u", topic="office")
    mem.remember("Office is in Bergen", user="u", topic="office", since=day(4), expires=day(5))
    then = mem.head
    assert [hit.text for hit in mem.recall("office", user="u").hits] == texts(mem) == ["Office is in Oslo"]
    clock.now = day(4, 2)
    assert texts(mem) == ["Office is in Bergen"]
    clock.now = day(5, 2)
    assert texts(mem) == [] and not mem.recall("office", user="u").hits
    assert texts(mem.at(then)) == ["Office is in Oslo"]


def test_retracting(mem):
    mem.remember("X", user="u", topic="host")
    seq = mem.remember("Z", user="u", topic="host").seq
    with pytest.raises(deedlog.NotFound):
        mem.retract(seq, user="other")
    assert mem.retract(seq, user="u") == mem.retract(seq, user="u")
    assert texts(mem) == [] and mem.remember("Z", user="u", topic="host").is_new


def test_a_message_behind_a_retired_fact_ranks_below_its_correction(mem):
    (said,) = say(mem, "We deploy everything on Heroku, always")
    mem.remember("We deploy on Heroku", user="u", topic="platform", sources=said)
    mem.remember("Fly", user="u", topic="platform")
    new = mem.remember("Fabric", user="u", topic="platform").seq
    found = mem.recall("deploy everything on Heroku", user="u")
    assert [(hit.seq, hit.outdated, hit.corrected_by) for hit in found.hits] == [(new, False, None), (said, True, new)]
    assert seqs(mem.recall("deploy everything on Heroku", user="u", limit=1)) == [new]


def test_many_retired_facts_do_not_crowd_out_the_rest(mem):
    (said,) = say(mem, "the build is green")
    for number in range(70):
        last = mem.remember(f"build status {number}", user="u", topic="build").seq
    assert seqs(mem.recall("build status", user="u")) == [last, said]


def test_a_resemblance_is_reported(mem):
    old = mem.remember("The staging database host is db-1", user="u")
    mem.remember("Lunch is at noon", user="u")
    mem.remember("The staging database host is db-9", user="other")
    assert mem.remember("The staging database host is db-2", user="u").similar == [old.fact]
    done = mem.remember("The staging database host is db-2", user="u", replaces=old.seq)
    assert (done.is_new, done.similar, [fact.seq for fact in done.retired]) == (False, [], [old.seq])


def test_bad_input_writes_nothing(mem):
    (theirs,) = say(mem, "private", user="other", conversation="theirs")
    fact = mem.remember("Theirs", user="other").seq
    for error, options in [
        (deedlog.WrongUser, {"sources": theirs}),
        (deedlog.WrongUser, {"conversation": "theirs"}),
        (deedlog.NotFound, {"sources": [fact]}),
        (deedlog.NotFound, {"sources": [0]}),
        (deedlog.NotFound, {"replaces": fact}),
        (deedlog.InvalidInput, {"sources": "1"}),
        (deedlog.InvalidInput, {"kind": "rumour"}),
        (deedlog.InvalidInput, {"importance": float("nan")}),
        (deedlog.InvalidInput, {"topic": " "}),
        (deedlog.InvalidInput, {"since": day(2), "expires": day(2)}),
        (deedlog.InvalidInput, {"expires": day(1)}),
        (deedlog.InvalidInput, {"expires": timedelta(1)}),
    ]:
        with pytest.raises(error):
            mem.remember("Mine", user="u", **options)
    with pytest.raises(deedlog.ReadOnly):
        mem.at(1).remember("Mine")
    assert mem.head == fact


@pytest.mark.slow
def test_racing_processes_record_one_fact(store):
    def work(number):
        with deedlog.open(store) as mem:
            mem.remember(f"version {number}", user="u", topic="version")
            return mem.remember("Same", user="u").seq, mem.remember("Keyed", user="u", topic="k", key="k").seq

    assert len(set(in_processes(4, work))) == 1
    with deedlog.open(store) as mem:
        assert (len(texts(mem)), len(texts(mem, history=True))) == (3, 6)


def test_erasing_a_correction_brings_nothing_back(mem, place):
    mem.remember("Host is X", user="u", topic="host")
    z = mem.remember("Host is Z", user="u", topic="host", key="k").seq
    erase(mem, place, z)
    assert texts(mem) == [] and not mem.recall("host", user="u").hits
    assert [(fact.status, fact.replaced_by) for fact in mem.facts(user="u", history=True)] == [("retired", None)]
    with pytest.raises(deedlog.Erased):
        mem.remember("Host is Z", user="u", topic="host", key="k")
    again = mem.remember("Host is Z", user="u", topic="host")
    assert again.is_new and texts(mem) == ["Host is Z"]
    mem.remember("Host is W", user="u", topic="host", since=day(3) + timedelta(hours=8))
    erase(mem, place, 1, again.seq)
    assert texts(mem) == []


def test_a_source_erased_while_its_fact_is_decided(mem, place, monkeypatch):
    (said,) = say(mem, "secret")
    writer = mem._runtime.writer
    submit = writer.submit

    def erase_first(batches):
        monkeypatch.undo()
        erase(mem, place, said)
        return submit(batches)

    monkeypatch.setattr(writer, "submit", erase_first)
    with pytest.raises(deedlog.Erased):
        mem.remember("The secret", user="u", sources=said)
    assert texts(mem, history=True) == []


def test_hearing_an_old_source_again_does_not_undo_a_correction(mem):
    old, new = say(mem, "it is X", "no, Z")
    mem.remember("X", user="u", topic="host", sources=old)
    mem.remember("Z", user="u", topic="host", sources=new)
    assert mem.remember("X", user="u", topic="host", sources=old, importance=1, key="k").fact.importance == 1
    assert texts(mem) == ["Z"]
