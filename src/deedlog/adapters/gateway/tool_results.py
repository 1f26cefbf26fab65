"""The results that the gateway gives a host: what the model is told, and a status in `_meta` for the host's own code.

A host cannot be made to wait, so the model also hears of calls that wait. They are marked as errors, since only those
need not fit a tool's output schema, and their words say that they are no failures.
"""

import json

from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.adapters.schema_check import SchemaCheck
from deedlog.adapters.tool_caller import ToolAnswer
from deedlog.projections.effect_state import Approval

_NO_OTHER_WAY = "Do not change the arguments, or try another tool."


def text_of(body: Json | None) -> str:
    """The words of a response. Images, sound and binary files are only named."""
    if error := at(body, "error"):
        return str(error.get("message"))
    result = at(body, "result")
    if result.get("resultType") == "input_required":
        asked = (
            at(each, "params").get("message") or at(each).get("method") for each in at(result, "inputRequests").values()
        )
        return "\n".join(["The host was asked for input.", *map(str, asked)])
    blocks = [at(each) for each in content] if isinstance(content := result.get("content"), list) else []
    said = [_text_of_block(block) for block in blocks]
    if not any(block.get("type") == "text" for block in blocks) and (
        data := result.get("structuredContent", result.get("task"))
    ):
        said.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(said)


def _text_of_block(block: Json) -> str:
    inner = at(block, "resource") or block
    if isinstance(text := inner.get("text"), str):
        return text
    return f"[{' '.join(str(each) for each in (block.get('type'), inner.get('mimeType'), inner.get('uri')) if each)}]"


def performed(answer: ToolAnswer, fresh: Json, output_schema: Json | None, repeat_note: str | None) -> Json:
    """The tool's result, with any note. `fresh` is the server's, if this call has just got it."""
    result = fresh or _as_result(answer.result, output_schema)
    if note := " ".join(filter(None, (answer.note, repeat_note))):
        content = result.get("content")
        result = result | {"content": [*(content if isinstance(content, list) else ()), _text(note)]}
    status = "replayed" if answer.outcome.is_replayed else "performed"
    return result | {"_meta": at(result, "_meta") | {"deedlog/status": status, "deedlog/key": answer.outcome.key}}


def _as_result(recorded: object, output_schema: Json | None) -> Json:
    """A result that a person or a provider has recorded can be any value, or none."""
    if isinstance(recorded, dict) and isinstance(recorded.get("content"), list):
        result = recorded
        candidates = [result["structuredContent"]] if "structuredContent" in result else []
    else:
        words = recorded if isinstance(recorded, str) else json.dumps(recorded, ensure_ascii=False)
        result = {"content": [_text("It was performed." if recorded is None else words)]}
        candidates = [each for each in (recorded, {"result": recorded}) if isinstance(each, dict)]
    if output_schema is None:
        return result
    check = SchemaCheck(output_schema)
    for candidate in candidates:
        if check.problem_with(candidate) is None:
            return result | {"structuredContent": candidate}
    # A host would throw away a success that does not fit the schema, and show the model an error of its own.
    success = "This call succeeded. It is marked as an error only because its recorded result is in another form."
    return {"content": [_text(success), *result["content"]], "isError": True}


def refused(words: str) -> Json:
    return _stopped("refused", words)


def awaiting_approval(approval: Approval, problem: str | None) -> Json:
    words = (
        f"Not performed yet: it waits for a person's approval in the deedlog console, as {approval.id}. This is no "
        "failure. Tell the user. Once it has been approved, make exactly the same call again, and it will be performed "
        f"once. {_NO_OTHER_WAY}"
    )
    why = f" The answer that was given here was not taken: {problem}" if problem else ""
    return _stopped("awaiting_approval", words + why, key=approval.key, approval=approval.id)


def in_progress(key: str) -> Json:
    words = (
        "This same call was made earlier and is still running, so it was not started again. This is no failure. "
        f"Make exactly the same call again in a while, to get its result. {_NO_OTHER_WAY}"
    )
    return _stopped("in_progress", words, key=key)


def unknown(key: str | None, cause: str | None) -> Json:
    words = (
        "The outcome is unknown: this may or may not have been performed. Do not retry it, with these or other "
        "arguments or through another tool, and do not say that it failed or succeeded. Tell the user that a person "
        f"has to check, and to settle {key or 'it'} in the deedlog console."
    )
    return _stopped("unknown", f"{words}\nThe cause: {cause}" if cause else words, key=key)


def behind_unknown(key: str) -> Json:
    words = (
        "Not performed: the outcome of an earlier call of this tool is unknown, so no other is made. Do not retry it, "
        f"or try another tool. Tell the user that a person has to check, and to settle {key} in the deedlog console."
    )
    return _stopped("blocked", words, key=key)


def unavailable(cause: str) -> Json:
    words = f"This call did nothing, and has to wait: {cause}\nTell the user. The same call is safe to make later."
    return _stopped("unavailable", f"{words} {_NO_OTHER_WAY}")


def _stopped(status: str, words: str, **names: str | None) -> Json:
    meta = {f"deedlog/{name}": value for name, value in ({"status": status} | names).items() if value}
    return {"content": [_text(words)], "isError": True, "_meta": meta}


def _text(words: str) -> Json:
    return {"type": "text", "text": words}
