"""The Inbox, which lists what waits for a person: unknown outcomes first, and then approvals. Caps and the stop switch
have a page beside it.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from deedlog.events.errors import Erased, NotFound
from deedlog.events.provider import outside_key
from deedlog.projections.approval_state import Approval
from deedlog.projections.built_in_listings import APPROVAL_LIST, EFFECT_LIST
from deedlog.projections.effect_state import EffectState
from deedlog.projections.listing import Listing
from deedlog.projections.switch_state import Pause
from deedlog.replay.list_queries import Query
from deedlog.service import formatting
from deedlog.service.console.forms import Mistake
from deedlog.service.console.inbox_cards import ApprovalCard, EffectCard
from deedlog.service.console.list_filters import ROWS, Listed, ListFilter, of_user
from deedlog.service.console.renderer import Html, here, link, page, render, see_other, with_query
from deedlog.service.operations import ADMINS, OVERSEERS
from deedlog.service.request_context import RequestContext
from deedlog.service.routes import Request, Text

Item = TypeVar("Item", Approval, EffectState)

_NOT_KNOWN = ("started", "unknown", "held")
MOST_SEARCHED = 5000
_CARDS = 25
_COMPARED_WITH_A_PAUSE = 500


def count_doubts(caller: RequestContext) -> int:
    """The number of the caller's effects whose outcome is not known."""
    return caller.runtime.lists.count(EFFECT_LIST, Query(_NOT_KNOWN, of_user(caller.user)))


def count_waiting(caller: RequestContext, user: str | None) -> int:
    """The number of approvals that wait: a user's, or everyone's."""
    return caller.runtime.lists.count(APPROVAL_LIST, Query(["waiting"], of_user(user)))


@page("/inbox")
def inbox(request: Request, done: Text = None) -> Html:
    """`done` is the approval or the effect that has just been decided. Its card stays in its place, for one page."""
    caller, wanted = request.caller, ListFilter(request)
    status = wanted.given.get("status")
    wanted.statuses(("unknown", "all", *APPROVAL_LIST.statuses))
    doubts, approvals, is_partial = None, None, False
    if status in (None, "unknown") and "approver" not in wanted.given:
        doubts, is_partial = _matching(request, wanted, EFFECT_LIST, _NOT_KNOWN, prefix="doubts_", newest_first=False)
    if status != "unknown":
        statuses = [] if status == "all" else [status or "waiting"]
        approvals, is_cut = _matching(request, wanted, APPROVAL_LIST, statuses, newest_first=statuses != ["waiting"])
        is_partial |= is_cut
    effect_cards = [EffectCard(caller, each) for each in (doubts.items if doubts else ())]
    approval_cards = [ApprovalCard(caller, each) for each in (approvals.items if approvals else ())]
    kind, _, name = (done or "").partition(":")
    decided: Any = None
    with suppress(NotFound, Erased):
        if kind == "approval":
            decided = ApprovalCard(caller, caller.approval(name))
            approval_cards = _in_its_place(decided, approval_cards, status in (None, "waiting"))
        elif kind == "effect" and (state := caller.mem.effect(name)):
            effect_cards = _in_its_place(decided := EffectCard(caller, state), effect_cards, True)
    return render(
        request,
        "inbox",
        given=wanted.given,
        statuses=APPROVAL_LIST.statuses,
        all_doubts=count_doubts(caller),
        all_waiting=count_waiting(caller, caller.user),
        pauses=[] if caller.user else caller.mem.pauses(),
        doubts=doubts,
        approvals=approvals,
        effect_cards=effect_cards,
        approval_cards=approval_cards,
        decided=decided,
        searched=MOST_SEARCHED if is_partial else None,
        back=with_query(here(request), done=None),
    )


@page("/inbox/limits", OVERSEERS, tenant_wide=True)
def limits(request: Request) -> Html:
    return _limits_page(request)


