from typing import Annotated, get_args, get_origin, get_type_hints

import pytest
from anthropic import types as claude
from anthropic.types import beta as claude_beta
from openai.types import beta, chat, responses

from deedlog.events.message_types import BLOCKS, CALLS, ITEMS, RESULTS


def classes(union):
    if isinstance(union, type):
        return [union]
    members = get_args(union)[:1] if get_origin(union) is Annotated else get_args(union)
    return [each for member in members for each in classes(member)]


def literals(hint):
    return [hint] if isinstance(hint, str) else [each for member in get_args(hint) for each in literals(member)]


def fields_by_type(*unions):
    found = {}
    for each in (each for union in unions for each in classes(union) if each is not str):
        models = getattr(each, "model_fields", None)
        hints = {name: field.annotation for name, field in models.items()} if models else get_type_hints(each)
        assert literals(hints["type"]), each
        for name in literals(hints["type"]):
            found.setdefault(name, set()).update(hints)
    return found


SDK_ITEMS = fields_by_type(
    responses.ResponseInputItemParam,
    responses.ResponseOutputItem,
    beta.BetaResponseInputItemParam,
    beta.BetaResponseOutputItem,
)
SDK_BLOCKS = fields_by_type(
    claude.ContentBlockParam,
    claude.ContentBlock,
    claude_beta.BetaContentBlockParam,
    claude_beta.BetaContentBlock,
    responses.ResponseInputContentParam,
    chat.ChatCompletionContentPartParam,
)


@pytest.mark.parametrize(("in_packages", "ours"), [(SDK_ITEMS, ITEMS), (SDK_BLOCKS, BLOCKS)], ids=["items", "blocks"])
def test_every_type_in_the_packages_is_classified(in_packages, ours):
    assert len(in_packages) > 20
    assert sorted(in_packages.keys() - ours.keys()) == [], "Add these to events/message_types.py."


def test_whatever_names_a_call_is_half_of_a_pair():
    named = {name for name, fields in SDK_ITEMS.items() if "call_id" in fields}
    halves = {name for name in SDK_ITEMS if ITEMS[name] in CALLS + RESULTS}
    assert halves - named <= {"local_shell_call_output", "mcp_approval_request", "mcp_approval_response"}
    assert named <= halves
    assert {name for name, fields in SDK_BLOCKS.items() if "tool_use_id" in fields} == {
        name for name in SDK_BLOCKS if BLOCKS[name] in RESULTS
    }
    assert {name for name, fields in SDK_BLOCKS.items() if {"id", "input"} <= fields} == {
        name for name in SDK_BLOCKS if BLOCKS[name] in CALLS
    }
