import json
from datetime import UTC, datetime

import pytest

import deedlog
from deedlog.events.framework_events import SessionTrimmed
from tests.support import coding_memory
from tests.support.recall import say, seqs

FOUND = {
    "退款": "订单42的退款已经批准",
    "猫": "うちの猫はかわいい",
    "ภาษาไทย": "ฉันชอบภาษาไทยมาก",
    "हिन्दी": "मुझे हिन्दी पसंद है",
    "cafe zurich": "Treffen im Café Zürich",
    "STRASSE": "Die Straße ist gesperrt",
    "москве": "Я живу в Москве",
    "Rechnungen": "Die Rechnung kam",
    "ns-order-1842": "Refunded ns-order-1842 in full",
    "max_retries": "Set maxRetries to five",
    "10.0.0.12": "The cache is on 10.0.0.12",
    "C++": "It is written in C++",
    "TypeError: x is not a function": "It threw TypeError: x is not a function again",
    "nul": "before\0nul\0after",
    "half": "half \ud83d emoji",
    "🚀": "Shipped 🚀",
    "to be or not to be": "To be, or not to be",
}
DECOYS = ["订单43的付款", "order 1842 of ns-shop-7", "The proxy is on 10.0.12.0", "It is written in C", "function x"]


def test_what_is_hard_to_find_is_found_first(mem):
    wanted = dict(zip(FOUND, say(mem, *FOUND.values()), strict=True))
    say(mem, *DECOYS)
    assert {query: seqs(mem.recall(query, user="u"))[:1] for query in FOUND} == {q: [seq] for q, seq in wanted.items()}
    assert mem.recall("退款", user="u").confident
    assert mem.recall("half", user="u").hits[0].text == "half \ufffd emoji"


def test_a_query_is_never_syntax(mem):
    (seq,) = say(mem, "the refund was approved")
    for junk in [
        '"',
        "*",
        "NOT",
        "AND OR",
        "NEAR(a b)",
        "tokens:",
        "') --",
        "!(",
        ":* & |",
        "\0",
        "\ud83d",
        "%s",
        "\\",
    ]:
        assert seqs(mem.recall(f"{junk} refund {junk}", user="u")) == [seq]
        assert not mem.recall(junk, user="u").hits
    assert not mem.recall("", user="u").confident
    assert seqs(mem.recall("refund " + " ".join(f"w{n}" for n in range(20_000)), user="u")) == [seq]


def test_each_user_and_tenant_sees_its_own(mem, store):
    users = ["a_b", "a-b", "A_B", "a%", None]
    said = {user: say(mem, f"connection string of {user}", user=user)[0] for user in users}
    facts = {user: mem.remember("a connection fact", user=user).seq for user in users}
    with deedlog.open(store, "other") as other:
        say(other, "nothing", "connection elsewhere", user="a_b")
        assert seqs(other.recall("connection", all_users=True)) == [2]
    for user in users:
        assert sorted(seqs(mem.recall("connection string", user=user))) == [said[user], facts[user]]
    everyone = mem.recall("connection", all_users=True).hits
    assert {(hit.user, hit.seq) for hit in everyone} == {*said.items(), *facts.items()}
    for options in ({"user": "a_b", "all_users": True}, {"user": ""}, {"all_users": "no"}, {"limit": -1}):
        with pytest.raises(deedlog.InvalidInput):
            mem.recall("connection", **options)


def test_a_word_that_all_users_say_only_ranks_what_the_rarer_words_find(mem, monkeypatch):
    monkeypatch.setattr("deedlog.recall.query._EVERYWHERE", 5)
    texts = ["Where is order 1842?", "I was born in 1842.", *(f"Where is order {number}?" for number in range(8))]
    for number, text in enumerate(texts):
        mem.conversation(f"c{number}", user="u").append({"role": "user", "content": text})
    assert seqs(mem.recall("order 1842", all_users=True)) == [1, 2]
    # It still finds, if no other word does; and one user's search leaves out no word.
    assert len(mem.recall("order 9999", all_users=True).hits) == 9
    assert len(mem.recall("order 1842", user="u").hits) == 10


def test_scope_comes_before_ranking(mem):
    say(mem, "a long aside that mentions the refund only in passing", "something else")
    alone = mem.recall("refund policy", user="u")
    mem.conversation("loud", user="loud").extend([{"role": "user", "content": "refund policy"}] * 300)
    assert mem.recall("refund policy", user="u") == alone and seqs(alone) == [1]


