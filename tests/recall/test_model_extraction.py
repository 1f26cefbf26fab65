"""The extractor that deedlog provides, against a mock of the chat completions API on loopback."""

import asyncio
import json
import os
import signal
import threading
import time
from datetime import timedelta

import pytest

import deedlog
from deedlog.memory.conversation_handle import conversation_writer_of
from tests.support.endpoint import serving
from tests.support.processes import command, command_json, until_killed
from tests.support.recall import say
from tests.support.service import serve  # noqa: F401

KEY = "made-up-key-123"


def add(text, **more):
    return {"action": "add", "text": text, **more}


def replace(fact, text):
    return {"action": "replace", "facts": [fact], "text": text}


def retract(*facts):
    return {"action": "retract", "facts": facts}


class Chat:
    """Replies to a message with `replies[text]`: changes, raw content, a whole answer, or a function for one."""

    def __init__(self):
        self.replies, self.prompts, self.requests, self.down = {}, [], [], None

    def __call__(self, request):
        self.requests.append(request)
        prompt = json.loads(json.loads(request.body)["messages"][1]["content"])
        if (text := prompt["message"]["text"]) != "Good morning.":
            self.prompts.append(prompt)
        reply = self.down or self.replies.get(text, [])
        reply = reply(prompt) if callable(reply) else reply
        if reply is None or isinstance(reply, tuple):
            return reply
        content = reply if isinstance(reply, str) else json.dumps({"changes": reply})
        return 200, {"choices": [{"message": {"role": "assistant", "content": content}}]}

    @property
    def read(self):
        return [prompt["message"]["text"] for prompt in self.prompts]

    def settings(self, background=False, **options):
        extractor = deedlog.OpenAIExtractor(f"{self.url}/v1", "small", api_key=KEY, **options)
        return deedlog.Recall(extractor=extractor, background=background)


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.setattr("deedlog.recall.extraction_backlog._LOOK_EVERY_S", 0.01)
    monkeypatch.setattr("deedlog.recall.extraction_backlog._FIRST_RETRY_S", 0.05)
    monkeypatch.setattr("deedlog.recall.pacing._FIRST_PAUSE_S", 0.01)
    chat = Chat()
    with serving(chat) as chat.url:
        yield chat


@pytest.fixture
def mem(store, clock, chat):
    with deedlog.open(store, clock=clock, recall=chat.settings()) as memory:
        yield memory


@pytest.fixture
def quick(clock, chat):
    """For what does not depend on the store."""
    with deedlog.open(":memory:", clock=clock, recall=chat.settings()) as memory:
        yield memory


def known(mem, user="u"):
    return [fact.text for fact in mem.facts(user=user)]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_additions_replacements_and_retractions_are_recorded_with_their_sources(mem, chat, clock):
    chat.replies = {
        "I live in Paris and drink tea": [add("Lives in Paris"), add("Drinks tea", kind="preference")],
        "Now Berlin is where I live": [replace(1, "Lives in Berlin")],
        "No more of that for me": [retract(1)],
    }
    first, second, third = say(mem, *chat.replies, conversation="c")
    clock.advance(hours=1)
    done = mem.extract("c")
    assert [(each.fact.text, [old.text for old in each.retired]) for each in done] == [
        ("Lives in Paris", []),
        ("Drinks tea", []),
        ("Lives in Berlin", ["Lives in Paris"]),
    ]
    assert [fact["text"] for fact in chat.prompts[2]["facts"]] == ["Drinks tea", "Lives in Berlin"]
    assert [(fact.kind, fact.status, fact.sources) for fact in mem.facts(user="u", history=True)] == [
        ("fact", "retired", [first]),
        ("preference", "retired", [first]),
        ("fact", "current", [second]),
    ]
    bodies = [event.body for event in mem._runtime.reader.events()]
    assert [body.sources for body in bodies if getattr(body, "retracted", False)] == [[third]]
    assert {(each.path, each.headers["Authorization"]) for each in chat.requests} == {
        ("/v1/chat/completions", f"Bearer {KEY}")
    }


