import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict

from deedlog.events import messages
from tests.transcripts.samples import chat, lines, response_item, said, texts, turn

pytestmark = pytest.mark.any_store

CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{not json"}}
SHAPES = {
    "chat": [said("hi"), {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c1"}],
    "responses": [
        {"type": "never_seen_before", "id": "x"},
        {"type": "reasoning", "encrypted_content": "opaque"},
        {"type": "function_call", "call_id": "c1", "name": "refund"},
        {"type": "function_call_output", "call_id": "c1", "output": "done"},
    ],
    "anthropic": [
        said([{"type": "thinking", "signature": "s"}, {"type": "tool_use", "id": "c1", "input": {}}], "assistant"),
        said([{"type": "tool_result", "tool_use_id": "c1"}]),
    ],
}
LAYOUTS = {
    "a list": json.dumps,
    "a pretty list": lambda messages: json.dumps(messages, indent=1),
    "a list of lists": lambda messages: json.dumps([messages]),
    "one to a line": lambda messages: lines(*messages),
    "messages": lambda messages: lines({"messages": messages}),
    "traj": lambda messages: lines({"traj": messages}),
    "a request and its answer": lambda messages: lines({"input": messages[:1], "output": messages[1:]}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_layout_gives_the_same_messages(import_text, mem, shape):
    for name, layout in LAYOUTS.items():
        report = import_text(layout(SHAPES[shape]))
        assert (report.conversations, report.problems) == (1, []), name
    assert [mem.conversation(each.id).messages() for each in mem.conversations()] == [SHAPES[shape]]


def test_each_list_on_a_line_is_a_conversation(import_text, mem):
    import_text(lines([said("a"), said("b")], [said("c")]))
    assert list(texts(mem).values()) == [["a", "b"], ["c"]]


def test_other_fields_are_kept(import_text, mem):
    import_text(lines(chat("hi", id=7, user="u", system="Be brief")))
    stored = mem.conversation("7")
    assert (stored.state().user, stored.metadata()) == ("u", {"user": "u", "system": "Be brief"})


@pytest.mark.parametrize(
    "content",
    [json.dumps([said("a"), 5]), json.dumps([5, said("a")]), json.dumps([said("a"), said("b")])[:-5]],
)
def test_a_list_with_a_broken_message_does_not_arrive_in_part(import_text, mem, content):
    assert (import_text(content).problem_count, mem.head) == (1, 0)


def test_a_broken_line_before_the_first_good_one_is_named(import_text):
    report = import_text(lines("{oops", {"title": "x"}, chat("a"), chat("b", id="x" * 2000)))
    assert ([each.line for each in report.problems], report.added) == ([1, 2, 4], 1)


def gemini(text, **role):
    return role | {"parts": [{"text": text}]}


def langchain(write):
    return write([HumanMessage("walrus"), AIMessage("pier")])


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "content",
    [
        [gemini("walrus", role="user"), gemini("pier", role="model")],
        {"contents": [gemini("walrus")], "candidates": [{"content": gemini("pier", role="model")}]},
        langchain(messages_to_dict),
        langchain(dumpd),
        {"messages": langchain(lambda found: [each.model_dump() for each in found])},
        {"model": "m", "input": "walrus", "output": [response_item("pier", "assistant")]},
    ],
)
def test_other_shapes_can_be_read_and_found(import_text, mem, content):
    report = import_text(json.dumps(content))
    (only,) = mem.conversations()
    found = [(messages.role(each), messages.text(each)) for each in mem.conversation(only.id).messages()]
    assert (found, report.problems, report.warnings) == ([("user", "walrus"), ("assistant", "pier")], [], [])
    assert mem.recall("walrus").hits[0].text == "walrus"


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("field", ["session_id", "conversationId", "thread_id", "chat_id", "metadata"])
def test_messages_that_name_their_conversations_are_kept_apart(import_text, mem, field, as_list):
    def of(id, text, **fields):
        return said(text) | {field: {"session_id": id} if field == "metadata" else id} | fields

    given = [said("first"), of(1, "a", user_id="ann"), of("two", "b", user_id="bob"), said("c"), of(1, "d")]
    for size in (3, 5, 5):
        report = import_text(lines(given[:size]) if as_list else lines(*given[:size]))
    assert texts(mem) == {"1": ["first", "a", "d"], "two": ["b", "c"]}
    assert [each.user for each in mem.conversations()] == ["ann", "bob"]
    assert (report.conversations, report.already_present, report.warnings) == (2, 5, [])


@pytest.mark.parametrize("users", [({}, {}), ({"user_id": "ann"}, {"user_id": "bob"})])
def test_another_file_whose_messages_name_the_same_id_is_neither_mixed_in_nor_lost(import_text, mem, users):
    import_text(lines(said("a") | {"session_id": 1} | users[0]))
    reports = [import_text(lines(said("b") | {"session_id": 1} | users[1])) for _ in range(2)]
    assert ([each.added for each in reports], list(texts(mem).values())) == ([1, 0], [["a"], ["b"]])
    assert "'1' is stored with other messages" in reports[0].warnings[0].problem


def test_messages_that_were_stored_without_their_id_are_not_stored_again(import_text, mem):
    message = said("a") | {"session_id": "s"}
    import_text(lines({"messages": [message]}))
    assert (import_text(lines(message)).added, len(texts(mem))) == (0, 1)


def test_messages_of_several_users_in_one_conversation_belong_to_none(import_text, mem):
    report = import_text(lines(said("a") | {"user_id": "ann"}, said("b") | {"user_id": "bob"}))
    assert [each.user for each in mem.conversations()] == [None]
    assert "messages of 2 users" in report.warnings[0].problem


@pytest.mark.parametrize("listed", [[], [said("hello", "assistant")]])
def test_a_request_that_was_saved_with_its_choices_has_its_answer_once(import_text, mem, listed):
    import_text(
        lines({"id": "r", "messages": [said("hi"), *listed], "choices": [{"message": said("hello", "assistant")}]})
    )
    assert texts(mem) == {"r": ["hi", "hello"]}


TURNS = [turn("system", "Be brief"), turn("human", "Hi"), turn("gpt", "Hello") | {"weight": 0}, turn("gpt", None)]


@pytest.mark.parametrize("content", [[{"id": "c", "conversations": TURNS}], {"items": TURNS}, TURNS])
def test_turns_become_chat_messages(import_text, mem, content):
    assert (import_text(json.dumps(content)).added, import_text(json.dumps(content)).added) == (4, 0)
    (only,) = mem.conversations()
    expected = [said("Be brief", "system"), said("Hi"), said("Hello", "assistant") | {"weight": 0}]
    assert mem.conversation(only.id).messages() == [*expected, said("", "assistant")]


def test_a_result_answers_the_call_before_it_or_is_no_result(import_text, mem):
    call = turn("function_call", '{"name": "find", "arguments": {"order": 7}}')
    import_text(json.dumps({"id": "c", "conversations": [call, turn("observation", "Sent"), turn("tool", "Late")]}))
    called, result, other = mem.conversation("c").messages()
    assert called["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"order": 7}'}
    assert result == said("Sent", "tool") | {"tool_call_id": called["tool_calls"][0]["id"]}
    assert other == said("Late") | {"name": "tool"}