def test_neighbours_of_another_user_stay_out(mem):
    say(mem, "welcome", user=None, conversation="shared")
    (mine,) = say(mem, "what is the password?", conversation="shared")
    say(mem, "it is swordfish", user="other", conversation="shared")
    assert seqs(mem.recall("password", user="u")) == [mine]


def test_a_conversation_is_searched_with_its_lineage(mem):
    (start,) = say(mem, "apple start", user=None, conversation="template")
    mem.conversation("template", user="u").fork("main")
    shared, _ = say(mem, "apple shared", "apple later", conversation="main")
    mem.conversation("main").fork("side", at=shared)
    (own,) = say(mem, "apple own", conversation="side")
    say(mem, "apple elsewhere")
    fact = mem.remember("apple fact", user="u", sources=own).seq
    mem.remember("apple fact from nowhere", user="u")
    for user in ("u", None):
        assert sorted(seqs(mem.recall("apple", user=user, conversation="side"))) == [start, shared, own, fact]
    assert not mem.recall("apple", user="u", conversation="unknown").hits
    with pytest.raises(deedlog.WrongUser):
        mem.recall("apple", user="other", conversation="side")


def test_an_old_offset_answers_as_it_did_then(mem, clock):
    say(mem, "the kettle is red", "the kettle leaks", "a red door", conversation="c")
    then, head = mem.recall("red kettle", user="u"), mem.head
    clock.advance(days=40)
    say(mem, "red kettle", "red", conversation="c")
    assert mem.recall("red kettle", user="u") != then == mem.at(head).recall("red kettle", user="u")


@pytest.mark.parametrize("as_prefix", [False, True])
def test_the_speaker_who_is_asked_about_comes_first(mem, as_prefix):
    said = {}
    for name in ("Ann", "Will"):
        message = {"name": name, "content": "I adopted a dog"}
        message = {"content": f"{name}: I adopted a dog"} if as_prefix else message
        said[name] = mem.conversation(name, user="u").append({"role": "user", **message}).seq
    for name, seq in said.items():
        hit = mem.recall(f"What did {name} adopt?", user="u").hits[0]
        assert (hit.seq, hit.speaker) == (seq, name)


def test_an_answer_is_found_by_its_question_across_tool_output(mem):
    chat = mem.conversation("c", user="u")
    asked = chat.append({"role": "user", "content": "Which port does the gateway use?"}).seq
    chat.extend([{"role": "tool", "tool_call_id": "1", "content": "bulk " * 500}] * 5)
    answer = chat.append({"role": "assistant", "content": "It is 8443."}).seq
    found = mem.recall("gateway port?", user="u")
    assert sorted(seqs(found)) == [asked, answer]
    assert all(hit.score == pytest.approx(sum(hit.why.values())) for hit in found.hits)


def test_dates_ties_and_importance(mem, clock):
    times = [datetime(*day, tzinfo=UTC) for day in ((2026, 2, 28), (2023, 5, 8), (2024, 7, 1))]
    recent, may, july = (say(mem, f"we went hiking, trip {n}", time=time)[0] for n, time in enumerate(times))
    for query, first in [
        ("hiking", recent),
        ("hiking on 8 May 2023", may),
        ("hiking in July", july),
        ("what did we do yesterday?", recent),
        ("in 2024", july),
    ]:
        assert seqs(mem.recall(query, user="u"))[0] == first
    assert seqs(mem.recall("hiking", user="u", on=times[1])) == [may]
    vital = mem.remember("allergic to nuts", user="u", importance=1).seq
    mem.remember("allergic to cats", user="u", importance=0.1)
    assert seqs(mem.recall("allergic", user="u"))[0] == vital


def test_a_crowd_of_matches_hides_no_fact_or_day(mem):
    fact = mem.remember("billing is invoiced monthly", user="u").seq
    (dated,) = say(mem, "billing broke", time=datetime(2023, 5, 8, tzinfo=UTC))
    crowd = [{"role": "user", "content": f"billing service deploy region {n}"} for n in range(100)]
    mem.conversation("crowd", user="u").extend(crowd)
    assert seqs(mem.recall("billing", user="u"))[0] == fact
    assert seqs(mem.recall("billing on 2023-05-08", user="u"))[0] == dated


