"""Summing the tokens that models have used, from what frameworks and APIs leave in and beside their messages."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded, NoteAdded
from deedlog.events.framework_events import OF_GRAPH

Grouping = Literal["model", "run", "conversation", "user"]
TYPES = (MessageAdded.TYPE, NoteAdded.TYPE)
GRAPH_RUN = "deedlog_run"  # Where the middleware names the run, in the `response_metadata` of a LangChain message.

# Each API's name for a count, with the fields that it leaves out of that count. LiteLLM passes on Anthropic's fields
# for the cache, and includes them in `prompt_tokens`.
_INPUT = {
    "prompt_tokens": (),
    "input_tokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "promptTokenCount": ("toolUsePromptTokenCount",),
    "prompt_token_count": ("tool_use_prompt_token_count",),
    "inputTokens": ("cacheReadInputTokens", "cacheWriteInputTokens"),
    "input": ("cacheRead", "cacheWrite"),
}
_OUTPUT = {
    "completion_tokens": (),
    "output_tokens": (),
    "candidatesTokenCount": ("thoughtsTokenCount",),
    "candidates_token_count": ("thoughts_token_count",),
    "outputTokens": (),
    "output": (),
}


class Usage(Struct, frozen=True):
    """The model calls and tokens of one model, run, conversation or user. `name` is None where that is not known."""

    name: str | None
    calls: int
    input_tokens: int
    output_tokens: int


def sum_usage(events: Iterable[Event], per: Grouping, run: str | None) -> list[Usage]:
    """Most tokens first. With `run`, only that run's calls count."""
    calls, inputs, outputs = Counter[str | None](), Counter[str | None](), Counter[str | None]()
    counted: dict[tuple[str, str], tuple[str | None, int, int]] = {}
    for event in events:
        if not isinstance(body := event.body, MessageAdded | NoteAdded) or (about := _about(body)) is None:
            continue
        names = {
            "model": _text(about, "model", "model_name")
            or _text(about.get("response_metadata"), "model_name", "model"),
            "run": _text(about, "run", "run_id"),
            "conversation": body.conversation,
            "user": body.user,
        }
        if run in (None, names["run"]):
            # Some transcripts store one reply as several messages, each with the usage of the whole so far.
            reply = (body.conversation, _text(about, "id") or "")
            name, had_input, had_output = counted.get(reply, (names[per], 0, 0))
            input, output = (
                max(_total(about["usage"], _INPUT), had_input),
                max(_total(about["usage"], _OUTPUT), had_output),
            )
            calls[name] += reply not in counted
            inputs[name] += input - had_input
            outputs[name] += output - had_output
            if reply[1]:
                counted[reply] = name, input, output
    found = (Usage(name, count, inputs[name], outputs[name]) for name, count in calls.items())
    return sorted(found, key=lambda each: -each.input_tokens - each.output_tokens)


def _about(body: MessageAdded | NoteAdded) -> dict[str, Any] | None:
    """A message's own fields with its metadata over them, or a note's, if they hold a usage."""
    if isinstance(body, MessageAdded):
        # A message that was stored again after a rewind has not been paid for again.
        about = {} if body.repeats is not None else messages.fields(body.message) | _metadata(body)
    else:
        about = body.data if isinstance(body.data, dict) else {}
    usage = about.get("usage") or about.get("usage_metadata") or about.get("usageMetadata")
    return about | {"usage": usage} if isinstance(usage, dict) else None


def _metadata(body: MessageAdded) -> dict[str, Any]:
    """A message's metadata. The LangGraph checkpointer keeps the fields of LangChain's message object there."""
    about = body.metadata or {}
    match about.get(OF_GRAPH):
        case {"object": [_, _, dict(own), *_]}:
            marked = _text(own.get("response_metadata"), GRAPH_RUN)
            return own | about | ({"run": marked} if marked else {})
    return about


def _text(holder: object, *names: str) -> str | None:
    found = (holder.get(name) for name in names) if isinstance(holder, dict) else ()
    return next((value for value in found if isinstance(value, str) and value), None)


def _total(usage: dict[str, Any], counts: Mapping[str, tuple[str, ...]]) -> int:
    given = {name: value for name, value in usage.items() if type(value) is int and value >= 0}
    totals = (sum(given.get(each, 0) for each in (name, *apart)) for name, apart in counts.items())
    return next(filter(None, totals), 0)
