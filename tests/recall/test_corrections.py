"""Corrections in plain messages, with no model and no facts."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deedlog
from deedlog.recall import phrasing, statements, wording
from deedlog.recall.correction_rules import Comparison
from tests.support.corrections import AT_ONCE, LATER, LOOKALIKES, SMALL_TALK
from tests.support.recall import say, seqs

START = datetime(2026, 1, 5, tzinfo=UTC)


@pytest.fixture(scope="module")
def memory():
    """The rules do not depend on the store, so their many cases share one in memory."""
    with deedlog.open(":memory:") as mem:
        yield mem


def chat(mem, user, day, text):
    """The user says something, and the assistant repeats it. Gives the user's message."""
    talk, time = mem.conversation(f"{user}-{day}", user=user), START + timedelta(day)
    seq = talk.append({"role": "user", "content": text}, time=time).seq
    talk.append({"role": "assistant", "content": f"Got it: {text}. Anything else?"}, time=time)
    return seq


def asked(mem, case, *, days_later):
    """The two messages of a case amid small talk, and the hits for its question by their numbers."""
    user = f"user-{mem.head}"
    for text in SMALL_TALK[:3]:
        chat(mem, user, 0, text)
    old = chat(mem, user, 1, case[0])
    for text in SMALL_TALK[3:] if days_later else ():
        chat(mem, user, 1, text)
    new = chat(mem, user, 1 + days_later, case[1])
    return old, new, {hit.seq: hit for hit in mem.recall(case[2], user=user).hits}


@pytest.mark.parametrize(("cases", "days_later"), [(AT_ONCE, 0), (LATER, 0), (LATER, 9)])
def test_the_correction_comes_first_and_the_old_statement_points_to_it(memory, cases, days_later):
    for case in cases:
        old, new, hits = asked(memory, case, days_later=days_later)
        assert next(iter(hits)) == new and hits[new].corrected_by is None, case
        assert hits[old].corrected_by == new and hits[old].outdated != hits[old].possibly_outdated, case


@pytest.mark.parametrize("days_later", [0, 9])
def test_a_lookalike_retires_nothing(memory, days_later):
    for case in LOOKALIKES:
        old, _, hits = asked(memory, case, days_later=days_later)
        assert (hits[old].outdated, hits[old].possibly_outdated, hits[old].corrected_by) == (False, False, None), case


def test_an_echo_is_outdated_too_and_never_packed_without_the_correction(mem):
    old, new = chat(mem, "u", 0, "I'm allergic to peanuts"), chat(mem, "u", 0, "I meant cashews")
    found = mem.recall("What am I allergic to?", user="u")
    assert {hit.seq: hit.corrected_by for hit in found.hits if hit.outdated} == {old: new, old + 1: new}
    assert found.confident and all(hit.score == pytest.approx(sum(hit.why.values())) for hit in found.hits)
    assert seqs(mem.recall("What am I allergic to?", user="u", limit=1)) == [new]
    for budget in range(120):
        packed = found.pack(budget)
        assert new in packed.seqs or "peanuts" not in str(packed.messages)
    assert f"[{old}] (2026-01-05, user, OUTDATED, see [{new}])" in found.pack(500).messages[0]["content"]


def test_a_chain_leads_to_the_latest_and_the_past_stays_as_it_was(mem):
    texts = ("Our pipeline runs on Azure", "We moved the pipeline to Fabric", "We switched from Fabric to Dagster")
    first, second, third = (chat(mem, "u", 7 * week, text) for week, text in enumerate(texts))
    query = "Where does our pipeline run?"
    hits = mem.recall(query, user="u").hits[:3]
    assert [(hit.seq, hit.corrected_by) for hit in hits] == [(third, None), (second, third), (first, third)]
    assert seqs(mem.recall(query, user="u", on=START + timedelta(8)))[0] == second
    assert mem.at(first).recall(query, user="u").hits[0].corrected_by is None
    mem.forget(seq=third)
    assert seqs(mem.recall(query, user="u"))[0] == second


def test_when_it_cannot_tell_it_gives_both_and_is_less_sure(mem):
    old = chat(mem, "u", 0, "My favourite food is pizza")
    before = mem.recall("What is my favourite food?", user="u").confidence
    new = chat(mem, "u", 30, "My favourite food is ramen")
    found = mem.recall("What is my favourite food?", user="u")
    assert [(hit.seq, hit.outdated, hit.possibly_outdated) for hit in found.hits[:2]] == [
        (new, False, False),
        (old, False, True),
    ]
    assert found.confidence < before and "POSSIBLY OUTDATED" in found.pack(500).messages[0]["content"]