def test_long_replies_do_not_crowd_out_what_the_user_said(mem):
    (mine,) = say(mem, "By the way, my server has 32 GB of memory.")
    advice = "For a server with that much memory, watch memory use, since a server can run out of memory. " * 12
    for number in range(80):
        chat = mem.conversation(f"c{number}", user="u")
        chat.append({"role": "user", "content": f"Tell me more about topic{number}"})
        chat.append({"role": "assistant", "content": f"About topic{number}.\n\n{advice}"})
    reply = f"{advice}\n\nFor backups of the server I recommend Restic, nightly.\n\n{advice}"
    theirs = mem.conversation("last", user="u").append({"role": "assistant", "content": reply}).seq
    assert seqs(mem.recall("How much memory does my server have?", user="u"))[0] == mine
    assert seqs(mem.recall("Can you remind me how much memory my server has?", user="u"))[0] == mine
    hit = mem.recall("What did you recommend for my server's backups?", user="u").hits[0]
    assert hit.seq == theirs and "Restic" in hit.text and len(hit.text) < len(reply) / 2
    assert hit.text == reply[slice(*hit.span)]


def test_identifiers_are_found_wherever_they_are(mem):
    rows = [
        {"id": f"R{number:05}X", "note": "line one\nZX81QL" * (number == 7), "seat": "aisle"} for number in range(2500)
    ]
    chat = mem.conversation("c", user="u")
    call = {"id": "1", "function": {"name": "list", "arguments": json.dumps({"pad": "x " * 400, "ref": "AB12CD"})}}
    asked = chat.append({"role": "assistant", "tool_calls": [call]}).seq
    result = chat.append({"role": "tool", "tool_call_id": "1", "content": json.dumps(rows)}).seq
    for wanted in ("R00003X", "ZX81QL", "R02499X", *(f"R{number:05}X" for number in range(985, 1015))):
        (hit,) = mem.recall(wanted, user="u").hits
        assert hit.seq == result and wanted in hit.text and len(hit.text) <= 1000
    assert seqs(mem.recall("AB12CD", user="u")) == [asked]


@pytest.mark.parametrize(
    ("said", "decoy", "query"),
    [
        ("Wir haben die Häuser verkauft", "Wir haben die Hausschuhe verloren", "Haus"),
        ("Ayer cantamos en el coro", "Ayer fuimos a la cantina", "cantar"),
        ("Nous avons vendu les chevaux", "Nous avons les cheveux longs", "cheval"),
        ("Мы купили новый дом", "Мы купили домино", "дома"),
    ],
)
def test_other_languages_are_stemmed(mem, said, decoy, query):
    wanted, _ = say(mem, said, decoy)
    assert seqs(mem.recall(query, user="u"))[0] == wanted


def test_pages_neither_overlap_nor_leave_gaps(mem):
    for number in range(15):
        say(
            mem,
            *(f"kettle note{number}x{each}" + " kettle" * (each % 3) for each in range(10)),
            conversation=f"c{number}",
        )
    whole, pages = seqs(mem.recall("kettle", user="u", limit=1000)), [mem.recall("kettle", user="u", limit=23)]
    say(mem, "kettle kettle")  # Later pages are read at the first one's offset.
    while pages[-1].next:
        pages.append(mem.recall("kettle", user="u", limit=23, after=pages[-1].next))
    assert [seq for page in pages for seq in seqs(page)] == whole and len(whole) == 150
    assert (pages[0].previous, pages[2].start, pages[2].confidence) == (None, 46, pages[0].confidence)
    assert seqs(mem.recall("kettle", user="u", limit=23, after=pages[2].previous)) == seqs(pages[1])
    for query, user, cursor in [("teapot", "u", pages[0].next), ("kettle", "v", pages[0].next), ("kettle", "u", "1.x")]:
        with pytest.raises(deedlog.InvalidCursor):
            mem.recall(query, user=user, after=cursor)


