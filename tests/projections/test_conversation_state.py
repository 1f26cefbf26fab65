import deedlog


def calls(*pairs):
    return {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name}} for id, name in pairs]}


def result(id):
    return {"role": "tool", "tool_call_id": id}


def test_a_result_answers_the_nearest_open_call_and_nothing_is_left_to_perform():
    with deedlog.open(":memory:") as mem:
        chat = mem.conversation("c")
        chat.extend([calls(("1", "lost")), calls(("1", "a"), ("1", "b")), result("1"), result("1"), result("orphan")])
        assert [(each.tool, each.result_seq) for each in chat.tool_calls()] == [("lost", None), ("a", 3), ("b", 4)]
        assert [(each.calls, each.results) for each in mem.observed()] == [(3, 3)]
        assert mem.effects() == mem.approvals() == mem.reconcile().findings == []
