"""The pages of one approval and of one effect, and the forms that decide them.

A form that goes through leads back to where it was sent from, with `done` in the address. What that page then says is
read from the log, so an address can never make it claim a decision. A form that is refused comes back as it was typed.
"""

import re

from deedlog.events.errors import AlreadyDecided, ApproverRefused, EffectInProgress, InvalidInput, NotFound
from deedlog.service import formatting
from deedlog.service.console import forms
from deedlog.service.console.forms import Mistake
from deedlog.service.console.inbox_cards import ApprovalCard, EffectCard
from deedlog.service.console.renderer import Html, link, own_address, page, render, see_other, with_query
from deedlog.service.operations import APPROVERS
from deedlog.service.routes import Name, Request, Text

_OF_APPROVALS = ("verdict", "reason", "back", "shown", "amount", "edit.*")
_OF_EFFECTS = ("verdict", "reason", "back", "attempt", "result", "result.*")


@page("/inbox/approvals/{approval:str}")
def show_approval(request: Request, approval: Name, done: Text = None) -> Html:
    return _approval_page(request, approval, is_decided=done is not None)


@page("/inbox/approvals/{approval:str}", APPROVERS, method="POST", fields=_OF_APPROVALS)
def decide(request: Request, approval: Name) -> Html:
    caller, fields = request.caller, request.fields
    card, verdict = ApprovalCard(caller, caller.approval(approval)), fields.get("verdict")
    me, reason = caller.token.name, fields.get("reason", "").strip() or None
    if verdict not in ("approve", "deny", "revoke"):
        raise InvalidInput("The verdict must be approve, deny or revoke. Nothing was written.")
    try:
        if verdict != "approve":
            (caller.mem.deny if verdict == "deny" else caller.mem.revoke)(approval, by=me, reason=reason)
        else:
            arguments = forms.edited_arguments(card.fields, card.approval.arguments, fields)
            editor = next((each.by for each in reversed(card.approval.decisions) if each.edits), me)
            is_resent = editor == me and all(each.is_unchanged(fields) for each in card.fields)
            if fields.get("shown", card.shown) != card.shown and not is_resent:
                who = "You have" if editor == me else f"{editor} has"
                refusal = f"{who} changed the arguments since you loaded the page. Look at them again."
                return _approval_page(request, approval, 409, refusal, keeps_edits=False)
            if (amount := forms.unlikely_amount(card.approval, arguments)) not in (None, fields.get("amount")):
                refusal = (
                    f"What you typed is {amount}, and the request is for {formatting.money(card.approval)}. "
                    f"If you mean {amount}, press Approve again."
                )
                return _approval_page(request, approval, 409, refusal, amount=amount)
            caller.mem.approve(approval, by=me, reason=reason, arguments=arguments)
    except AlreadyDecided:
        return _approval_page(request, approval, 409, _too_late(ApprovalCard(caller, caller.approval(approval))))
    except ApproverRefused:
        return _approval_page(request, approval, 403, card.why_not_approve)
    except InvalidInput as mistake:
        return _approval_page(request, approval, 400, str(mistake).partition(" Nothing was written")[0])
    return _back(request, f"approval:{approval}", link("inbox", "approvals", approval))


@page("/inbox/effects/{key:str}")
def show_effect(request: Request, key: Name, done: Text = None) -> Html:
    return _effect_page(request, key, is_decided=done is not None)


@page("/inbox/effects/{key:str}", APPROVERS, method="POST", fields=_OF_EFFECTS)
def settle(request: Request, key: Name) -> Html:
    caller, fields = request.caller, request.fields
    card, me, reason = _effect_card(request, key), caller.token.name, fields.get("reason", "").strip()
    if (verdict := fields.get("verdict")) not in ("performed", "not_performed"):
        raise InvalidInput("Say whether it was performed. Nothing was written.")
    # The form names the attempt that it showed, so it cannot settle a later one.
    if not re.fullmatch("[0-9]{1,9}", attempt := fields.get("attempt", "0")):
        raise InvalidInput("The attempt must be a number. Nothing was written.")
    try:
        if not reason:
            raise Mistake("Say what you checked.")
        result = card.result_form.read(fields) if verdict == "performed" else None
        caller.mem.settle(
            key, performed=verdict == "performed", by=me, reason=reason, result=result, attempt=int(attempt) or None
        )
    except Mistake as mistake:
        return _effect_page(request, key, 400, str(mistake))
    except EffectInProgress:
        return _effect_page(request, key, 409, "Its caller is still at work, and could yet perform it.")
    except AlreadyDecided:
        return _effect_page(request, key, 409, _settled_first(_effect_card(request, key)))
    # A settlement that agrees with an earlier one is not recorded.
    if (settled := (card := _effect_card(request, key)).settlement) is None or getattr(settled.body, "by", None) != me:
        return _effect_page(request, key, 409, _settled_first(card))
    return _back(request, f"effect:{key}", link("inbox", "effects", key))


def _back(request: Request, done: str, otherwise: str) -> Html:
    return see_other(with_query(own_address(request.fields.get("back"), otherwise), done=done) + "#done")


def _too_late(card: ApprovalCard) -> str:
    approval = card.approval
    if card.is_current and (card.effect.is_performed or card.effect.doubts):
        started = "been performed" if card.effect.is_performed else "been attempted"
        return (f"{approval.by} was first and approved it, and it" if approval.by else "It") + f" has {started}."
    if approval.status in ("granted", "denied"):
        return f"{approval.by} was first, and {'approved' if approval.status == 'granted' else 'denied'} it."
    return "The request has expired." if approval.status == "expired" else "The request has been withdrawn or replaced."


def _settled_first(card: EffectCard) -> str:
    if card.effect.doubts:
        return "It has been tried again since you loaded the page. Check the new attempt."
    last = card.settlement
    who = getattr(last.body, "by", None) if last and last.seq == card.effect.seqs[-1] else None
    outcome = "it happened" if card.effect.is_performed else "it did not happen"
    return f"{who} was first, and recorded that {outcome}." if who else f"It is known by now that {outcome}."


def _approval_page(
    request: Request,
    approval: str,
    status: int = 200,
    refusal: str | None = None,
    *,
    is_decided: bool = False,
    keeps_edits: bool = True,
    amount: str | None = None,
) -> Html:
    """`amount` is an edited amount that this page asks about, so that its form may then approve it."""
    card = ApprovalCard(request.caller, request.caller.approval(approval))
    typed = {k: v for k, v in request.fields.items() if keeps_edits or not k.startswith("edit.")} if refusal else {}
    typed["amount"] = amount or ""
    back = own_address(typed.get("back"), link("inbox", "approvals", approval))
    decided = card if is_decided else None
    return render(request, "approval", status, card=card, decided=decided, refusal=refusal, typed=typed, back=back)


def _effect_page(
    request: Request, key: str, status: int = 200, refusal: str | None = None, *, is_decided: bool = False
) -> Html:
    card, typed = _effect_card(request, key), request.fields if refusal else {}
    back = own_address(typed.get("back"), link("inbox", "effects", key))
    decided = card if is_decided else None
    return render(request, "effect", status, card=card, decided=decided, refusal=refusal, typed=typed, back=back)


def _effect_card(request: Request, key: str) -> EffectCard:
    if (state := request.caller.mem.effect(key)) is None:
        raise NotFound(f"There is no effect {key!r:.200} that this token may use. Nothing was written.")
    return EffectCard(request.caller, state)