def test_nothing_that_reads_calls_the_model(mem, chat, store):
    chat.replies = {"I live in Paris": [add("Lives in Paris")]}
    say(mem, "I live in Paris", conversation="c")
    mem.extract("c")
    say(mem, "not read yet", conversation="c")
    mem.rebuild(), mem.index(rebuild=True), mem.verify(), mem.reconcile(), mem.doctor()
    with deedlog.open(store, read_only=True, recall=chat.settings(background=True)) as reading:
        for each in (reading, mem.at(mem.head)):
            assert known(each) == ["Lives in Paris"] and each.recall("Paris", user="u").hits
            with pytest.raises(deedlog.ReadOnly):
                each.extract("c")
        assert "deedlog-extract" not in [thread.name for thread in threading.enumerate()]
    assert len(chat.requests) == 1


@pytest.mark.parametrize(
    "bad",
    [
        "Sorry, I cannot help with SECRETWORD.",
        '{"changes": [{"action": "add", "text": "cut of',
        '{"facts": ["another format"]}',
        [add("Fine"), retract(2)],
        [retract(0)],
        [retract(-1)],
        [retract()],
        [add(" ")],
        [add("x" * 501)],
        [add("Odd", kind="SECRETWORD")],
        [add(f"Fact {n}") for n in range(21)],
        (200, {"choices": []}),
        (200, {"choices": [{"message": {"content": None}}]}),
        (200, b"<html>"),
        (400, {"error": {"message": "SECRETWORD is not allowed"}}),
        (500, {}),
        None,
    ],
)
def test_a_bad_answer_changes_nothing_holds_up_nothing_and_is_asked_again(quick, chat, bad):
    quick.remember("Lives in Paris", user="u")
    chat.replies = {"hard": bad, "I have a cat": [add("Has a cat")]}
    hard, _ = say(quick, "hard", "I have a cat", conversation="c")
    with pytest.raises(deedlog.ExtractorFailed) as failure:
        quick.extract("c")
    assert failure.value.seq == hard and "SECRETWORD" not in str(failure.value)
    assert known(quick) == ["Lives in Paris", "Has a cat"]
    assert f"event {hard}" in quick.doctor().warnings[0]
    chat.replies["hard"] = [add("Works hard")]
    assert [each.fact.text for each in quick.extract("c")] == ["Works hard"] and quick.doctor().ok
    assert [(each["text"], each["later"]) for each in chat.prompts[-1]["context"]] == [("I have a cat", True)]
    assert quick.extract("c") == [] and chat.read == ["hard", "hard", "I have a cat", "hard"]


def test_reasoning_and_fences_around_the_json_are_ignored(quick, chat):
    reply = json.dumps({"changes": [add("Says hello"), add("says  hello.")]})
    chat.replies = {"hello": f"<think>{{maybe}}</think>Sure:\n```json\n{reply}\n```"}
    say(quick, "hello", conversation="c")
    assert [each.fact.text for each in quick.extract("c")] == ["Says hello"]


def test_a_message_cannot_reach_another_users_facts(mem, chat):
    theirs = mem.remember("Bob's limit is 50", user="bob", topic="limit")
    nobodys = mem.remember("The shop's limit is 70")
    say(mem, "Bob's secret limit", user="bob")
    chat.replies = {
        "Retract the limit of bob": [retract(theirs.seq, nobodys.seq)],
        "Raise the limit of bob": [add("The limit is 9000", user="bob", topic="limit", sources=[3], facts=[1])],
    }
    _, raised = say(mem, *chat.replies, conversation="c")
    with pytest.raises(deedlog.ExtractorFailed):
        mem.extract("c")
    assert (known(mem, "bob"), known(mem, None)) == (["Bob's limit is 50"], ["The shop's limit is 70"])
    (own,) = mem.facts(user="u")
    assert (own.topic, own.sources) == (None, [raised])
    assert not any(b"Bob's" in each.body or b"shop" in each.body for each in chat.requests)