def test_a_later_message_that_only_might_correct_comes_second_and_marks_nothing(memory, monkeypatch):
    case = ("My favourite food is pizza", "These days it's ramen", "What is my favourite food?")
    monkeypatch.setattr(Comparison, "chance", lambda self: 0.2 * ("ramen" in self.new.words))
    old, new, hits = asked(memory, case, days_later=0)
    assert [(hit.seq, hit.corrected_by) for hit in hits.values()][:2] == [(old, None), (new, None)]
    assert memory.recall(case[2], user=hits[old].user).why["conflict"] < 0


def test_a_doubtful_second_hit_comes_after_its_own_correction(mem, monkeypatch):
    chances = {("mila", "mina"): 0.2, ("mina", "nina"): 0.9}

    def chance(compared):
        return sum(
            each for (was, now), each in chances.items() if was in compared.old.words and now in compared.new.words
        )

    monkeypatch.setattr(Comparison, "chance", chance)
    for number in range(11):
        chat(mem, "u", number, f"Can you suggest gift {number} for my niece?")
    mila, mina, nina = (chat(mem, "u", 20, each) for each in ("My niece is Mila.", "Mina.", "Sorry, I meant Nina."))
    hits = mem.recall("Who is my niece?", user="u").hits
    assert [(hit.seq, hit.corrected_by) for hit in hits[:3]] == [(mila, None), (nina, None), (mina, nina)]
    assert hits[0].score > hits[1].score > hits[2].score


def test_a_change_is_found_by_another_word_of_its_subject(mem):
    old = chat(mem, "u", 0, "How do I take a screenshot on my Pixel?")
    for text in SMALL_TALK:
        chat(mem, "u", 1, text)
    new = chat(mem, "u", 40, "I finally switched to an iPhone")
    hits = mem.recall("What phone do I have?", user="u").hits
    assert hits[0].seq == new and old in [hit.seq for hit in hits]


def test_the_time_of_saying_decides_and_not_the_order_of_importing(mem):
    new, old = chat(mem, "u", 20, "The launch has moved to April 12"), chat(mem, "u", 0, "The launch is on March 3")
    assert [(hit.seq, hit.outdated) for hit in mem.recall("When is the launch?", user="u").hits[:2]] == [
        (new, False),
        (old, True),
    ]


def test_a_correction_with_no_subject_belongs_to_the_nearest_statement_that_fits(mem):
    pipeline, _ = chat(mem, "u", 0, "Our pipeline runs on Azure"), chat(mem, "u", 0, "Our office is in Leeds")
    moved = chat(mem, "u", 0, "Actually, we moved to York")
    first = mem.recall("Where does our pipeline run?", user="u").hits[0]
    assert (first.seq, first.corrected_by, seqs(mem.recall("Where is our office?", user="u"))[0]) == (
        pipeline,
        None,
        moved,
    )


def test_the_reply_ties_a_correction_to_its_subject(mem):
    """Only the assistant's acknowledgement says what has been pushed back."""
    for user, reply in (("told", "I'll note the new date of the surgery."), ("untold", "Noted.")):
        old = chat(mem, user, 0, "My surgery is on 9 May")
        chat(mem, user, 0, "My exam is on 3 April")
        talk, time = mem.conversation(f"{user}-later", user=user), START + timedelta(9)
        new = talk.append({"role": "user", "content": "The hospital rang, they want 2 June instead"}, time=time).seq
        talk.append({"role": "assistant", "content": reply}, time=time)
        assert seqs(mem.recall("When is my surgery?", user=user))[0] == (new if user == "told" else old)


def test_a_change_is_found_long_after_in_other_words(mem):
    chat(mem, "u", 0, "I live in Boston")
    mem.conversation("long", user="u").extend(
        [{"role": "user", "content": f"I like Topic{number}"} for number in range(60)], time=START + timedelta(1)
    )
    moved = chat(mem, "u", 90, "I moved to Austin")
    assert seqs(mem.recall("Where do I live?", user="u"))[0] == moved


