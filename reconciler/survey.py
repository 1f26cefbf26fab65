"""Asking one provider what it has done, and keeping track of what it could not say."""

from collections.abc import Iterator
from datetime import datetime

from deedlog.decisions.evidence import Lookup
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.errors import ProviderUnavailable
from deedlog.events.provider import Provider, Receipt, list_receipts
from deedlog.projections.effect import EffectState
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay import inquiry
from deedlog.replay.reader import Reader

# Each failure may be a long time-out, so a provider that is down is not asked about every key.
_FAILURES_IN_A_ROW = 3
_MOST_EVENTS_CITED = 50


class Survey:
    def __init__(self, reader: Reader, name: str, provider: Provider | None, since: datetime | None) -> None:
        self.name = name
        self.provider = provider
        self.receipts = 0
        self.unanswered: set[str] = set()
        self._reader = reader
        self._listed_at = reader.now()
        self._listed: dict[str, list[Receipt]] = {}
        self.has_listing = False
        self._errors: list[Exception] = []
        self._failures = 0
        self._unchecked: list[int] = []
        self._uncompared: set[str] = set()
        self._since = since
        if provider is not None and provider.listing is not None:
            try:
                for receipt in list_receipts(provider, reader.log.tenant, since or UNIX_EPOCH):
                    self._listed.setdefault(receipt.key, []).append(receipt)
                self.has_listing = True
            except ProviderUnavailable as error:
                self._errors.append(error)

    def answer(self, state: EffectState) -> tuple[Lookup, bool] | None:
        """What the provider has under the key, and whether `lookup` said so. None if it could not say."""
        listed = self._listed.pop(state.key, [])
        began = state.attempts[0].started_at if state.attempts else None
        # A listing that starts at `since` is silent on what happened before.
        is_covered = self.has_listing and (self._since is None or (began is not None and began >= self._since))
        found: tuple[Lookup, bool] | None = None
        lookup = self.provider and self.provider.lookup and self._failures < _FAILURES_IN_A_ROW
        if self.provider and lookup and not (listed and is_covered):
            asked = inquiry.ask(self._reader, self.provider, state.key)
            self._failures = self._failures + 1 if asked.error else 0
            if asked.error:
                self._errors.append(asked.error)
            else:
                both = {receipt.id: receipt for receipt in (*asked.receipts, *listed)}
                found = Lookup(asked.asked_at, list(both.values())), True
        if found is None and (listed or is_covered):
            found = Lookup(self._listed_at, listed), False
        if found is None:
            self._unchecked += state.seqs[:1]
            if self._errors:
                self.unanswered.add(state.key)
            return None
        self.receipts += len(found[0].receipts)
        for receipt in found[0].receipts:
            self._uncompared |= (state.arguments or {}).keys() - (receipt.arguments or {}).keys()
        return found

    def listed(self, key: str) -> list[Receipt]:
        return self._listed.get(key, [])

    def unclaimed_keys(self) -> list[str]:
        """The listed keys that `answer` has not been asked about."""
        return list(self._listed)

    def findings(self) -> Iterator[Finding]:
        if self._errors:
            cause = str(self._errors[0])
        elif not self._unchecked:
            return
        elif self.provider is None:
            cause = f"No provider named {self.name!r} was given."
        elif self.has_listing:
            cause = f"{self.name!r} has no lookup, and some effects began before `since`."
        else:
            cause = f"{self.name!r} has neither a lookup nor a listing."
        count = f" Effects in the log that could not be checked: {len(self._unchecked):,}." if self._unchecked else ""
        yield Finding(
            kind=Kind.PROVIDER_UNCHECKED,
            severity="unknown",
            subject=self.name,
            message=cause + count,
            events=tuple(self._unchecked[:_MOST_EVENTS_CITED]),
        )

    def limits(self) -> Iterator[str]:
        if self.provider is not None and self.provider.listing is None:
            yield f"{self.name} has no listing, so effects that the log has never heard of cannot be found."
        if self._uncompared:
            yield f"Not compared, as receipts of {self.name} lack them: {', '.join(sorted(self._uncompared))}."
