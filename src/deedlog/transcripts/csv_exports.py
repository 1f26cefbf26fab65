"""Effects and approvals as CSV, for a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal

from deedlog.events.clock import from_us
from deedlog.events.provider import outside_key
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay.reader import Reader
from deedlog.transcripts.exporters import visible

# Without it, Excel reads the file in the system's own encoding.
_BYTE_ORDER_MARK = "\ufeff"
_EFFECT_COLUMNS = (
    "seq", "key", "tool", "provider", "status", "amount", "currency", "requested_at", "performed_at", "user",
    "conversation", "run", "record", "approved_by", "attempts", "provider_key", "receipts", "arguments", "result",
)  # fmt: skip
_APPROVAL_COLUMNS = (
    "seq", "id", "key", "tool", "status", "amount", "currency", "requested_at", "decided_at", "user", "conversation",
    "run", "record", "approvers_needed", "approved_by", "decided_by", "reason", "arguments", "edited_from",
)  # fmt: skip


def effects_csv(effects: Iterable[EffectState], reader: Reader) -> Iterator[str]:
    def row(each: EffectState) -> tuple[object, ...]:
        first = reader.envelope(each.seqs[0])
        approvers = each.approval.approved_by if each.approval else ()
        return (
            *(each.seqs[0], each.key, each.tool, each.provider, each.status),
            *(each.amount, each.money and each.money.currency, first and from_us(first.time_us), each.performed_at),
            *(each.user, each.conversation, each.run, each.record, "; ".join(approvers), len(each.attempts)),
            *(outside_key(reader.log.tenant, each.key), "; ".join(receipt.id for receipt in each.receipts)),
            *(_as_json(each.arguments), _as_json(each.result)),
        )

    return _lines(_EFFECT_COLUMNS, map(row, effects))


def approvals_csv(approvals: Iterable[Approval]) -> Iterator[str]:
    def row(each: Approval) -> tuple[object, ...]:
        decided_at = next((decision.time for decision in each.decisions if decision.seq == each.decided_seq), None)
        return (
            *(each.seq, each.id, each.key, each.tool, each.status),
            *(each.amount, each.money and each.money.currency, each.requested_at, decided_at),
            *(each.user, each.conversation, each.run, each.record),
            *(each.rule.approvers, "; ".join(each.approved_by), each.by, each.reason),
            *(_as_json(each.arguments), _as_json(each.original or None)),
        )

    return _lines(_APPROVAL_COLUMNS, map(row, approvals))


def _lines(columns: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    yield f"{_BYTE_ORDER_MARK}{','.join(columns)}\r\n"
    for row in rows:
        # Text is always quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell.
        csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, row))
        yield line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, int | Decimal):
        return value
    text = visible(str(value or ""))
    # A spreadsheet would run such text as a formula.
    return (
        f"'{text}"
        if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) or text[:1] in ("\t", "\n")
        else text
    )


def _as_json(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)
