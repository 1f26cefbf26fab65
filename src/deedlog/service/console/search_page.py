"""The search page. One box finds names (ids, keys, users and approvers) in the lists, and words through recall."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any

from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.events.provider import own_key
from deedlog.projections.built_in_listings import (
    APPROVAL_LIST,
    CONVERSATION_LIST,
    EFFECT_LIST,
    RECORD_LIST,
    RUN_LIST,
)
from deedlog.projections.effect_state import EffectState
from deedlog.projections.listing import Listing
from deedlog.replay.list_queries import Query
from deedlog.service import formatting
from deedlog.service.api import recall
from deedlog.service.console.list_filters import of_user
from deedlog.service.console.renderer import Html, here, link, page, render
from deedlog.service.request_context import RequestContext
from deedlog.service.requests import Search
from deedlog.service.routes import Request, Text

Skip = Annotated[int, QueryParameter(ge=0, le=100_000)]

_A_PAGE = 20
_COUNTED = 100  # So many are fetched at once, for a count that is worth having.
_OWN_SEARCHED = 5000
_LISTS: dict[str, tuple[Listing[Any], tuple[str, ...]]] = {
    "effect": (EFFECT_LIST, ("inbox", "effects")),
    "run": (RUN_LIST, ("runs",)),
    "conversation": (CONVERSATION_LIST, ("conversations",)),
    "record": (RECORD_LIST, ("records",)),
}


class Match(Struct, frozen=True):
    """Something whose name fits the search."""

    kind: str
    name: str
    address: str
    about: str = ""
    status: str | None = None


@page("/search")
def search(
    request: Request,
    q: FromQuery[str] = "",
    user: FromQuery[str] = "",
    names: Skip = 0,
    skip: Skip = 0,
    after: Text = None,
) -> Html:
    """`names` skips matching names. `after` is recall's cursor for a batch of hits, and `skip` the place within it."""
    caller, text, whose = request.caller, q.strip(), request.caller.as_user(user.strip() or None)
    matches, found = list[Match](), None
    if text:
        matches = _matches(caller, text, whose, most := max(_COUNTED, names + _A_PAGE) + 1)[:most]
        body = Search(query=text, user=whose, all_users=whose is None, limit=_COUNTED, after=after)
        found = recall.search(caller, body)
    return render(
        request,
        "search",
        q=q,
        user=user,
        here=here(request),
        size=_A_PAGE,
        counted=_COUNTED,
        matches=matches,
        searched=_OWN_SEARCHED if text and whose and _has_too_many(caller, whose) else None,
        has_more_names=len(matches) > max(_COUNTED, names + _A_PAGE),
        names=min(names, max(len(matches) - 1, 0) // _A_PAGE * _A_PAGE),
        found=found,
        skip=min(skip, max(len(found.hits) - 1, 0) // _A_PAGE * _A_PAGE) if found else 0,
    )


def _matches(caller: RequestContext, text: str, user: str | None, most: int) -> list[Match]:
    """Whole names come before those that only begin with the text, or hold it."""
    found, now = [*_people(caller, text, user), *_by_id(caller, text)], caller.runtime.reader.now()
    for kind, (listing, path) in _LISTS.items():
        if kind != "record" or caller.user is None:
            for name, item in _named(caller, listing, text, user, most).items():
                about = formatting.call_in_words(item) if isinstance(item, EffectState) else ""
                whose = f"for {item.user}" if getattr(item, "user", None) else ""
                status = formatting.status_at(item, now) if isinstance(item, EffectState) else item.status
                found.append(Match(kind, name, link(*path, name), f"{about} {whose}".strip(), status))
    return sorted(found, key=lambda match: match.name != text and match.kind not in ("approver", "event"))


def _named(caller: RequestContext, listing: Listing[Any], text: str, user: str | None, most: int) -> dict[str, Any]:
    lists, own = caller.runtime.lists, of_user(user)
    if listing is EFFECT_LIST:
        text = own_key(caller.tenant.name, text) or text  # It may have been copied from the provider.
    if user is None:
        found = lists.starting_with(listing, text, most)
    else:
        theirs = islice(lists.walk(listing, Query(lookups=own), backward=True), _OWN_SEARCHED)
        found = [item for _, item in theirs if text.casefold() in _id_of(item).casefold()]
    if "number" in listing.lookups:
        numbered = lists.walk(listing, Query(lookups=own | {"number": [text]}), backward=True, first_page=most)
        found += (item for _, item in islice(numbered, most))
    return {_id_of(item): item for item in found}


def _has_too_many(caller: RequestContext, user: str) -> bool:
    """Whether some of a user's ids lie beyond those that are searched."""
    listings = (listing for listing, _ in _LISTS.values() if "user" in listing.lookups)
    return any(caller.runtime.lists.count(each, Query(lookups={"user": [user]})) > _OWN_SEARCHED for each in listings)


def _id_of(item: Any) -> str:
    return str(item.key if isinstance(item, EffectState) else item.id)


def _people(caller: RequestContext, text: str, user: str | None) -> Iterator[Match]:
    count, own = caller.runtime.lists.count, of_user(user)
    if user in (None, text):
        counts = {
            kind: count(_LISTS[kind][0], Query(lookups={"user": [text]})) for kind in ("conversation", "run", "effect")
        }
        with suppress(InvalidInput):  # It is no name that a user could have.
            counts["fact"] = len(caller.mem.facts(user=text, history=True))
        if about := ", ".join(formatting.plural(number, kind) for kind, number in counts.items() if number):
            yield Match("user", text, link("users", text), about)
    # Part of a name is enough for those who hold a token or are signed in.
    tokens = caller.tenant.token_store.read()
    staff = [*tokens.tokens.values(), *(each for _, each in caller.tenant.session_store.people(tokens))]
    for name in dict.fromkeys([text, *(each.name for each in staff if text.casefold() in each.name.casefold())]):
        query = Query(lookups=own | {"approver": [name]})
        if next(caller.runtime.lists.walk(APPROVAL_LIST, query, first_page=1), None):
            yield Match("approver", name, link("inbox", status="all", approver=name, user=user), "their decisions")


def _by_id(caller: RequestContext, text: str) -> Iterator[Match]:
    with suppress(NotFound, Erased):
        if text.startswith("ap-"):
            approval = caller.approval(text)
            address = link("inbox", "approvals", text)
            yield Match("approval", text, address, formatting.call_in_words(approval), approval.status)
        elif number := re.fullmatch("#([0-9]{1,15})", text):
            event = caller.event(int(number[1]))
            yield Match("event", text, link("events", event.seq), event.type)
