import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict

from deedlog.events import messages
from tests.importers.samples import chat, lines, response_item, said, texts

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
def test_every_layout_gives_the_same_messages(bring, mem, shape):
    for name, layout in LAYOUTS.items():
        report = bring(layout(SHAPES[shape]))
        assert (report.conversations, report.problems) == (1, []), name
    assert [mem.conversation(each.id).messages() for each in mem.conversations()] == [SHAPES[shape]]


def test_each_list_on_a_line_is_a_conversation(bring, mem):
    bring(lines([said("a"), said("b")], [said("c")]))
    assert list(texts(mem).values()) == [["a", "b"], ["c"]]


def test_other_fields_are_kept(bring, mem):
    bring(lines(chat("hi", id=7, user="u", system="Be brief")))
    stored = mem.conversation("7")
    assert (stored.state().user, stored.metadata()) == ("u", {"user": "u", "system": "Be brief"})


@pytest.mark.parametrize(
    "content",
    [json.dumps([said("a"), 5]), json.dumps([5, said("a")]), json.dumps([said("a"), said("b")])[:-5]],
)
def test_a_list_with_a_broken_message_does_not_arrive_in_part(bring, mem, content):
    assert (bring(content).problem_count, mem.head) == (1, 0)


def test_a_broken_line_before_the_first_good_one_is_named(bring):
    report = bring(lines("{oops", {"title": "x"}, chat("a"), chat("b", id="x" * 2000)))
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
def test_other_shapes_can_be_read_and_found(bring, mem, content):
    report = bring(json.dumps(content))
    (only,) = mem.conversations()
    found = [(messages.role(each), messages.text(each)) for each in mem.conversation(only.id).messages()]
    assert (found, report.problems, report.warnings) == ([("user", "walrus"), ("assistant", "pier")], [], [])
    assert mem.recall("walrus").hits[0].text == "walrus"