@page("/inbox/limits/pause", ADMINS, method="POST", tenant_wide=True, fields=("scope", "name", "reason"))
def pause(request: Request) -> Html:
    me, reason = request.caller.token.name, request.fields.get("reason", "").strip() or None
    try:
        scope = _scope(request)
    except Mistake as mistake:
        return _limits_page(request, 400, str(mistake))
    first = _pause_of(request.caller.mem.pause(**scope, by=me, reason=reason), scope)
    if first and first.by != me:
        return _limits_page(request, 409, f"{first.by} was first, and has paused {first.subject} already.")
    return see_other(link("inbox", "limits", done="paused"))


@page("/inbox/limits/unpause", ADMINS, method="POST", tenant_wide=True, fields=("scope", "name", "pause"))
def unpause(request: Request) -> Html:
    """The form names the pause that it showed, so it cannot end a later one."""
    mem, scope = request.caller.mem, _scope(request)
    if (found := _pause_of(mem.pauses(), scope)) and request.fields.get("pause", str(found.seq)) != str(found.seq):
        return _limits_page(request, 409, f"{found.by} has paused {found.subject} anew since you loaded the page.")
    mem.unpause(**scope, by=request.caller.token.name)
    return see_other(link("inbox", "limits", done="unpaused"))


def _limits_page(request: Request, status: int = 200, refusal: str | None = None) -> Html:
    mem, typed = request.caller.mem, request.fields if refusal else {}
    caps = mem.caps(user=(user := request.query_params.get("user", "").strip()) or None, limit=ROWS + 1)
    shown = {"caps": caps[:ROWS], "has_more": len(caps) > ROWS, "user": user}
    pauses = [(each, _may_be_misspelt(request, each)) for each in mem.pauses()]
    return render(request, "limits", status, pauses=pauses, refusal=refusal, typed=typed, **shown)


def _pause_of(pauses: list[Pause], scope: dict[str, str]) -> Pause | None:
    return next((e for e in pauses if (e.tool, e.provider) == (scope.get("tool"), scope.get("provider"))), None)


def _may_be_misspelt(request: Request, pause: Pause) -> bool:
    """Whether there are effects, and none that is found has the paused name. Such a pause may stop nothing."""
    lists = request.caller.runtime.lists
    if pause.tool and lists.count(EFFECT_LIST, Query(lookups={"tool": [pause.tool]})):
        return False
    newest = islice(lists.walk(EFFECT_LIST, Query(), backward=True), _COMPARED_WITH_A_PAUSE)
    return {pause.covers(each.tool, each.provider) for _, each in newest} == {False}


def _scope(request: Request) -> dict[str, str]:
    scope, name = request.fields.get("scope"), request.fields.get("name", "").strip()
    if scope not in ("all", "tool", "provider") or (scope == "all") == bool(name):
        raise Mistake("Choose one tool or one provider and give its name, or choose all effects and give no name.")
    return {scope: name} if name else {}


def _matching(
    request: Request, wanted: ListFilter, listing: Listing[Item], statuses: Sequence[str], **how: Any
) -> tuple[Listed[Item], bool]:
    """A page of the items that pass the filters, and whether a search for words had to leave some out."""
    if not (words := wanted.given.get("q", "").casefold().split()):
        return wanted.page_of(listing, statuses, limit=_CARDS, **how), False
    newest = request.caller.runtime.lists.walk(listing, wanted.query(listing, statuses), backward=True)
    searched, tenant = list(islice(newest, MOST_SEARCHED)), request.caller.tenant.name
    texts = ((position, item, _text_of(item, tenant)) for position, item in reversed(searched))
    found = [(position, item) for position, item, text in texts if all(word in text for word in words)]
    return wanted.page_among(listing.name, found, limit=_CARDS, **how), next(newest, None) is not None


def _text_of(item: Approval | EffectState, tenant: str) -> str:
    names = (outside_key(tenant, item.key), item.user, item.run, item.record, item.conversation)
    own = [item.id, *(each.by for each in item.decisions)] if isinstance(item, Approval) else [item.provider]
    return " ".join(filter(None, (*names, *own, formatting.call_in_words(item)))).casefold()


def _in_its_place(decided: Any, cards: list[Any], is_oldest_first: bool) -> list[Any]:
    others = (each for each in cards if each.seq != decided.seq)
    return sorted([decided, *others], key=lambda card: card.seq, reverse=not is_oldest_first)
