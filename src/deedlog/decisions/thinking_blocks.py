"""Finding and removing Claude's signed thinking blocks, in each shape of message that carries them.

A recorded context is rebuilt with `removed`, so what that takes out of a message is part of the stored format.
"""

from typing import Any

from deedlog.events import messages, values
from deedlog.events.messages import Message

# LiteLLM and OpenRouter keep the blocks in a list beside the content.
_LISTS = ("thinking_blocks", "reasoning_details")


def present(message: Message) -> bool:
    if messages.is_bare_text(message):
        return False
    own = messages.fields(message)
    return any(_signature(block, own) is not None for name in _lists(own) for block in own[name])


def removed(message: Message) -> Message | None:
    """The message without its thinking. None if nothing else is in it, since no API takes an empty message."""
    if not present(message):
        return message
    own = messages.fields(message)
    kept = {name: [block for block in own[name] if _signature(block, own) is None] for name in _lists(own)}
    rest = messages.with_fields(message, kept)
    return None if messages.is_empty(rest) else rest


def is_intact(message: Message) -> bool:
    """Whether the thinking can be sent: no stream broke off before a signature, and no secret was masked up to it."""
    own = messages.fields(message)
    for name in _lists(own):
        signatures = [_signature(block, own) for block in own[name]]
        end = max((index + 1 for index, each in enumerate(signatures) if each is not None), default=0)
        if "" in signatures or values.holds_mask(own[name][:end]):
            return False
    return True


def come_last(message: Message) -> bool:
    """Whether the reply was cut off while thinking. The API refuses a turn that ends with thinking."""
    own, blocks = messages.fields(message), messages.blocks(message)
    return bool(blocks) and _signature(blocks[-1], own) is not None and not messages.calls(message)


def _lists(own: Message) -> list[str]:
    return [name for name in (messages.content_field(own), *_LISTS) if isinstance(own.get(name), list)]


def _signature(block: Any, own: Message) -> str | None:
    """A block's signature, or None unless the block is Claude's thinking.

    Other models' reasoning is not bound to its prefix, and their calls may need it.
    """
    if not isinstance(block, dict):
        return None
    shape = block.get("type")
    if shape == "non_standard":  # LangChain's wrapping.
        return _signature(block.get("value"), own)
    if shape == "redacted_thinking":
        return str(block.get("data") or "")
    if shape == "thinking" and "signature" in block:
        return str(block["signature"] or "")
    if shape == "thinking":
        signature, is_claude = block.get("thinkingSignature"), _names_claude(own.get("api"), own.get("model"))  # pi
    elif block.get("part_kind") == "thinking":
        signature, is_claude = block.get("signature"), _names_claude(block.get("provider_name"), own.get("model_name"))
    elif "format" in block:
        signature, is_claude = block.get("signature") or block.get("data"), _names_claude(block["format"])
    else:
        # LangChain's own block, and Converse's with or without LangChain.
        converse = block.get("reasoningContent", block.get("reasoning_content"))
        inner = block.get("extras") if shape == "reasoning" else converse
        inner = inner.get("reasoningText", inner) if isinstance(inner, dict) else None
        signature = isinstance(inner, dict) and (inner.get("signature") or inner.get("redactedContent"))
        is_claude = True
    return str(signature) if signature and is_claude else None


def _names_claude(*names: object) -> bool:
    return any(isinstance(name, str) and ("anthropic" in name or "claude" in name) for name in names)
