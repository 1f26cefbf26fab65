"""Between the SDK's run state and what is stored of it: no context, no secret, and no second copy of the history."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from agents import RunResult
from agents._tool_invocation import tool_invocation_identity
from agents.run_internal.items import digest_input_item

from deedlog.adapters.openai_agents.history import Shown, without_orphans
from deedlog.events import values
from deedlog.events.messages import Message
from deedlog.storage.masking.masker import Masker

State = dict[str, Any]
Part = tuple[int, int] | Message

_NO_CONTEXT = {"original_type": "none", "serialized_via": "none", "requires_deserializer": False, "omitted": False}


def of(result: RunResult) -> State:
    """The application's context is left out: it often holds clients and keys, and each call gives it again."""
    state = result.to_state().to_json(context_serializer=lambda _: {})
    for each in _objects(state):
        if "context_meta" in each and "tool_invocations" in each:
            each.update(context=None, context_meta=_NO_CONTEXT)
    checked: State = values.decode(values.encode(state))
    return checked


def call_ids(state: State) -> set[str]:
    """The ids of the run's tool calls, answered or not. A hosted tool's request for approval has only an `id`."""
    return {found for each in _objects(state) for name in ("call_id", "id") if isinstance(found := each.get(name), str)}


def masked(state: State, masker: Masker) -> tuple[State, list[str]]:
    """The SDK's digests of items are made anew: it checks them, and the old ones would confirm a guess at a secret."""
    clean, kinds = masker.mask(state)
    if not kinds:
        return state, kinds
    tools = {None, *(name for each in _objects(state) if isinstance(name := each.get("tool_name"), str))}
    renewed: dict[str, str] = {}
    for old, new in _changed(state, clean):
        if "call_id" in old or "role" in old or "type" in old:
            renewed.update((a, b) for a, b in zip(_digests(old, tools), _digests(new, tools), strict=True) if a and b)
    clean = values.decode(values.encode(clean))  # It shares what did not change with the original.
    for each in _objects(clean):
        for field in ("fingerprint", "digest"):
            if isinstance(digest := each.get(field), str):
                each[field] = renewed.get(digest, digest)
    return clean, kinds


def pack(items: Sequence[Message], shown: Sequence[Shown]) -> list[Part]:
    """Each stretch of items that the session shows becomes the pair of its first and last events."""
    places: dict[bytes, list[int]] = {}
    for index, each in enumerate(shown):
        places.setdefault(values.canonical(_as_saved(each.message)), []).append(index)
    parts: list[Part] = []
    end = len(shown)
    for item in reversed(items):
        equal = places.get(values.canonical(item), [])
        if not (earlier := bisect_left(equal, end)):
            parts.append(item)
            continue
        index = equal[earlier - 1]
        if index == end - 1 and parts and isinstance(parts[-1], tuple):
            parts[-1] = (shown[index].seq, parts[-1][1])
        else:
            parts.append((shown[index].seq, shown[index].seq))
        end = index
    return parts[::-1]


def unpack(parts: Sequence[Part], shown: Sequence[Shown], *, has_gaps: bool) -> list[Message]:
    seqs, found = [each.seq for each in shown], list[Shown]()
    for part in parts:
        if isinstance(part, dict):
            found.append(Shown(0, part))
        else:
            found += shown[bisect_left(seqs, part[0]) : bisect_left(seqs, part[1] + 1)]
    return [_as_saved(each.message) for each in (without_orphans(found) if has_gaps else found)]


def _as_saved(message: Message) -> Message:
    """As `RunState.to_json` rewrites its input."""
    if message.get("role") != "assistant":
        return message
    saved = {"status": "completed"} | message
    if isinstance(text := message.get("content"), str):
        saved["content"] = [{"type": "output_text", "text": text}]
    return saved


def _digests(item: Message, tools: set[str | None]) -> Iterator[str | None]:
    yield digest_input_item(item)
    for tool in tools:
        for role in (None, "handoff"):
            identity = tool_invocation_identity(item, tool_name=tool, invocation_role=role)
            yield identity[2] if identity else None


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child)


def _changed(old: Any, new: Any) -> Iterator[tuple[Message, Message]]:
    if old is new or not isinstance(old, dict | list):
        return
    if isinstance(old, dict):
        yield old, new
        old, new = old.values(), new.values()
    for pair in zip(old, new, strict=True):
        yield from _changed(*pair)
