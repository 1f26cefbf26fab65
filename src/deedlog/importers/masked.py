"""Recognising what an earlier import stored with its secrets masked, whatever the policy is now."""

from typing import TypeVar

from msgspec.structs import replace

from deedlog.events.items import Item, NewNote
from deedlog.masking.masker import Masker
from deedlog.masking.policy import Secrets

T = TypeVar("T")

_MASKER = Masker(Secrets())


def as_masked(value: T) -> T:
    result: T = _MASKER.mask(value)[0]
    return result


def item_as_masked(item: Item) -> Item:
    if isinstance(item, NewNote):
        return replace(item, data=as_masked(item.data))
    return replace(item, message=as_masked(item.message), metadata=as_masked(item.metadata))
