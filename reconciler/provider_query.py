"""Asking one provider for its receipts during one pass, through its listing where that is enough, or else by key."""

import dataclasses
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from deedlog.decisions.outcome_rules import LookupAnswer
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.errors import ProviderUnavailable
from deedlog.events.provider import NO_PROVIDER, Provider, Receipt, is_keyless, list_receipts
from deedlog.projections.effect_state import EffectState
from deedlog.reconciler.findings import MOST_EVENTS_CITED, Finding, Kind
from deedlog.reconciler.time_limit import TimedOut, TimeLimit
from deedlog.replay import streams
from deedlog.replay.reader import Reader

# Each failure may be slow, so a provider that is down is not asked about every key.
_FAILURES_IN_A_ROW = 3
# If a listing names more old keys than this, listing from further back is cheaper than a lookup for each.
_MOST_LOOKUPS_FOR_LISTED = 100
CLOCK_SKEW = timedelta(minutes=1)  # How far a provider's clock may be behind the log's.


class ProviderQuery:
    """Asks one provider for its receipts, and keeps track of the effects that it could not answer for.

    Its listing starts at `since`, or is whole. With `continues`, earlier passes have seen what was listed before then.
    """

    def __init__(
        self, reader: Reader, name: str, provider: Provider | None, since: datetime | None, *, continues: bool = False
    ) -> None:
        self.name, self.provider, self.since, self.continues = name, provider, since, continues
        self.receipts = 0
        self.unanswered: set[str] = set()
        self.postponed: set[str] = set()
        self.listed_at = reader.now()
        self._reader = reader
        self._time_limit = TimeLimit(provider.timeout if provider else timedelta(0))
        self._listed: dict[str, list[Receipt]] = {}
        self._listed_further: set[str] = set()
        self._errors: list[Exception] = []
        self._failures = 0
        self.unchecked: dict[str, int] = {}  # The first event of each effect, by key.
        self._uncompared: set[str] = set()
        self._timed = provider and dataclasses.replace(
            provider,
            lookup=provider.lookup and self._time_limit.limited(provider.lookup),
            listing=provider.listing and self._time_limit.limited(provider.listing),
        )
        listed = self._list(since or UNIX_EPOCH) if provider and provider.listing else None
        self.has_listing = listed is not None
        for receipt in listed or ():
            self._listed.setdefault(receipt.key, []).append(receipt)

    @property
    def is_blind(self) -> bool:
        """Whether the provider is declared to have no records that can be asked for, as with mail."""
        return self.provider is not None and self.provider.lookup is None and self.provider.listing is None

    @property
    def listing_failed(self) -> bool:
        return self.provider is not None and self.provider.listing is not None and not self.has_listing

    @property
    def only_lists(self) -> bool:
        return self.provider is not None and self.provider.lookup is None and self.provider.listing is not None

    def can_look_up(self, key: str) -> bool:
        return self.provider is not None and self.provider.lookup is not None and not is_keyless(key)

    def list_further(self, states: Iterable[EffectState]) -> None:
        """List again from when the oldest of these effects began, unless lookups can make up for the short listing."""
        if not (self.continues and self.has_listing and self.since):
            return
        old = [each for each in states if each.attempts and not self._covers(each)]
        if not self.only_lists:
            old = [each for each in old if each.key in self._listed]
        if len(old) <= (0 if self.only_lists else _MOST_LOOKUPS_FOR_LISTED):
            return
        if (listed := self._list(min(each.attempts[0].started_at for each in old) - CLOCK_SKEW)) is not None:
            again: dict[str, list[Receipt]] = {each.key: [] for each in old}
            for receipt in listed:
                again.get(receipt.key, []).append(receipt)
            self._listed |= again
            self._listed_further |= again.keys()

    def answer(self, state: EffectState, *, is_due: bool = True) -> tuple[LookupAnswer, bool] | None:
        """The provider's receipts for an effect, and whether they came from `lookup`. None if it could not say."""
        listed, is_covered = self._listed.pop(state.key, []), self._covers(state)
        self.postponed.discard(state.key)
        found: tuple[LookupAnswer, bool] | None = None
        may_ask = self.can_look_up(state.key) and self._failures < _FAILURES_IN_A_ROW
        is_listed_whole = listed and is_covered and (state.attempts or not self.continues)
        if self._timed and may_ask and not is_listed_whole:
            asked = streams.ask_provider(self._reader, self._timed, state.key, state.arguments)
            if asked.error:
                self._note_failure(asked.error)
            else:
                self._failures = 0
                both = {receipt.id: receipt for receipt in (*asked.receipts, *listed)}
                found = LookupAnswer(asked.asked_at, list(both.values())), True
        # A failed lookup is not made up for by a listing that covers only the newest of an effect's receipts.
        is_partial = self.continues and self.can_look_up(state.key) and state.seqs and not is_listed_whole
        if found is None and (is_covered or listed) and not is_partial:
            found = LookupAnswer(self.listed_at, listed), False
        if found is None:
            self._note_unanswered(state, is_due)
            return None
        self.receipts += len(found[0].receipts)
        for receipt in found[0].receipts:
            self._uncompared |= (state.arguments or {}).keys() - (receipt.arguments or {}).keys()
        return found

    def listed(self, key: str) -> list[Receipt]:
        return self._listed.get(key, [])

    def unclaimed_keys(self) -> list[str]:
        """The listed keys that `answer` has not been asked about."""
        return [key for key, receipts in self._listed.items() if receipts]

    def findings(self) -> Iterator[Finding]:
        if self._errors:
            cause = str(self._errors[0])
        elif not self.unchecked:
            return
        elif self.provider is None:
            cause = f"No provider named {self.name!r} was given."
        else:
            cause = f"{self.name!r} cannot be asked about some effects by key, and they began before `since`."
        count = f" Effects that this pass could not check: {len(self.unchecked):,}." if self.unchecked else ""
        yield Finding(
            kind=Kind.PROVIDER_UNCHECKED,
            severity="unknown",
            subject=self.name,
            source=self.name,
            message=cause + count,
            events=tuple(filter(None, self.unchecked.values()))[:MOST_EVENTS_CITED],
        )

    def limits(self) -> Iterator[str]:
        """What this provider, as it is declared, can never show."""
        if self.provider is NO_PROVIDER:
            yield "Some tools' rules name no provider, so what the log says of them is taken on trust."
        elif self.is_blind:
            yield f"{self.name} has neither a lookup nor a listing, so what the log says of it is taken on trust."
        elif self.provider is not None and self.provider.listing is None:
            yield f"{self.name} has no listing, so effects that the log has never heard of cannot be found."
        if self._uncompared:
            yield f"Not compared, as receipts of {self.name} lack them: {', '.join(sorted(self._uncompared))}."

    def close(self) -> None:
        self._time_limit.close()

    def _covers(self, state: EffectState) -> bool:
        """Whether the listing has all of an effect's receipts that no earlier pass has seen."""
        if not self.has_listing or self.since is None or state.key in self._listed_further:
            return self.has_listing
        if state.attempts:
            return state.attempts[0].started_at >= self.since
        return self.continues and not state.is_performed

    def _list(self, since: datetime) -> list[Receipt] | None:
        try:
            return list_receipts(self._timed, self._reader.log.tenant, since) if self._timed else None
        except ProviderUnavailable as error:
            self._note_failure(error)
            return None

    def _note_failure(self, error: Exception) -> None:
        self._errors.append(error)
        self._failures = _FAILURES_IN_A_ROW if isinstance(error.__cause__, TimedOut) else self._failures + 1

    def _note_unanswered(self, state: EffectState, is_due: bool) -> None:
        # Only a whole listing can speak of this effect, and the rotation ends with one.
        is_left_to_listing = self.continues and self.provider and not self.can_look_up(state.key)
        if self.is_blind:
            return
        if is_left_to_listing and not (is_due and state.attempts and self._errors):
            self.postponed.add(state.key)
            return
        self.unchecked[state.key] = state.seqs[0] if state.seqs else 0
        if self._errors:
            self.unanswered.add(state.key)
