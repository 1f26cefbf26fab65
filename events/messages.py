"""The one place that reads role, text and tool calls out of a message, whatever its shape.

It knows OpenAI's chat messages and Responses items, and the messages of Anthropic, Gemini, Bedrock's Converse, pi,
Pydantic AI and LangChain. It never raises: a shape that it does not know has no text and no calls.
"""

import json
from typing import Any

from msgspec import Struct

from deedlog.events.message_types import CALLS, FIELDS, RESULTS, Kind, block_kind, item_kind

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "toolResult": "tool", "function": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat")
# The parts of a Pydantic AI request that are the user's or a tool's. The framework and the program write the others.
_SAID_PARTS = ("user-prompt", "speech", "tool-return")
_RESULT_IDS = ("tool_use_id", "tool_call_id", "toolCallId", "toolUseId")


class Part(Struct, frozen=True, gc=False):
    """One piece of a message: some text, some thinking, a call or a result."""

    kind: Kind
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    # Shared by a call and its result. It is the id, but for Gemini the name, since either side may lack the id.
    key: str = ""
    # The key of the call that this came from: the program that made it, or the request that approved it.
    parent: str = ""
    # The conversation may go on before this call has its result.
    is_async: bool = False


def fields(message: Message) -> Message:
    """The message's own fields. A LangChain message is taken out of its wrapping, and given a role."""
    if "role" in message:
        return message
    name, inner = message.get("type"), message.get("data", message)
    if name == "constructor" and isinstance(path := message.get("id"), list) and path:
        name, inner = path[-1], message.get("kwargs")
    name = _string(name).removesuffix("Chunk").removesuffix("Message").lower()
    if name in _LANGCHAIN_TYPES and isinstance(inner, dict) and ("content" in inner or "tool_calls" in inner):
        return {"role": name} | inner
    return message


def with_fields(message: Message, changed: Message) -> Message:
    """A copy with some of its own fields replaced, in the wrapping that it has."""
    if fields(message) is not message:
        for wrapping in ("kwargs", "data"):
            if isinstance(message.get(wrapping), dict):
                return message | {wrapping: message[wrapping] | changed}
    return message | changed


def role(message: Message) -> str:
    """The message's role. One that only carries results is "tool", even if Anthropic or Gemini says "user"."""
    own = fields(message)
    if isinstance(stated := own.get("role"), str):
        stated = _ROLES.get(stated, stated)
        if stated != "user" or isinstance(own.get("content"), str):
            return stated
    elif own.get("kind") == "response" and blocks(own):
        return "assistant"
    elif isinstance(own.get("parts"), list):
        is_system = blocks(own) and all(block.get("part_kind") == "system-prompt" for block in blocks(own))
        stated = "system" if is_system else "user"
    elif (kind := _item_kind(own)) in RESULTS or _string(own.get("type")).endswith("_output"):
        return "tool"
    else:
        return "assistant" if kind in (*CALLS, "output", "reasoning") else "unknown"
    found = parts(message)
    return "tool" if found and all(part.kind == "result" for part in found) else stated


def has_instructions(message: Message) -> bool:
    """Whether it is a system message, or has one in it, as Pydantic AI's first request does."""
    own = fields(message)
    if "role" in own:
        return own["role"] in SYSTEM_ROLES
    return any(block.get("part_kind") == "system-prompt" for block in blocks(own))


def instruction(words: str, like: Message) -> Message:
    """A system message in the shape of `like`. Gemini and Converse take none among the turns, so the user says it."""
    own = fields(like)
    if own.get("kind") in ("request", "response") and "parts" in own:
        return {"kind": "request", "parts": [{"part_kind": "system-prompt", "content": words}]}
    if content_field(own) == "parts" and not any("type" in block for block in blocks(own)):
        return {"role": "user", "parts": [{"text": words}]}
    if own is like and blocks(own) and not any("type" in block for block in blocks(own)):
        return {"role": "user", "content": [{"text": words}]}
    if "role" not in like and own is not like:
        wrapped = "data" in like
        return {"type": "system"} | ({"data": {"content": words}} if wrapped else {"content": words})
    return {"role": "system", "content": words}


def is_empty(message: Message) -> bool:
    """Whether it has a place for content and nothing in it, as a reply that was stopped before its first word."""
    own = fields(message)
    said = (own.get(content_field(own), True), own.get("audio"), own.get("images"), own.get("refusal"))
    return ("role" in own or "parts" in own) and not any(said) and not uses_tools(message)