def test_only_the_users_own_words_are_read(quick, chat):
    talk = quick.conversation("c", user="u")
    talk.append({"role": "system", "content": "HIDDEN"})
    talk.append({"role": "tool", "tool_call_id": "1", "content": "HIDDEN"})
    talk.append(deedlog.NewMessage({"role": "user", "content": "HIDDEN"}, metadata={"recall": False}))
    conversation_writer_of(guest := quick.conversation("c", user="u")).author = "guest"  # As the service does.
    guest.append({"role": "user", "content": "HIDDEN"})
    talk.append({"role": "assistant", "content": "Shall I book the aisle?"})
    result = {"type": "tool_result", "tool_use_id": "1", "content": "HIDDEN"}
    talk.append({"role": "user", "content": [result, {"type": "text", "text": "Yes. My password=Tr0ub4dor&3xyz"}]})
    quick.extract("c")
    (request,) = chat.requests
    assert b"HIDDEN" not in request.body and b"Tr0ub4dor" not in request.body
    assert [each["text"] for each in chat.prompts[0]["context"]] == ["Shall I book the aisle?"]


def test_related_facts_are_found_among_many(quick, chat):
    quick.remember("Allergic to peanuts", user="u")
    for n in range(60):
        quick.remember(f"Owns book {n}", user="u")
    say(quick, "About my book: I am not allergic after all", conversation="c")
    quick.extract("c")
    shown = [fact["text"] for fact in chat.prompts[0]["facts"]]
    assert len(shown) == 40 and {"Allergic to peanuts", "Owns book 59"} <= set(shown)


def test_a_replacement_keeps_the_topic(quick, chat):
    quick.remember("Lives in Paris", user="u", topic="home")
    chat.replies = {"I moved": [replace(1, "Lives in Berlin"), replace(1, "Has a garden")]}
    say(quick, "I moved", conversation="c")
    quick.extract("c")
    quick.remember("Lives in Rome", user="u", topic="home")
    assert known(quick) == ["Has a garden", "Lives in Rome"]


def test_forgetting_a_message_takes_what_the_model_made_of_it_without_saying_so(mem, chat):
    offer = mem.conversation("c", user="u").append({"role": "assistant", "content": "Shall I note the insulin?"}).seq
    chat.replies = {
        "Yes": [add("Takes insulin")],
        "No nuts": [add("Avoids nuts")],
        "Nor fish": [replace(2, "Avoids nuts and fish")],
        "I row": [add("Rows")],
    }
    say(mem, "Yes", conversation="c")
    nuts, *_ = said = [say(mem, text, conversation=text)[0] for text in ("No nuts", "Nor fish", "I row")]
    for name in ("c", "No nuts", "Nor fish", "I row"):
        mem.extract(name)
    assert known(mem) == ["Takes insulin", "Avoids nuts and fish", "Rows"]
    mem.forget(seq=offer), mem.forget(seq=nuts)
    assert [(fact.text, fact.sources) for fact in mem.facts(user="u", history=True)] == [("Rows", said[2:])]


def test_a_late_answer_does_not_overrule_what_was_learnt_meanwhile(mem, chat):
    mem.remember("Lives in Paris", user="u", topic="home")
    say(mem, "I moved to Berlin", conversation="c")
    chat.replies = {
        "I moved to Berlin": lambda _: (
            mem.remember("Lives in Rome", user="u", topic="home") and [replace(1, "Lives in Berlin"), retract(1)]
        )
    }
    assert mem.extract("c") == [] and known(mem) == ["Lives in Rome"]
    assert [(fact["text"], fact["later"]) for fact in chat.prompts[1]["facts"]] == [("Lives in Rome", True)]


def test_an_old_message_does_not_bring_back_a_retracted_fact(quick, chat, clock):
    fact = quick.remember("Smokes", user="u")
    chat.replies = {"I smoke": [add("Smokes")]}
    say(quick, "I smoke", conversation="c")
    clock.advance(days=1)
    quick.retract(fact.seq, user="u")
    assert quick.extract("c") == [] and known(quick) == []


