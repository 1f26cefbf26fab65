"""The demo's outside world, in two plain files: a billing system that ignores idempotency keys, and tickets."""

import json
import os
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from deedlog.events.errors import NotFound
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.provider import Provider, Receipt
from deedlog.memory import opening
from deedlog.memory.memory import Memory
from deedlog.projections.business import RecordState
from deedlog.reconciler.mirror import Mirror


class Outside:
    def __init__(self, mem: Memory) -> None:
        store = Path(mem._parts.store.label)
        self.folder = (
            store if store.is_dir() else Path("deedlog-demo").absolute()
        ) / f"outside-{mem.at(0).position()[1][:8]}"
        self.billing = Provider("billing", lookup=self._lookup, listing=self._listing, settle=timedelta(seconds=30))
        self.tickets = Mirror("tickets", expected=_ticket_status, read=self.ticket, write=self.set_ticket)

    def pay(self, key: str, order: int, cents: int) -> dict[str, Any]:
        refund = {"id": f"re_{len(self.refunds()) + 1}", "key": key, "order": order, "cents": cents}
        self._write("billing.json", [*self.refunds(), refund])
        return refund

    def refunds(self) -> list[dict[str, Any]]:
        return list(self._read("billing.json"))

    def ticket(self, record: str) -> str | None:
        return dict[str, str](self._read("tickets.json")).get(record)

    def set_ticket(self, record: str, status: str) -> None:
        self._write("tickets.json", dict(self._read("tickets.json")) | {record: status})

    def _listing(self, since: datetime | None = None) -> list[Receipt]:
        return [
            Receipt(
                each["key"],
                each["id"],
                {"order": each["order"], "cents": each["cents"]},
                each,
                f"ns-order-{each['order']}",
                "refund",
            )
            for each in self.refunds()
        ]

    def _lookup(self, key: str) -> list[Receipt]:
        return [receipt for receipt in self._listing() if receipt.key == key]

    def _read(self, name: str) -> Any:
        path = self.folder / name
        return json.loads(path.read_text()) if path.exists() else ()

    def _write(self, name: str, value: object) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := self.folder / name).touch(mode=0o600)
        path.write_text(json.dumps(value, indent=2) + "\n")


def _ticket_status(record: RecordState) -> str | None:
    return "refunded" if record.succeeded("refund") else None


def open_from_environment(*, read_only: bool = False) -> Memory:
    return opening.open(
        os.environ["DEEDLOG_STORE"], os.environ.get("DEEDLOG_TENANT", DEFAULT_TENANT), read_only=read_only
    )


def app() -> list[Provider | Mirror]:
    with open_from_environment(read_only=True) as mem:
        outside = Outside(mem)
    if not outside.folder.is_dir():
        raise NotFound("This store was not made by `deedlog demo`, or the demo's files are elsewhere.")
    return [outside.billing, outside.tickets]
