"""Blocks of a model's reply that its API has signed, and refuses to take back if any of them has changed.

Each framework wraps such a block in its own way, so no shape is listed. A block is signed if it says that a model made
it, and it holds a signature: either itself, or in a field that a framework keeps for the provider's own data.
"""

from collections.abc import Collection
from typing import Any

from deedlog.storage.masking.policy import lazy

_LABELS = ("type", "part_kind", "block_type", "role")
_REASONING = lazy(r"(?i)(?:redacted[_-]?|text_)?(?:thinking|reasoning|thought|compaction)(?:[._-]?(?:text|content))?\Z")
_ENCRYPTED = lazy(r"redacted[_-](?:thinking|reasoning)\Z|reasoning\.encrypted\Z")
_CONTENT = lazy(r"text\Z|image\Z|file\Z|(?:server_|dynamic-)?tool(?:[_-]|Call|\Z)|function(?:_call)?\Z")
_PROVIDER_DATA = lazy(
    r"extra(?:s|_content)\Z|\w*[pP]rovider_?(?:[mM]etadata|[oO]ptions|details|data|specific_fields)\Z"
)

# Only a model's API uses these names.
_MODEL_SIGNATURE = lazy(r"(?:thought|thinking)_?[sS]ignatures?\Z")
_SIGNATURE = lazy(r"signature\Z|protected_data\Z|(?:reasoningE|e)ncrypted_?(?:[cC]ontent|[vV]alue)\Z|redacted_?\w+\Z")
_DEPTH = 3

_OPAQUE = lazy(
    r"encrypted_(?:content|index|stdout|edit_state)\Z|(?:thought|thinking|text)_?[sS]ignatures?\Z|redactedContent\Z"
)
# LangChain keeps the signatures of Gemini's calls beside them, by id, and LiteLLM puts them in the id.
_SIGNATURES_BY_ID = "__gemini_function_call_thought_signatures__"
_IN_ID = "__thought__"


def is_opaque(field: str) -> bool:
    """Whether the field holds a signature or a ciphertext, which is never changed."""
    return field == _SIGNATURES_BY_ID or bool(_OPAQUE().match(field))


def signed_ids(message: dict[str, Any]) -> Collection[str]:
    """The ids of the message's tool calls whose signatures are kept apart from them."""
    extras = message.get("additional_kwargs")
    by_id = extras.get(_SIGNATURES_BY_ID) if isinstance(extras, dict) else None
    return by_id if isinstance(by_id, dict) else ()


def is_signed(block: dict[str, Any], field: str, ids: Collection[str]) -> bool:
    """`field` is where the block stands, and `ids` are the `signed_ids` of its message."""
    if block.get("role") in ("user", "tool", "system") or block.get("tool_calls"):
        return False  # Only parts of such a message can be signed.
    labels = [label for key in _LABELS if isinstance(label := block.get(key), str)]
    if any(map(_ENCRYPTED().match, labels)):
        return True
    if field == "tool_calls" and isinstance(id := block.get("id"), str) and (id in ids or _IN_ID in id):
        return True
    if any(map(_REASONING().match, labels)):
        return _holds_signature(block, _DEPTH, is_model_made=True)
    if _holds_signature(block, 0, is_model_made=field in ("reasoningText", "reasoning_content", "thinking_blocks")):
        return True
    is_content = any(map(_CONTENT().match, labels))
    wrapped = (item for key, item in block.items() if _PROVIDER_DATA().match(key))
    return any(_holds_signature(item, _DEPTH - 1, is_model_made=is_content) for item in wrapped)


def _holds_signature(value: Any, depth: int, *, is_model_made: bool) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_signature(item, depth, is_model_made=is_model_made) for item in value)
    if not isinstance(value, dict):
        return False
    for key, item in value.items():
        if item and _MODEL_SIGNATURE().match(key):
            return True
        if isinstance(item, str):
            if is_model_made and item and _SIGNATURE().match(key) and " " not in item:
                return True
        elif depth and _holds_signature(item, depth - 1, is_model_made=is_model_made):
            return True
    return False
