"""Reads the outside systems directly. The log is used only to know which keys and records to ask about."""

from collections.abc import AsyncIterable, Iterable
from typing import Any

from deedlog.events.callbacks import resolve
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import Provider, Receipt, outside_key
from deedlog.events.values import describe, to_json
from deedlog.testing.evidence import World
from deedlog.testing.plan import Scenario
from deedlog.testing.site import Site


def read(scenario: Scenario, site: Site, keys: Iterable[str], records: Iterable[str]) -> World:
    names = sorted(records)
    mirrors = {each.name: {name: to_json(resolve(each.read(name))) for name in names} for each in scenario.mirrors}
    return World(receipts(scenario, site, keys), mirrors)


def receipts(scenario: Scenario, site: Site, keys: Iterable[str]) -> dict[str, list[Receipt]]:
    sent = [outside_key(site.tenant, key) for key in sorted(set(keys))]
    books = (
        scenario.records()
        if scenario.records
        else {each.name: _ask(each, sent) for each in scenario.providers if each.listing or each.lookup}
    )
    return {
        name: [Receipt(site.own_key(r.key or ""), str(r.id), to_json(r.arguments), to_json(r.result)) for r in found]
        for name, found in books.items()
    }


def unmet(scenario: Scenario) -> str | None:
    """Why the user's expectation does not hold. It may assert, or give its answer."""
    try:
        answer = resolve(scenario.expect()) if scenario.expect else None
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.fail raises no Exception.
        return describe(error)
    return None if answer is None or answer else f"it gave {answer!r:.60}"


def _ask(provider: Provider, keys: list[str]) -> list[Receipt]:
    """Unlike the reconciler, this keeps receipts that share an id: a mock may number two payments alike."""
    if provider.listing:
        return _as_list(provider, provider.listing(UNIX_EPOCH))
    return [receipt for key in keys if provider.lookup for receipt in _as_list(provider, provider.lookup(key))]


def _as_list(provider: Provider, answer: Any) -> list[Receipt]:
    if isinstance(answer := resolve(answer), AsyncIterable):
        answer = resolve(_drained(answer))
    found = [] if answer is None else list(answer) if isinstance(answer, Iterable) else [answer]
    if not all(isinstance(each, Receipt) for each in found):
        raise InvalidInput(f"The lookup and listing of {provider.name!r} must give deedlog.Receipt objects.")
    return found


async def _drained(answer: AsyncIterable[Any]) -> list[Any]:
    return [each async for each in answer]
