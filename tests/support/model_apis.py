"""Stand-ins for the model APIs, which check a request by the published rules. They use nothing of deedlog."""

import json
from hashlib import sha256


def check_chat(sent):
    waiting = []
    for message in sent:
        if message["role"] == "tool":
            assert message.get("tool_call_id") in waiting, "a result answers no call, or answers one twice"
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a call's results must follow it at once"
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
            assert waiting or message["content"] is not None
    assert not waiting


_OUTPUTS = {
    "function_call_output": ("function_call", "call_id"),
    "local_shell_call_output": ("local_shell_call", "id"),
    "program_output": ("program", "call_id"),
    "mcp_approval_response": ("mcp_approval_request", "approval_request_id"),
    "tool_search_output": ("tool_search_call", "call_id"),
}


def check_responses(sent, reasoning_of):
    """`reasoning_of` gives, for the id of each item that the model put out, that of the reasoning behind it."""
    waiting, seen, started = [], set(), set()
    for item, following in zip(sent, [*sent[1:], {}], strict=False):
        kind = item.get("type")
        if kind == "reasoning":
            assert following.get("type") == "reasoning" or reasoning_of.get(following.get("id")) == item["id"]
        elif kind in _OUTPUTS:
            call, field = _OUTPUTS[kind]
            assert (call, item[field]) in waiting, "an output without its call"
            waiting.remove((call, item[field]))
        elif kind in [call for call, _ in _OUTPUTS.values()]:
            waiting.append((kind, item["id" if kind == "mcp_approval_request" else "call_id"]))
        assert kind != "compaction_trigger" or not following
        assert item.get("role") != "user" or not waiting, "a call without its output"
        assert reasoning_of.get(item.get("id")) in (None, *seen), "an item without its reasoning"
        assert item.get("approval_request_id") in (None, *seen)
        if "caller" in item:
            assert ("program", item["caller"]["caller_id"]) in waiting, "a call from no running program"
            started.add(("program", item["caller"]["caller_id"]))
        seen.add(item.get("id"))
    assert set(waiting) <= started, "a call without its output"


def check_gemini(sent):
    def names(content, field):
        return sorted(part[field]["name"] for part in content["parts"] if field in part)

    contents = [each for each in sent if each["role"] != "system"]
    assert not contents or contents[0]["role"] == "user"
    nothing = {"parts": []}
    for content, following in zip([nothing, *contents], [*contents, nothing], strict=True):
        assert names(content, "functionCall") == names(following, "functionResponse")
    assert all(content["parts"] for content in contents)


class Claude:
    """Signs each thinking block with its prefix and the block before it, and checks both when it comes back."""

    def __init__(self):
        self._signed = {}

    def think(self, sent, text="Let me think."):
        self.check(sent)
        signature = f"signed-{len(self._signed)}"
        earlier = [block["signature"] for _, block in self._blocks(sent) if block["type"] == "thinking"]
        self._signed[signature] = (self._prefix(sent, self._blocks(sent)), earlier[-1:])
        return {"type": "thinking", "thinking": text, "signature": signature}

    def check(self, sent):
        blocks, earlier, waiting, on_server = self._blocks(sent), [], [], []
        assert all(message["content"] for message in sent), "an empty message"
        for index, (role, block) in enumerate(blocks):
            kind, (next_role, _) = block["type"], (*blocks[index + 1 :], (None, None))[0]
            if kind == "thinking":
                prefix, before = self._signed[block["signature"]]
                assert prefix == self._prefix(sent, blocks[:index]), "bound to a different conversation"
                assert earlier in ([], before), "the block that preceded this one is missing"
                assert next_role == "assistant", "a turn cannot end in thinking"
                earlier = [block["signature"]]
            elif kind in ("tool_use", "server_tool_use"):
                (waiting if kind == "tool_use" else on_server).append(block["id"])
            elif kind.endswith("tool_result"):
                calls = waiting if kind == "tool_result" else on_server
                assert block["tool_use_id"] in calls, "a result without its call"
                calls.remove(block["tool_use_id"])
            elif role == "user":
                assert not waiting and not on_server, "a call without its result"
            assert not (waiting and role == "user" and next_role != "user"), "a call without its result"
        assert not waiting

    def _blocks(self, sent):
        return [
            (message["role"], block)
            for message in sent
            if message["role"] != "system"
            for block in (
                [{"type": "text", "text": message["content"]}]
                if isinstance(message["content"], str)
                else message["content"]
            )
        ]

    def _prefix(self, sent, blocks):
        system = [message["content"] for message in sent if message["role"] == "system"]
        said = [each for each in blocks if each[1]["type"] != "thinking"]
        return sha256(json.dumps([system, said], sort_keys=True).encode()).hexdigest()