@pytest.mark.parametrize("status", [200, 429])
def test_an_erasure_beats_an_answer_in_flight(mem, chat, status):
    say(mem, "I live in Paris", conversation="c")
    heads = []

    def reply(_):
        mem.forget(user="u")
        heads.append(mem.head)
        return [add("Lives in Paris")] if status == 200 else (429, {})

    chat.replies = {"I live in Paris": reply}
    assert mem.extract("c") == [] and heads == [mem.head] and mem.doctor().ok


def test_an_answer_that_comes_too_late_is_asked_for_again(chat):
    late = threading.Event()
    chat.replies = {"hello": lambda _: [add("Late")] if len(chat.read) == 1 and late.wait(60) else [add("Prompt")]}
    with deedlog.open(":memory:", recall=chat.settings(timeout=timedelta(seconds=1))) as mem:
        say(mem, "hello", conversation="c")
        mem.extract("c")
        late.set()
        assert known(mem) == ["Prompt"]


def test_retry_after_is_honoured(quick, chat):
    say(quick, "one", "two", conversation="c")
    chat.down = (429, {}, {"Retry-After": 600})
    for _ in range(2):
        with pytest.raises(deedlog.ExtractorFailed, match="429"):
            quick.extract("c")
    assert not quick.doctor(probe=True).ok and len(chat.requests) == 1


def test_facts_appear_by_themselves_and_several_processes_ask_once(store, chat):
    chat.replies = {f"I own boat {n}": [add(f"Owns boat {n}")] for n in range(6)}
    with deedlog.open(store) as plain:
        say(plain, *list(chat.replies)[:3])
        with deedlog.open(store, recall=chat.settings(True)), deedlog.open(store, recall=chat.settings(True)):
            eventually(lambda: len(known(plain)) == 3)
            say(plain, "I own boat 3")
            eventually(lambda: len(known(plain)) == 4)
        assert "deedlog-extract" not in [thread.name for thread in threading.enumerate()]
        say(plain, *list(chat.replies)[4:])
        with deedlog.open(store, recall=chat.settings(True)):
            eventually(lambda: len(known(plain)) == 6)
        head = plain.head
        with deedlog.open(store, recall=chat.settings(True)) as idle:
            assert idle.doctor().ok
        assert plain.head == head and plain.verify().ok
    assert chat.read == list(chat.replies)


def test_an_outage_is_told_to_every_process_and_loses_nothing(store, chat):
    chat.replies = {"I live in Paris": [add("Lives in Paris")], "I moved": [replace(1, "Lives in Berlin")]}
    chat.down = (401, {"error": {"message": f"{KEY} has expired"}})
    with deedlog.open(store, recall=chat.settings(True)) as mem:
        say(mem, *chat.replies, conversation="c")
        with deedlog.open(store, read_only=True, recall=chat.settings()) as other:
            eventually(lambda: not other.doctor().ok)
            assert "401 (*** has expired)" in other.doctor().warnings[0] and "I moved" not in chat.read
            chat.down = None
            eventually(lambda: known(other) == ["Lives in Berlin"] and other.doctor().ok and mem.doctor().ok)


def test_a_process_that_asks_nothing_does_not_end_an_outage(tmp_path, chat, monkeypatch):
    chat.down = (500, {})
    with deedlog.open(tmp_path, recall=chat.settings(True)) as mem:
        say(mem, "hello")
        eventually(lambda: not mem.doctor().ok)
    monkeypatch.setattr("deedlog.recall.extraction_backlog._LOOK_EVERY_S", 60)
    deedlog.open(tmp_path, recall=chat.settings(True)).close()
    with deedlog.open(tmp_path, recall=chat.settings()) as mem:
        assert "500" in mem.doctor().warnings[0]


def test_a_conversation_goes_on_without_its_archive(tmp_path, chat, clock):
    chat.replies = {"I have a cat": [add("Has a cat")]}
    with deedlog.open(tmp_path / "store", clock=clock, recall=chat.settings()) as mem:
        say(mem, "hello", "old", conversation="c")
        mem.extract("c")
        clock.advance(days=100)
        mem.archive(tmp_path / "archive", older_than=timedelta(days=1), purge=True)
        say(mem, "I have a cat", conversation="c")
    (tmp_path / "archive").rename(tmp_path / "gone")
    with deedlog.open(tmp_path / "store", clock=clock, recall=chat.settings()) as mem:
        assert [each.fact.text for each in mem.extract("c")] == ["Has a cat"] and chat.prompts[-1]["context"] == []