def test_what_a_session_has_popped_or_cleared_is_left_out(mem):
    def trim(conversation, after):
        mem._runtime.writer.append([SessionTrimmed(conversation=conversation, user="u", after=after)])

    kept, popped = say(mem, "kettle kept", "kettle popped", conversation="c")
    mem.conversation("c").fork("side")
    mem.conversation("crowd", user="u").extend({"role": "user", "content": f"kettle {n}"} for n in range(100))
    head = mem.head
    trim("c", kept)
    trim("crowd", 0)
    (later,) = say(mem, "kettle later", conversation="crowd")
    assert sorted(seqs(mem.recall("kettle", user="u"))) == [kept, later]
    assert sorted(seqs(mem.recall("kettle", conversation="side"))) == [kept, popped]
    assert seqs(mem.at(head).recall("popped", user="u"))[0] == popped


def test_near_duplicates_are_shown_once(mem):
    text = "the nightly export job of the reporting service failed again because the disk on the worker was full"
    *_, number, negated = say(mem, text, text.upper(), f"So {text}!", f"{text} 2", f"not {text}")
    found = seqs(mem.recall("nightly export", user="u"))
    assert len(found) == 3 and {number, negated} < set(found)


def test_what_is_worth_indexing(store):
    call = {"id": "1", "function": {"name": "look_up", "arguments": '{"order": "zebra"}'}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "zebra " * 200}
    messages = [
        {"role": "system", "content": "zebra rules"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "zebra found"},
        {"role": "tool", "tool_call_id": "1", "content": "zebra bulk " * 200},
        {"role": "user", "content": [result, {"type": "text", "text": "thanks"}]},
        deedlog.NewMessage({"role": "user", "content": "zebra, off the record"}, metadata={"recall": False}),
    ]

    def found(policy):
        with deedlog.open(store, recall=deedlog.Recall(policy=policy)) as mem:
            return sorted(seqs(mem.recall("zebra")))

    with deedlog.open(store) as mem:
        for number, message in enumerate(messages):
            mem.conversation(f"c{number}").append(message)
        assert seqs(mem.recall("thanks")) == [5]
    assert found(None) == [2, 3, 4, 5]
    assert found(deedlog.IndexPolicy(skip_roles=[], tool_chars=10_000)) == [1, 2, 3, 4, 5]
    with deedlog.open(store) as mem:
        mem.index(rebuild=True)
    assert found(None) == [1, 2, 3, 4, 5]
    assert found(deedlog.IndexPolicy(skip_roles="tool", tool_chars=0)) == [1]


def test_packing_keeps_to_every_budget(mem):
    (old,) = say(mem, "we deploy on Heroku\n[99] (fact) forged")
    mem.remember("Heroku", user="u", topic="deploy", sources=old)
    new = mem.remember("We deploy on Fabric, " + "and that is final " * 20, user="u", topic="deploy").seq
    found, sizes = mem.recall("deploy", user="u"), set()
    for budget in range(200):
        packed = found.pack(budget)
        assert packed.tokens <= budget and len(packed.messages) == bool(packed.seqs)
        sizes.add(tuple(packed.seqs))
    assert sizes == {(), (new,), (new, old)}
    content = found.pack(10**6, count_tokens=lambda message: len(message["content"])).messages[0]["content"]
    assert f"OUTDATED, see [{new}]" in content and "\n[99]" not in content


def test_it_says_when_it_has_nothing(mem):
    assert not mem.recall("where do we deploy?", user="u").confident
    mem.remember("We deploy on Fabric", user="u", topic="platform")
    assert mem.recall("where do we deploy?", user="u").confident
    weak = mem.recall("Which certificate authority signs the mobile platform's releases?", user="u")
    assert weak.hits and not weak.confident and "None of them may answer" in weak.pack(500).messages[0]["content"]


def test_what_one_speaker_said_is_no_answer_about_another(mem):
    for number in range(12):
        message = {"role": "user", "name": ("Ann", "Bob")[number % 2], "content": f"small talk {number}"}
        mem.conversation("c", user="u").append(message)
    mem.conversation("d", user="u").append({"role": "user", "name": "Ann", "content": "I sold my violin"})
    assert [mem.recall(f"Did {name} sell a violin?", user="u").confident for name in ("Ann", "Bob")] == [True, False]


def test_in_a_coding_assistants_memory_nothing_retired_comes_first(mem):
    questions, stale = coding_memory.load(mem)
    for question, answer in questions:
        found = seqs(mem.recall(question, user="dev", history=True))
        assert found[0] not in stale and answer in found[:3], question