def speaker(message: Message) -> str:
    """The name that the message gives to whoever said it, or ""."""
    own = fields(message)
    return name if isinstance(name := own.get("name"), str) else ""


def content_field(own: Message) -> str:
    return "parts" if "parts" in own and not own.get("content") else "content"


def blocks(message: Message) -> list[Message]:
    own = fields(message)
    return _objects(own.get(content_field(own)))


def parts(message: Message) -> list[Part]:
    """The text, thinking, calls and results in a message, in order."""
    if is_bare_text(message):
        return [Part("plain", message["content"])]
    own = fields(message)
    if "role" not in own and (kind := _item_kind(own)) != "plain":
        return [_item(own, kind)]
    content = own.get(content_field(own), own.get("output"))
    if own.get("kind") == "request" and isinstance(content, list):
        content = _said_in_request(content)
    found = [_block(each) for each in content] if isinstance(content, list) else [Part("plain", _text_of(content))]
    if (answered := _answered(own)) is not None and not any(part.kind == "result" for part in found):
        return [Part("result", _joined(found), answered, key=answered)]
    if refusal := _string(own.get("refusal")):
        found.append(Part("plain", refusal))
    # LangChain lists a call again that is among the blocks.
    known = {part.id for part in found if part.kind in CALLS}
    return found + [call for call in _listed_calls(own) if call.id not in known]


def text(message: Message) -> str:
    """What was said, with the text of any results. Thinking is not part of it."""
    return message["content"] if is_bare_text(message) else _joined(parts(message))


def calls(message: Message) -> list[Part]:
    return [part for part in parts(message) if part.kind in CALLS]


def answered_ids(message: Message) -> list[str]:
    """The ids of the calls that this message holds results for. A result that names no call gives ""."""
    return [part.id for part in parts(message) if part.kind in RESULTS]


def uses_tools(message: Message) -> bool:
    return not is_bare_text(message) and any(part.kind in CALLS or part.kind in RESULTS for part in parts(message))


def parsed(arguments: Any) -> Any:
    """A call's arguments as a value. Some APIs give them as JSON in a string, which is kept as it is if broken."""
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def arguments_of(call: Part) -> Any:
    return parsed(call.arguments)


def all_words(message: Message) -> str:
    """Everything in it that a model can read: text, thinking and the arguments of calls."""
    found = (_as_json(arguments_of(part)) if part.kind in CALLS else part.text for part in parts(message))
    summary = message.get("summary")  # Of pi's compactions and branches.
    return "\n".join(filter(None, (*found, _string(summary))))


def kind(message: Message) -> str:
    """The kind that pages filter by: "tool_call", "tool_result" or "text"."""
    return "tool_call" if calls(message) else "tool_result" if answered_ids(message) else "text"