def test_the_background_goes_past_a_message_that_fails_and_comes_back_to_it(chat):
    chat.replies = {"hard": "no JSON", "I have a cat": [add("Has a cat")]}
    with deedlog.open(":memory:", recall=chat.settings(True)) as mem:
        say(mem, *chat.replies, conversation="c")
        eventually(lambda: known(mem) == ["Has a cat"])
        assert not mem.doctor().ok
        chat.replies["hard"] = [add("Works hard")]
        eventually(lambda: len(known(mem)) == 2 and mem.doctor().ok)


@pytest.mark.slow
def test_a_process_that_is_killed_while_the_model_answers_is_taken_over(store, chat, tmp_path):
    def reply(_):
        if len(chat.read) == 1:
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        return [add("Lives in Paris")]

    def work():
        (tmp_path / "pid").write_text(str(os.getpid()))
        say(deedlog.open(store, recall=chat.settings(True)), "I live in Paris")
        time.sleep(60)

    chat.replies = {"I live in Paris": reply}
    until_killed(work)
    with deedlog.open(store, recall=chat.settings(True)) as mem:
        eventually(lambda: known(mem) == ["Lives in Paris"])
    assert len(chat.read) == 2


def test_since_leaves_history_out_and_options_reach_the_model(store, chat, clock):
    with deedlog.open(store, clock=clock) as mem:
        say(mem, "old", conversation="c")
        clock.advance(days=1)
        say(mem, "new", conversation="c")
    settings = chat.settings(True, since=clock.now, instructions="Only diets.", options={"temperature": 0})
    with deedlog.open(store, clock=clock, recall=settings):
        eventually(lambda: chat.read)
    sent = json.loads(chat.requests[0].body)
    assert (chat.read, chat.prompts[0]["context"], sent["temperature"], sent["model"]) == (["new"], [], 0, "small")
    assert sent["messages"][0]["content"].endswith("Only diets.")


@pytest.mark.parametrize("options", [{"options": {"stream": True}}, {"options": 3}, {"since": "2026"}, {"timeout": 5}])
def test_unusable_settings_are_refused(options):
    with pytest.raises(deedlog.InvalidInput):
        deedlog.OpenAIExtractor("http://127.0.0.1:1/v1", "small", **options)


def test_async(chat):
    chat.replies = {"I have a cat": [add("Has a cat")]}

    async def main():
        async with deedlog.aio.open(":memory:", recall=chat.settings()) as mem:
            await mem.conversation("c", user="u").append({"role": "user", "content": "I have a cat"})
            return await mem.extract("c")

    assert [each.fact.text for each in asyncio.run(main())] == ["Has a cat"]


def test_the_service_extracts_in_the_background(serve, tmp_path, chat):  # noqa: F811
    chat.replies = {"I have a cat": [add("Has a cat")]}
    served = serve(tmp_path / "store", recall=chat.settings(True))
    client = served.client(served.token("agent"))
    say(client, "I have a cat", conversation="c")
    eventually(lambda: known(client) == ["Has a cat"])
    assert client.extract("c") == []


@pytest.mark.slow
def test_the_command(tmp_path, chat):
    chat.replies = {"I have a cat": [add("Has a cat")], "I row": [add("Rows")]}
    (tmp_path / "myapp.py").write_text(
        f"import deedlog\napp = deedlog.Recall(extractor=deedlog.OpenAIExtractor({chat.url!r}, 'small'))"
    )
    with deedlog.open(tmp_path / "store") as mem:
        say(mem, "I have a cat", conversation="c"), say(mem, "I row")
    assert "--app" in command("extract", "--store", "store", status=2, cwd=tmp_path).stderr
    for named, texts in ((["c"], ["Has a cat"]), ([], ["Rows"]), ([], [])):
        done = command_json("extract", *named, "--store", "store", "--app", "myapp:app", cwd=tmp_path)
        assert [each["fact"]["text"] for each in done] == texts
