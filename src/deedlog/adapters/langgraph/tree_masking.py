"""Masks the secrets in a tree that the writer cannot find, because the tree's tags hide their names or types."""

import sys
from typing import Any

from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG
from msgspec.structs import replace

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.trees import Tree, as_message, message_tree
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.framework_events import OF_GRAPH
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import mask_of
from deedlog.storage.secret_filter import SecretFilter, refusal

_CUES = (b'"$map"', b'"$ext":%d,' % EXT_CONSTRUCTOR_SINGLE_ARG)
_COLLECTIONS = ("set", "frozenset", "deque")


def mask_event(secret_filter: SecretFilter, body: Body) -> Body:
    """The event with those secrets masked, and sealed if the policy says so."""
    kinds: set[str] = set()
    if isinstance(body, MessageAdded):
        about = (body.metadata or {})[OF_GRAPH]
        shown = as_message(mask_tree(secret_filter.masker, message_tree(body.message, about), kinds))
        changes = {"message": shown.message, "metadata": {OF_GRAPH: about | (shown.metadata or {})}} if shown else {}
    else:
        changes = {field: mask_tree(secret_filter.masker, getattr(body, field), kinds) for field in body.MASKED}
    return secret_filter.apply(body, replace(body, masked=tuple(sorted(kinds)), **changes)) if kinds else body


def mask_tree(masker: Masker, tree: Tree, kinds: set[str]) -> Tree:
    """The tree with those secrets masked. The kinds of secret that were found are added to `kinds`."""
    if masker.secrets.action == "off" or not any(map(values.encode(tree).__contains__, _CUES)):
        return tree
    result = _walk(masker, tree, kinds)
    if kinds and masker.secrets.action == "refuse":
        raise refusal(sorted(kinds))
    return result


def _walk(masker: Masker, tree: Tree, kinds: set[str], name: object = None) -> Tree:
    def named(item: Tree, name: object) -> Tree:
        item = _walk(masker, item, kinds, name)
        if not isinstance(name, str):
            return item
        clean, found = masker.mask({name: item})
        kinds.update(found)
        return next(iter(clean.values()))

    if isinstance(tree, list | tuple):
        return [_walk(masker, item, kinds, name) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "$map" in tree:
        return {"$map": [[key, named(item, key)] for key, item in tree["$map"]]}
    if tree.get("$ext") == EXT_CONSTRUCTOR_SINGLE_ARG:
        module, kind, held = tree["of"]
        if _is_secret_type(module, kind):
            return tree | {"of": [module, kind, _mask_like(held, kinds)]}
        if kind in _COLLECTIONS:
            return tree | {"of": [module, kind, named(held, name)]}
    return {key: _walk(masker, item, kinds, key) for key, item in tree.items()}


def _is_secret_type(module: str, kind: str) -> bool:
    """Whether a class wraps a secret. One defined inside a function cannot be looked up, so its name decides."""
    found = getattr(sys.modules.get(module), kind, None)
    return hasattr(found, "get_secret_value") if found else "Secret" in kind


def _mask_like(held: Tree, kinds: set[str]) -> Any:
    mask = mask_of("secret")
    result = trees.to_tree(mask.encode()) if isinstance(held, dict) and "$bytes" in held else mask
    if held in ("", result):
        return held
    kinds.add("secret")
    return result
