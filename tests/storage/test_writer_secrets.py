import json
import re
from datetime import timedelta
from hashlib import sha256

import pytest

import deedlog
from deedlog.transcripts.importer import import_paths
from tests.support.world import said

TAIL, OTHER_TAIL = (sha256(seed).hexdigest()[:36] for seed in (b"one", b"other"))
SECRET, OTHER, MASK = f"ghp_{TAIL}", f"ghp_{OTHER_TAIL}", "[secret:github-token]"


@pytest.fixture
def used():
    return []


@pytest.fixture
def deploy(used):
    def lookup(key):
        return [deedlog.Receipt(key, "d1", {"token": token}) for token in used]

    @deedlog.effect(deedlog.Provider("host", lookup=lookup), key="deploy-{app}", approval=True, wait=timedelta(0))
    def deploy(app, token, *, key):
        used.append(token)
        return {"log": f"using {token}"}

    return deploy


def test_a_secret_reaches_no_file_and_the_caller_is_told(place, mem, caplog):
    chat, run = mem.conversation("c"), mem.run("r")
    call = {"id": "1", "function": {"name": "push", "arguments": json.dumps({"auth": SECRET})}}
    first = chat.extend([said(f"use {SECRET}"), {"role": "assistant", "tool_calls": [call]}], key="k")
    assert first.masked == ("github-token",) == next(mem.events()).body.masked
    assert chat.extend([said(f"use {SECRET}"), {"role": "assistant", "tool_calls": [call]}], key="k") == first
    assert json.loads(chat.messages()[1]["tool_calls"][0]["function"]["arguments"]) == {"auth": MASK}
    chat.extend([deedlog.NewNote({"env": SECRET}), deedlog.NewMessage(said("hi"), metadata={"x": SECRET})])
    chat.summarize(SECRET, last=1)
    for _ in range(2):
        chat.describe({"title": SECRET})
    run.checkpoint([SECRET])
    with pytest.raises(ValueError, match=SECRET):
        run.step("s", lambda: int(SECRET))
    run.fail(SECRET)
    mem.digests()
    assert (place.files_holding(TAIL), len(list(mem.events(types="conversation.described")))) == ([], 1)
    assert "step.failed event: github-token" in caplog.text and TAIL not in caplog.text
    assert chat.append(said("nothing to hide")).masked == ()


@pytest.mark.parametrize("size", [1, 7])
def test_a_secret_that_is_split_over_chunks_is_masked(place, mem, size):
    chat, text = mem.conversation("c"), f"Run it with {SECRET} and then stop."
    with chat.stream("r") as reply:
        for start in range(0, len(text), size):
            reply.write(text[start : start + size])
            reply.flush()
        assert reply.finish().masked == ("github-token",)
    assert chat.messages()[0]["content"] == text.replace(SECRET, MASK)
    streamed = "".join(chunk.text for chunk in chat.follow("r"))
    assert re.sub(r"gh?p?_?\[", "[", streamed) == text.replace(SECRET, MASK)  # Its public start may have gone out.


def test_the_tool_gets_the_secret_and_never_the_mask(place, store, mem, deploy, used):
    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        mem.run("r").call(deploy, app="shop", token=SECRET)
    mem.approve(waiting.value.approval_id, by="reviewer")
    with deedlog.open(store) as restarted:
        run = restarted.run("r")
        with pytest.raises(deedlog.InvalidInput, match="holds a mask"):
            run.call(deploy, **waiting.value.arguments)
        with pytest.raises(deedlog.KeyConflict):  # Two secrets never have one approval.
            run.call(deploy, app="shop", token=OTHER)
        assert run.call(deploy, app="shop", token=SECRET) == {"log": f"using {SECRET}"}
        assert run.call(deploy, app="shop", token=SECRET) == {"log": f"using {SECRET}"}
        assert restarted.reconcile(deploy.provider).ok
    assert (used, place.files_holding(TAIL)) == ([SECRET], [])


def test_a_receipt_that_holds_the_secret_is_still_recognised(place, mem, deploy, used):
    used.append(SECRET)
    mem.run("r").call(deploy, app="shop", token=SECRET)
    assert (used, place.files_holding(TAIL)) == ([SECRET], [])


