"""Summing the tokens that models have used, from what frameworks and APIs leave in and beside their messages."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded, NoteAdded
from deedlog.events.framework_events import OF_GRAPH

Grouping = Literal["model", "run", "conversation", "user"]
TYPES = (MessageAdded.TYPE, NoteAdded.TYPE)
GRAPH_RUN = "deedlog_run"  # Where the middleware names the run, in the `response_metadata` of a LangChain message.

# Anthropic and pi count the tokens of a cached prompt apart from the other input. The others include them.
_INPUT = ("input_tokens", "prompt_tokens", "promptTokenCount", "inputTokens", "input")
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens", "cacheRead", "cacheWrite")
_OUTPUT = ("output_tokens", "completion_tokens", "candidatesTokenCount", "outputTokens", "output")


class Usage(Struct, frozen=True):
    """The model calls and tokens of one model, run, conversation or user. `name` is None where that is not known."""

    name: str | None
    calls: int
    input_tokens: int
    output_tokens: int


def sum_usage(events: Iterable[Event], per: Grouping, run: str | None) -> list[Usage]:
    """Most tokens first. With `run`, only that run's calls count."""
    calls, inputs, outputs = Counter[str | None](), Counter[str | None](), Counter[str | None]()
    seen: set[tuple[str, str]] = set()
    for event in events:
        if not isinstance(body := event.body, MessageAdded | NoteAdded) or (about := _about(body)) is None:
            continue
        # Some transcripts store one reply as several messages, each with the usage of the whole.
        if reply := _text(about, "id"):
            if (body.conversation, reply) in seen:
                continue
            seen.add((body.conversation, reply))
        names = {
            "model": _text(about, "model", "model_name")
            or _text(about.get("response_metadata"), "model_name", "model"),
            "run": _text(about, "run", "run_id"),
            "conversation": body.conversation,
            "user": body.user,
        }
        if run in (None, names["run"]):
            usage, name = about["usage"], names[per]
            calls[name] += 1
            inputs[name] += _count(usage, *_INPUT) + sum(_count(usage, field) for field in _CACHED)
            outputs[name] += _count(usage, *_OUTPUT)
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


def _count(usage: dict[str, Any], *names: str) -> int:
    return next((value for value in map(usage.get, names) if type(value) is int and value >= 0), 0)
