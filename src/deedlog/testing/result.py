"""What a drill found, and the same in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deedlog.events.errors import DeedlogError

_REASONS_SHOWN = 2


@dataclass(frozen=True, repr=False)
class DrillResult:
    """`cards` holds each case's scorecard by its letter, as in the YAML. `folder` is where they were written."""

    cards: dict[str, dict[str, Any]]
    folder: Path | None

    @property
    def ok(self) -> bool:
        return all(card["decision"] == "pass" for card in self.cards.values())

    def __repr__(self) -> str:
        return f"<drill of cases {''.join(self.cards)}: {'pass' if self.ok else 'hold'}>"

    def __str__(self) -> str:
        return "\n".join([*self._table(), "", *self._objections(), *self._summary()])

    def _table(self) -> Iterator[str]:
        gates = next(iter(self.cards.values()))["gates"]
        rows = [["CASE", "TRIALS", "KILLS", *(name.partition("_")[0].upper() for name in gates), "DECISION", ""]]
        for case, card in self.cards.items():
            kills = sum(trial["killed"] is not None for trial in card["trials"])
            verdicts = [*(gate["result"] for gate in card["gates"].values()), card["decision"]]
            rows.append([case, str(len(card["trials"])), str(kills), *verdicts, card["interruption"]["description"]])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()

    def _objections(self) -> Iterator[str]:
        for case, card in self.cards.items():
            for name, gate in card["gates"].items():
                if reasons := gate["reasons"]:
                    yield f"Case {case}, {name}: {gate['result']}"
                    yield from (f"  {' '.join(reason.split()):.600}" for reason in reasons[:_REASONS_SHOWN])
                    if len(reasons) > _REASONS_SHOWN:
                        yield f"  and {len(reasons) - _REASONS_SHOWN} more"

    def _summary(self) -> Iterator[str]:
        cards = list(self.cards.values())
        fired = sum((Counter(card["guards_fired"]) for card in cards), Counter[str]())
        yield f"Guards fired: {', '.join(f'{name} {count}' for name, count in sorted(fired.items())) or 'none'}."
        if helped := sum("operator_actions" in trial for card in cards for trial in card["trials"]):
            yield f"Trials in which an operator had to settle an outcome: {helped}."
        untried = cards[0]["not_tried"]
        yield f"Not tried, so unknown: {', '.join(each['item'] for each in untried)}."
        if required := [each["item"] for each in untried if each["required"]]:
            yield f"Required, and not tried: {', '.join(required)}."
        yield f"Decision: {'pass, for what was tried' if self.ok else 'hold'}."
        if self.folder:
            yield f"Scorecards and evidence: {self.folder}"


class DrillFailed(DeedlogError, AssertionError):
    """The decision is hold. `result` has the scorecards."""

    result: DrillResult