def test_a_key_is_not_made_from_a_secret(mem, deploy):
    with pytest.raises(deedlog.SecretRefused, match="make it from an id"):
        mem.run("r").call(deploy, app=SECRET, token="x")
    assert mem.head == 0


def test_a_step_whose_secret_was_destroyed_is_run_again(store):
    tokens = iter([SECRET, OTHER])
    with deedlog.open(store, secrets="destroy") as mem:
        assert [mem.run("r").step("sign-in", lambda: next(tokens)) for _ in range(2)] == [SECRET, OTHER]
        assert mem.run("r").steps() == {"sign-in": MASK}


def test_refusing_writes_nothing_but_never_loses_an_outcome(place, store):
    @deedlog.effect(deedlog.Provider("vault"), key="mint")
    def mint():
        return SECRET

    with deedlog.open(store, secrets="refuse") as mem:
        with pytest.raises(deedlog.SecretRefused) as refusal:
            mem.conversation("c").extend([said("fine"), said(SECRET)])
        assert (refusal.value.kinds, mem.head, TAIL in str(refusal.value)) == (["github-token"], 0, False)
        with pytest.raises(deedlog.SecretRefused), mem.conversation("c").stream("r") as reply:
            reply.write(f"{SECRET} is it")
        assert (mem.run("r").call(mint), mem.effect("mint").result) == (SECRET, MASK)
    assert place.files_holding(TAIL) == []


def test_the_policy_can_be_off_or_take_a_users_rules(monkeypatch):
    def stored(text, **options):
        with deedlog.open(":memory:", **options) as mem:
            mem.conversation("c").append(said(text))
            return mem.conversation("c").messages()[0]["content"]

    monkeypatch.setenv("DEEDLOG_SECRETS", "off")
    assert stored(SECRET) == SECRET
    assert (
        stored(f"EMP-1234 {SECRET}", secrets=deedlog.Secrets(rules=[deedlog.SecretRule("badge", r"EMP-\d+")]))
        == f"[secret:badge] {MASK}"
    )
    with pytest.raises(deedlog.InvalidInput, match="'mask', 'destroy', 'refuse' or 'off'"):
        stored("a", secrets="hide")


def test_an_import_is_masked_and_importing_again_adds_nothing(place, mem, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "chats.jsonl").write_text(json.dumps({"id": "c", "messages": [said(SECRET), said("b")]}))
    line = {"type": "user", "sessionId": "s", "timestamp": "2026-03-01T09:00:00Z"}
    lines = [
        line | {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None, "message": said(f"{n} {SECRET}")}
        for n in range(2)
    ]
    (tmp_path / "in" / "s.jsonl").write_text("\n".join(map(json.dumps, lines)))
    first, head, second = (
        import_paths([tmp_path / "in"], lambda: mem),
        mem.head,
        import_paths([tmp_path / "in"], lambda: mem),
    )
    assert (first.added, first.masked, place.files_holding(TAIL)) == (4, 3, [])
    assert (second.already_present, second.problems, mem.head) == (4, [], head)


@pytest.mark.parametrize("at_first", ["mask", "destroy"])
def test_a_retry_is_absorbed_though_the_rules_for_secrets_have_changed(store, at_first):
    """As after an upgrade, which may mask more and seal what was once destroyed."""

    def write(mem, text):
        return (
            mem.conversation("c").append({"role": "user", "content": text}, key="k").seq,
            mem.run("r").checkpoint({"text": text}, key="k"),
            mem.run("r").checkpoint({"password": "Tr0ub4dor&3xyz"}, key="l"),
            mem.remember(text, key="k").seq,
        )

    with deedlog.open(store, secrets=at_first) as mem:
        first = write(mem, "Badge B-1234")
    with deedlog.open(store, secrets=deedlog.Secrets(rules=[deedlog.SecretRule("badge", r"B-\d+")])) as mem:
        assert write(mem, "Badge B-1234") == first
        with pytest.raises(deedlog.KeyConflict):
            write(mem, "Not badge B-1234")
        with pytest.raises(deedlog.KeyConflict):
            mem.run("r").checkpoint({"text": "Badge B-9999"}, key="k")
