"""The cards of the Inbox: an approval or an effect, with all that a person needs in order to decide on it."""

from contextlib import suppress
from functools import cached_property
from itertools import islice

from msgspec import Struct

from deedlog.conversations.message_pages import StoredMessage, stored_messages
from deedlog.events import messages, values
from deedlog.events.codec import Event
from deedlog.events.effect_events import EffectReleased, EffectSettled
from deedlog.events.effect_terms import is_among
from deedlog.events.errors import NotFound
from deedlog.memory import health
from deedlog.projections.approval_state import Approval, Decision
from deedlog.projections.built_in_listings import EFFECT_LIST
from deedlog.projections.effect_state import UNUSED, EffectState
from deedlog.projections.record_state import BUSINESS_VIEW, RECORDS
from deedlog.replay.lineage import Lineage
from deedlog.replay.list_queries import Query
from deedlog.service.console import forms
from deedlog.service.console.list_filters import of_user
from deedlog.service.request_context import RequestContext

_MOST_LOOKED_BACK = 200
_EXAMPLES_TRIED = 10


class LastSaid(Struct, frozen=True):
    """The customer's newest message, if one was found. `has_gap` says that something newer has been erased."""

    conversation: str
    item: StoredMessage | None
    text: str
    has_gap: bool


class Card:
    """What the two kinds of card share."""

    def __init__(self, caller: RequestContext, effect: EffectState, request: Approval | EffectState) -> None:
        self._caller, self.effect = caller, effect
        self._conversation, self._user = request.conversation, request.user

    @cached_property
    def last_said(self) -> LastSaid | None:
        """As of now, since the customer may have changed their mind after the request."""
        with suppress(NotFound):
            if self._conversation is not None:
                self._caller.conversation(self._conversation, "read")
                lineage = Lineage(self._caller.runtime.reader, self._conversation)
                said = stored_messages(filter(self._is_customers, islice(lineage.newest_first(8), _MOST_LOOKED_BACK)))
                item = next((each for each in said if messages.role(each.message) == "user"), None)
                text = messages.text(item.message) if item else ""
                return LastSaid(self._conversation, item, text, bool(lineage.skipped))
        return None

    def _is_customers(self, event: Event) -> bool:
        """Other users write in a conversation that has no owner, and guests in one that is shared."""
        writer = getattr(event.body, "author", None) or event.body.user
        return writer is None or self._user in (None, writer)

    def related(self, record: str | None, approval: Approval | None) -> list[tuple[EffectState, Approval | None]]:
        """The other requests under this key or on its record, newest first. One that needed no approval has None."""
        caller, effects = self._caller, {self.effect.key: self.effect}
        for state in caller.runtime.views.get(BUSINESS_VIEW, RECORDS, [record] if record else []).values():
            effects = {key: caller.own_effect(e) for key, e in state.effects.items() if caller.sees(e.user)} | effects
        found: list[tuple[EffectState, Approval | None]] = []
        for effect in effects.values():
            found += ((effect, each) for each in effect.approvals if approval is None or each.id != approval.id)
            found += [(effect, None)] * (effect.approval is None and effect is not self.effect)
        return sorted(found, key=lambda pair: pair[1].seq if pair[1] else pair[0].requested_seq, reverse=True)

    def standing(self, effect: EffectState, approval: Approval) -> str:
        return effect.standing_of(approval, self._caller.runtime.reader.now())


class ApprovalCard(Card):
    """A request for approval. `shown` names the arguments that it shows, and goes with the form."""

    def __init__(self, caller: RequestContext, approval: Approval) -> None:
        state = caller.mem.effect(approval.key)
        # The key may since have passed to another user.
        if state is None or not caller.sees(state.user):
            state = EffectState(key=approval.key, provider="")
        super().__init__(caller, caller.own_effect(state) if state.seqs else state, approval)
        self.approval, self.seq = approval, approval.seq
        self.fields = forms.edit_fields(approval.arguments, approval.rule.editable)
        self.shown = caller.runtime.reader.log.identity.value_digest(
            ["shown", values.canonical(approval.arguments).hex()]
        )

    @property
    def is_current(self) -> bool:
        """Whether the effect's state is that of this request, and not of a later one under the same key."""
        return self.effect.approval is not None and self.effect.approval.id == self.approval.id

    @property
    def is_waiting(self) -> bool:
        """A request that nobody answered no longer waits once its effect is found to have been performed."""
        return self.approval.status == "waiting" and self.is_current and self.effect.status == "awaiting_approval"

    @property
    def may_revoke(self) -> bool:
        return (
            self.is_current
            and self.approval.is_open
            and bool(self.approval.approved_by)
            and self.effect.status in UNUSED
        )

    @property
    def why_not_approve(self) -> str | None:
        me, approval = self._caller.token.name, self.approval
        if is_among(me, approval.rule.excluded):
            return "You asked for this, so someone else has to approve it."
        if approval.rule.allowed is not None and not is_among(me, approval.rule.allowed):
            return f"Only {', '.join(approval.rule.allowed)} may approve this."
        return "You have approved this. Someone else has to as well." if is_among(me, approval.approved_by) else None

    @property
    def own_decision(self) -> Decision | None:
        """The caller's newest."""
        own = (each for each in reversed(self.approval.decisions) if is_among(each.by, [self._caller.token.name]))
        return next(own, None)

    def voided_by(self, decision: Decision) -> Decision | None:
        """The later edit that has taken an approval's force away."""
        later = (each for each in self.approval.decisions if each.seq > decision.seq and each.action == "edit")
        return next(later, None) if decision.action == "approve" else None

    def first_like(self, repeated: Decision) -> Decision | None:
        """The decision that had done what a later one would have done."""
        actions = ("approve",) if repeated.action == "approve" else ("deny", "revoke")
        earlier = (each for each in reversed(self.approval.decisions) if each.seq < repeated.seq and each.changed)
        return next((each for each in earlier if each.action in actions), None)


class EffectCard(Card):
    """An effect, which a person can settle if its outcome is not known."""

    def __init__(self, caller: RequestContext, effect: EffectState) -> None:
        super().__init__(caller, caller.own_effect(effect), effect)
        self.seq = effect.seqs[0]
        self.attempts = len(effect.attempts)
        self.is_under_way = bool(effect.doubts) and health.is_in_progress(caller.runtime, effect)

    @cached_property
    def result_form(self) -> forms.ResultForm:
        effect, user = self.effect, self._caller.user
        query = Query(["succeeded"], {"tool": [effect.tool or ""]} | of_user(user))
        done = self._caller.runtime.lists.walk(EFFECT_LIST, query, backward=True, first_page=_EXAMPLES_TRIED)
        # Only what the function itself returned shows the shape that the program expects.
        returned = (each for _, each in islice(done, _EXAMPLES_TRIED) if each.attempts and not each.receipts)
        earlier = next((each for each in returned if each.attempts[-1].status == "succeeded"), None)
        return forms.ResultForm(effect, earlier, self._caller.tenant.name)

    @cached_property
    def events(self) -> list[Event]:
        reader = self._caller.runtime.reader
        found = reader.stream(reader.stream_id("effect", self.effect.key))
        return [event for event in found if self._caller.sees(event.body.user)]

    @property
    def settlement(self) -> Event | None:
        """The newest word on its outcome that was not its caller's."""
        return next((e for e in reversed(self.events) if isinstance(e.body, EffectSettled | EffectReleased)), None)