def well_formed(value: Any) -> Any:
    """Joins the halves of a surrogate pair, and replaces a lone one, which no model's API accepts."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list) else value


def is_bare_text(message: Message) -> bool:
    """Whether a message is only a role and a string. That is by far the commonest shape, so it has a fast path."""
    is_said = message.get("role") in ("user", "assistant", "system")
    return len(message) == 2 and is_said and isinstance(message.get("content"), str)


def _said_in_request(request: list[Any]) -> list[Any]:
    """A Pydantic AI request's parts, without the instructions and feedback that would be taken for the user's words."""
    blocks = _objects(request)
    if all(block.get("part_kind") == "system-prompt" for block in blocks):
        return request
    return [block for block in blocks if block.get("part_kind") in _SAID_PARTS or block.get("tool_name")]


def _item_kind(item: Message) -> Kind:
    return item_kind(_string(item.get("type")), "call_id" in item)


def _item(item: Message, kind: Kind) -> Part:
    shape, parent = item["type"], _caller(item)
    if kind in CALLS:
        id = _string(item.get("id" if shape == "mcp_approval_request" else "call_id"))
        arguments = _first(item, "arguments", "input", "code", "action", "operation")
        name = _string(item.get("name")) or shape
        return Part(kind, "", id, name, arguments, id, parent, item.get("async") is True)
    if kind == "reasoning":
        return Part(kind, _text_of([item.get("summary"), item.get("content")]))
    said = _text_of(item.get("result") if shape == "program_output" else _first(item, "content", "output"))
    if kind not in RESULTS:
        return Part(kind, said, parent=parent or _string(item.get("approval_request_id")))
    names = ("call_id", "id") if shape == "local_shell_call_output" else ("call_id", "approval_request_id")
    id = _string(_first(item, *names))
    if shape == "function_call_output" and not id:
        return Part("plain", said)  # Its call id is optional, and without one it stands alone.
    return Part(kind, said, id, key=id)


def _block(block: object) -> Part:
    if not isinstance(block, dict):
        return Part("plain", _text_of(block))
    shape = _string(block.get("part_kind") or block.get("type"))
    if not shape:
        return _untyped_block(block)
    # Pydantic AI asks for a call again, or for a whole answer again, with one kind of part.
    kind = "result" if shape == "retry-prompt" and block.get("tool_name") else block_kind(shape)
    if kind in CALLS:
        id = _string(_first(block, "tool_call_id", "toolCallId", "id"))
        name = _string(_first(block, "name", "tool_name", "toolName")) or shape
        return Part(kind, "", id, name, _first(block, "arguments", "input", "args"), id, _caller(block))
    if kind in RESULTS:
        id, value = _string(_first(block, *_RESULT_IDS)), _first(block, "content", "output")
        return Part(kind, _as_text(_without_files(value)) if "part_kind" in block else _text_of(value), id, key=id)
    if kind == "reasoning":
        return Part(kind, _text_of(_first(block, "thinking", "reasoning", "reasoning_content", "summary") or block))
    return Part(kind, _text_of(block))


def _untyped_block(block: Message) -> Part:
    field = next((name for name in block if name in FIELDS and isinstance(block[name], dict)), None)
    if field is None:
        return Part("reasoning" if block.get("thought") is True else "plain", _text_of(block))
    kind, inner = FIELDS[field], block[field]
    if kind == "reasoning":
        return Part(kind, _text_of(inner.get("reasoningText")))
    name = _string(inner.get("name"))
    key = _string(inner.get("toolUseId")) or name or _string(inner.get("id"))
    id = _string(inner.get("id")) or key
    if kind in CALLS:
        return Part(kind, "", id, name or field, _first(inner, "args", "input", "code"), key)
    said = _text_of(inner) if "content" in inner else _as_text(_first(inner, "response", "output"))
    return Part(kind, said, id, key=key)


def _answered(own: Message) -> str | None:
    """The id of the call that the whole message answers, if it is a result."""
    if (id := _first(own, "tool_call_id", "toolCallId")) is not None:
        return _string(id)
    if own.get("role") == "function":
        return _string(own.get("name"))
    return "" if own.get("role") in ("tool", "toolResult") else None


def _listed_calls(own: Message) -> list[Part]:
    """The calls that stand beside the content. Older LangChain messages keep them in `additional_kwargs`."""
    found = []
    for item in (*_objects(own.get("tool_calls")), *_objects(own.get("invalid_tool_calls"))):
        inner = item.get("function", item.get("custom"))
        found.append(_listed_call(item.get("id"), inner if isinstance(inner, dict) else item))
    if isinstance(legacy := own.get("function_call"), dict):
        found.append(_listed_call(legacy.get("name"), legacy))
    return _listed_calls(extra) if not found and isinstance(extra := own.get("additional_kwargs"), dict) else found


def _listed_call(call_id: object, call: Message) -> Part:
    id, name = _string(call_id), _string(call.get("name")) or _string(call.get("type"))
    return Part("call", "", id, name, _first(call, "arguments", "input", "args"), id)


def _caller(call: Message) -> str:
    caller = call.get("caller")
    return _string(_first(caller, "caller_id", "tool_id")) if isinstance(caller, dict) else ""


def _joined(found: list[Part]) -> str:
    return "\n".join(part.text for part in found if part.text and part.kind != "reasoning")


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        return _text_of(_first(content, "text", "content", "refusal", "transcript", "stdout"))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    return ""


def _without_files(result: object) -> object:
    """What a Pydantic AI tool has returned, without the files in it. Their bytes are no text."""
    items = result if isinstance(result, list) else [result]
    kept = [each for each in items if not (isinstance(each, dict) and each.get("kind") == "binary" and "data" in each)]
    return result if len(kept) == len(items) else kept[0] if len(kept) == 1 else kept or None


def _as_text(result: object) -> str:
    """For APIs whose results are any JSON value."""
    return result if isinstance(result, str) else _as_json(result)


def _as_json(value: object) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _first(holder: Message, *names: str) -> Any:
    for name in names:
        if (value := holder.get(name)) is not None:
            return value
    return None


def _objects(items: object) -> list[Message]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _string(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""