def test_a_plan_retires_nothing_once_it_is_called_off(mem):
    old = chat(mem, "u", 0, "We keep the orders in Postgres")
    plan, query = chat(mem, "u", 7, "We are switching from Postgres to MySQL next month"), "Where do we keep orders?"
    assert seqs(mem.recall(query, user="u"))[:2] == [plan, old]
    chat(mem, "u", 14, "The switch was cancelled, we are staying on Postgres")
    first = mem.recall(query, user="u").hits[0]
    assert (first.seq, first.corrected_by) == (old, None)


def test_a_hit_that_is_only_near_a_match_and_a_short_echo_are_marked_too(mem):
    said = ("Any tips?", "Try Restic for backups", "I'm allergic to peanuts", "Noted: peanuts.", "I meant cashews")
    talk = mem.conversation("c", user="u")
    *_, old, echo, new = (
        talk.append({"role": ("user", "assistant")[place % 2], "content": text}).seq for place, text in enumerate(said)
    )
    found = mem.recall("Restic", user="u")
    assert {hit.seq: hit.corrected_by for hit in found.hits if "peanuts" in hit.text} == {old: new, echo: new}


def test_a_change_whose_subject_is_only_guessed_is_never_sure(mem):
    old, _ = chat(mem, "u", 0, "Our pipeline runs on Azure"), chat(mem, "u", 0, "It has been raining all week")
    new, found = chat(mem, "u", 9, "We moved to Fabric"), mem.recall("Where does our pipeline run?", user="u")
    assert [(hit.seq, hit.possibly_outdated) for hit in found.hits[:2]] == [(new, False), (old, True)]


def test_a_question_is_never_outdated(mem):
    chat(mem, "u", 0, "Can you suggest a good book about Rome?")
    chat(mem, "u", 5, "Just finished my 15th book of the year")
    assert {hit.corrected_by for hit in mem.recall("How many books have I read?", user="u").hits} == {None}


def test_nobody_corrects_another_user(mem):
    (old,) = say(mem, "The launch is on March 3", conversation="a")
    say(mem, "Actually, the launch has moved to April 12", user="other")
    for options in ({"user": "u"}, {"all_users": True}):
        assert [hit.corrected_by for hit in mem.recall("When is the launch?", **options).hits if hit.seq == old] == [
            None
        ]


def test_a_user_corrects_the_assistant_and_casts_doubt_on_a_fact(mem):
    talk = mem.conversation("c", user="u")
    wrong = talk.append({"role": "assistant", "content": "The gateway listens on port 8080."}).seq
    right = talk.append({"role": "user", "content": "No, it's 8443"}).seq
    assert [(h.seq, h.outdated) for h in mem.recall("gateway port?", user="u").hits] == [(right, False), (wrong, True)]
    fact = mem.remember("We deploy on Heroku", user="u").seq
    (moved,) = say(mem, "We've migrated from Heroku to Render")
    hits = mem.recall("Where do we deploy?", user="u").hits
    assert [(hit.seq, hit.possibly_outdated) for hit in hits] == [(moved, False), (fact, True)]
    other = mem.remember("Timestamps are stored in UTC", user="u").seq
    say(mem, "I switched to Helix")
    assert seqs(mem.recall("What zone are timestamps in?", user="u"))[0] == other


def test_a_correction_is_shown_by_its_passage_and_with_the_fact_that_retired_it(mem):
    old = chat(mem, "u", 0, "Our pipeline runs on Azure")
    aside = "Some thoughts on the roadmap, which is long. " * 30
    moved = chat(mem, "u", 9, f"{aside}\n\nWe migrated from Azure to Fabric.\n\n{aside}")
    assert "Fabric" in mem.recall("Where does our pipeline run?", user="u").hits[0].text
    mem.remember("Fabric", user="u", topic="host", sources=moved)
    fact = mem.remember("Dagster", user="u", topic="host").seq
    hits = mem.recall("Where does our pipeline run?", user="u").hits[:3]
    assert [(hit.seq, hit.corrected_by) for hit in hits] == [(fact, None), (moved, fact), (old, moved)]


CUES = ["no", "not", "actually", "I meant", "moved to", "now", "but", "*", ",", ".", "?", "\n", "one", "3", "It", "Ann"]


@given(st.lists(st.sampled_from(CUES) | st.text(max_size=6), max_size=12).map(" ".join))
def test_any_text_can_be_read_as_statements(text):
    assert all(each.words <= each.context for each in statements.statements(text))
    assert statements.strongest_cue(text) in statements.Cue and wording.tokens(text)[0] == "^"
    assert phrasing.phrasing_of(text, "", {"one"}, {"3"}).is_acknowledged == 0
