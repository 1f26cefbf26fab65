from concurrent.futures import ThreadPoolExecutor

import pytest

import deedlog
from deedlog.client import Forbidden
from tests.support.service import on_both_stores
from tests.support.world import said

MESSAGES = "/v1/conversations/c/messages"


def test_messages_and_names_come_back_exactly(served, mem):
    odd = [{"n": [2**53 + 1, 2**64, -(2**70)]}, said("\0 \\u0000 \ud83d 退款"), {"\0": None}]
    client = served.client(served.admin)
    for name in ("a/b", "a%2Fb", "é ?#+", "..", "x\n\0"):
        client.conversation(name).extend(odd, key="ключ %41")
        assert mem.conversation(name).messages() == client.conversation(name).messages() == odd
        assert mem.conversation(name).extend(odd, key="ключ %41").version == 3
    assert len(mem.conversations()) == 5


def test_a_bad_body_is_refused_with_its_cause(served):
    http = served.http(served.admin)
    for body, status, words in [
        ('{"messages": [{"a": 1}, {"b": [NaN]}]}', 400, "messages[1].b[0] is NaN"),
        ('{"messages": [{"a": 1e999}]}', 400, "infinite"),
        ('{"mesages": []}', 400, "mesages"),
        ('{"messages": [{}], "expected_version": "0"}', 400, "expected_version"),
        ('{"messages": [{}], "time": "2026-03-01T09:00:00"}', 400, "timezone"),
        ('{"messages": [{"a": %s}]}' % ("[" * 50_000 + "]" * 50_000), 413, "nested"),
        (b"\xff\xfe{", 400, "body"),
        ("", 400, "body"),
    ]:
        answer = http.post(MESSAGES, content=body)
        assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json"), words
        assert words in answer.json()["detail"]
    assert http.get(MESSAGES).status_code == 404


@on_both_stores
def test_racing_retries_are_one_append_and_other_content_conflicts(served, mem):
    chat = served.client(served.token("agent", user="ann")).conversation("c")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: chat.append(said(str(number // 4)), key=f"k{number // 4}"), range(80)))
    assert len(set(results)) == len(mem.conversation("c").messages()) == 20
    assert mem.conversation("c").state().user == "ann"
    with pytest.raises(deedlog.KeyConflict):
        chat.append(said("other"), key="k1")
    with pytest.raises(deedlog.VersionConflict) as conflict:
        chat.append(said("late"), expected_version=3)
    assert (conflict.value.expected, conflict.value.actual) == (3, 20)


def test_pages_forks_and_offsets(served):
    client = served.client(served.admin)
    chat, every = client.conversation("c"), [said(str(number)) for number in range(1100)]
    first = chat.extend(every).first_seq
    past = client.at(first + 1).conversation("c")
    assert (chat.messages(), chat.messages(last=3), past.messages()) == (every, every[-3:], every[:2])
    (fork := chat.fork("f", at=first)).append(said("aside"))
    assert fork.messages() == [every[0], said("aside")]
    with pytest.raises(deedlog.InvalidCursor):
        fork.page(after=chat.page(limit=1).next)
    with pytest.raises(deedlog.InvalidInput, match="no offset"):
        client.at(client.head + 1).conversation("c").messages()


def test_a_retried_context_checkpoint_or_erasure_is_the_first_one(served, mem):
    client = served.client(served.admin)
    (chat := client.conversation("c")).append(said("one"))
    first = chat.context(100, key="turn-1")
    chat.append(said("two"))
    assert chat.context(100, key="turn-1").messages == first.messages == [said("one")]
    assert len(mem.conversation("c").contexts()) == 1
    run = client.run("r")
    saved, _ = run.checkpoint(1, key="a"), run.checkpoint(2)
    assert (run.checkpoint(1, key="a"), run.last_checkpoint()) == (saved, 2)
    receipt = client.forget(conversation="c", key="request-9")
    chat.append(said("written since"))
    assert client.forget(conversation="c", key="request-9").id == receipt.id
    assert chat.messages() == [said("written since")]
    with pytest.raises(deedlog.KeyConflict):
        client.forget(user="ann", key="request-9")


def test_an_owner_shares_for_reading_or_writing_and_takes_it_back(served, mem, place):
    owner, guest = (served.client(served.token("agent", user=name)) for name in ("ann", "guest-bob"))
    ann, bob = owner.conversation("c"), guest.conversation("c", user="guest-bob")
    seq = ann.append(said("hello")).seq
    ann.share("guest-bob")
    assert bob.messages() == [said("hello")]
    with pytest.raises(Forbidden):
        bob.append(said("hi"))
    ann.share("guest-bob", "write")
    bob.append(said("hi"))
    assert ann.messages() == [said("hello"), said("hi")]
    for act in (lambda: bob.share("cy"), lambda: bob.fork("mine"), bob.close):
        with pytest.raises(Forbidden):
            act()
    ann.unshare("guest-bob")
    with pytest.raises(deedlog.NotFound):
        bob.append(said("again"))
    assert bob.messages() == guest.at(seq + 1).conversation("c").messages() == []
    mem.forget(user="guest-bob")
    assert place.files_holding("guest-bob") == []


def test_a_summary_that_may_have_been_read_before_an_erasure_is_refused(served, mem):
    http, chat = served.http(served.admin), mem.conversation("c")
    seqs = [chat.append(said(text)).seq for text in "abc"]
    mem.forget(seq=seqs[1])
    assert len(http.get(MESSAGES).json()["items"]) == 2  # Someone else's reading.
    body = {"summary": "a, b and c", "last": seqs[2]}
    assert http.post("/v1/conversations/c/summaries", json=body).status_code == 410
    assert http.post("/v1/conversations/c/summaries", json=body | {"read_at": mem.head}).status_code == 200


def test_facts_are_corrected_recalled_and_read_as_they_were(served):
    ann = served.client(served.token("agent", user="ann"))
    old, new = (ann.remember(f"We deploy on {name}", topic="platform") for name in ("Heroku", "Fabric"))
    assert [each.seq for each in new.retired] == [old.seq]
    assert [hit.text for hit in ann.recall("where do we deploy?").hits] == ["We deploy on Fabric"]
    assert [each.text for each in ann.at(old.seq).facts()] == ["We deploy on Heroku"]
    ann.retract(new.seq)
    assert ann.facts() == []
    assert len(ann.facts(history=True)) == 2
