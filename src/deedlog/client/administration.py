"""The client's calls that concern a whole tenant: its views, records, checks, legal holds and upkeep."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from deedlog.aio import HandleTwin, Twin, offload
from deedlog.client.transport import Transport
from deedlog.conversations.explanations import Explanation
from deedlog.conversations.usage import Grouping, Usage
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events.clock import in_utc
from deedlog.events.errors import ReadOnly
from deedlog.events.guards import GuardCount
from deedlog.events.limits import check_choices
from deedlog.memory.health import Diagnosis
from deedlog.projections.conversation_state import ObservedCalls
from deedlog.projections.record_state import RecordState
from deedlog.projections.retention_state import Hold
from deedlog.projections.rollback_state import Rollback
from deedlog.recall.recall_service import IndexStatus
from deedlog.reconciler.findings import Report
from deedlog.replay.rebuild import Change, Rebuilt
from deedlog.replay.verification import Verification
from deedlog.service import operations, requests
from deedlog.service.responses import Findings, LoggedEvent


class Record:
    """As the record of a memory, through the service."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id, self._transport = id, transport.within(id)

    def state(self) -> RecordState | None:
        return self._transport.find(operations.GET_RECORD)

    def timeline(self) -> list[LoggedEvent]:
        return self._transport.call(operations.GET_RECORD_TIMELINE)


class StoredView:
    """A view that the server knows. Its rows come as JSON values."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name, self._transport = name, transport.within(name)

    def get(self, key: str, default: Any = None) -> Any:
        return row.value if (row := self._transport.call(operations.GET_VIEW_ROW, key)).exists else default

    def rows(self) -> dict[str, Any]:
        return self._transport.call(operations.GET_VIEW_ROWS)

    def digest(self) -> str:
        return str(self._transport.call(operations.GET_VIEW_DIGEST).value)


class AdministrationMethods:
    """The methods of `Client` that are closed to a token that is bound to a user."""

    _transport: Transport

    def record(self, id: str) -> Record:
        return Record(self._transport, id)

    def view(self, name: str) -> StoredView:
        return StoredView(self._transport, name)

    def observed(self, *, limit: int | None = None) -> list[ObservedCalls]:
        return self._transport.call(operations.LIST_OBSERVED, query={"limit": limit})

    def counts(self) -> dict[str, dict[str, int]]:
        return self._transport.call(operations.GET_COUNTS)

    def usage(
        self,
        *,
        per: Grouping = "model",
        user: str | None = None,
        conversation: str | None = None,
        run: str | None = None,
    ) -> list[Usage]:
        query = {"per": per, "user": user, "conversation": conversation, "run": run}
        return self._transport.call(operations.GET_USAGE, query=query)

    def digests(self) -> dict[str, str]:
        return self._transport.call(operations.GET_DIGESTS)

    def changes(self, start: int | datetime, end: int | datetime | None = None) -> list[Change]:
        query = {"start": self._transport.seq_of(start), "end": None if end is None else self._transport.seq_of(end)}
        return self._transport.call(operations.LIST_CHANGES, query=query)

    def why(
        self,
        about: int | str | None = None,
        *,
        conversation: str | None = None,
        context: int | None = None,
        key: str | None = None,
    ) -> Explanation:
        body = requests.Explain(about=about, conversation=conversation, context=context, key=key)
        return self._transport.call(operations.EXPLAIN, body=body)

    def verify(self, *, anchor: tuple[int, str] | None = None, archives: bool = False) -> Verification:
        seq, link = anchor or (None, None)
        query = {"anchor_seq": seq, "anchor_link": link, "archives": archives}
        return self._transport.call(operations.VERIFY, query=query)

    def reconcile(
        self, *, repair: bool = False, full: bool = False, since: datetime | None = None, archives: bool = False
    ) -> Report:
        """Compare the log with the server's providers and mirrors."""
        if self._transport.offset is not None:
            raise ReadOnly("A replay cannot be reconciled, since providers answer only for the present.")
        body = requests.Reconcile(repair=repair, full=full, since=since and in_utc(since), archives=archives)
        return self._transport.call(operations.RECONCILE, body=body)

    def findings(self) -> Findings:
        """What the server's newest reconciliation found."""
        return self._transport.call(operations.GET_FINDINGS)

    def last_report(self) -> Report | None:
        """The report in `findings`. None if there has been no reconciliation, or the last one failed."""
        return self.findings().report

    def acknowledge(self, finding_id: str, *, reason: str) -> None:
        self._transport.call(operations.ACKNOWLEDGE_FINDING, finding_id, body=requests.Justify(reason=reason))

    def rollbacks(self) -> list[Rollback]:
        return self._transport.call(operations.LIST_ROLLBACKS)

    def guards(self) -> dict[str, GuardCount]:
        return self._transport.call(operations.LIST_GUARDS)

    def holds(self) -> list[Hold]:
        return self._transport.call(operations.LIST_HOLDS)

    def hold(self, conversation: str, *, reason: str | None = None) -> None:
        self._transport.call(operations.PLACE_HOLD, conversation, body=requests.Remark(reason=reason))

    def lift_hold(self, conversation: str, *, reason: str | None = None) -> None:
        self._transport.call(operations.LIFT_HOLD, conversation, body=requests.Remark(reason=reason))

    def finish_erasures(self, *, give_up: bool = False) -> ErasureReceipt:
        return self._transport.call(operations.FINISH_ERASURES, body=requests.FinishErasures(give_up=give_up))

    def unarchive(self, *, conversation: str | None = None) -> int:
        return int(self._transport.call(operations.UNARCHIVE, body=requests.Unarchive(conversation=conversation)).value)

    def rebuild(self, views: str | Iterable[str] | None = None, *, restart: bool = False) -> list[Rebuilt]:
        body = requests.Rebuild(views=tuple(check_choices(views, "view's name")), restart=restart)
        return self._transport.call(operations.REBUILD_VIEWS, body=body)

    def index(self, *, rebuild: bool = False) -> IndexStatus:
        return self._transport.call(operations.UPDATE_INDEX, body=requests.Index(rebuild=rebuild))

    def doctor(self, *, probe: bool = False) -> Diagnosis:
        return self._transport.call(operations.DIAGNOSE, query={"probe": probe})

    def rotate_key(self) -> str:
        return str(self._transport.call(operations.ROTATE_KEY).value)

    def retire_witness(self, *, reason: str) -> bool:
        return bool(self._transport.call(operations.RETIRE_WITNESS, body=requests.Justify(reason=reason)).value)


class AsyncRecord(HandleTwin[Record]):
    """`Record` for asyncio."""

    state = offload(Record.state)
    timeline = offload(Record.timeline)


class AsyncStoredView(Twin[StoredView]):
    """`StoredView` for asyncio."""

    @property
    def name(self) -> str:
        return self._blocking.name

    get = offload(StoredView.get)
    rows = offload(StoredView.rows)
    digest = offload(StoredView.digest)


Blocking = TypeVar("Blocking", bound=AdministrationMethods)


class AsyncAdministrationMethods(Twin[Blocking]):
    """`AdministrationMethods` for asyncio."""

    def record(self, id: str) -> AsyncRecord:
        return AsyncRecord(self._blocking.record(id))

    def view(self, name: str) -> AsyncStoredView:
        return AsyncStoredView(self._blocking.view(name))

    observed = offload(AdministrationMethods.observed)
    counts = offload(AdministrationMethods.counts)
    usage = offload(AdministrationMethods.usage)
    digests = offload(AdministrationMethods.digests)
    changes = offload(AdministrationMethods.changes)
    why = offload(AdministrationMethods.why)
    verify = offload(AdministrationMethods.verify)
    reconcile = offload(AdministrationMethods.reconcile)
    findings = offload(AdministrationMethods.findings)
    last_report = offload(AdministrationMethods.last_report)
    acknowledge = offload(AdministrationMethods.acknowledge)
    rollbacks = offload(AdministrationMethods.rollbacks)
    guards = offload(AdministrationMethods.guards)
    holds = offload(AdministrationMethods.holds)
    hold = offload(AdministrationMethods.hold)
    lift_hold = offload(AdministrationMethods.lift_hold)
    finish_erasures = offload(AdministrationMethods.finish_erasures)
    unarchive = offload(AdministrationMethods.unarchive)
    rebuild = offload(AdministrationMethods.rebuild)
    index = offload(AdministrationMethods.index)
    doctor = offload(AdministrationMethods.doctor)
    rotate_key = offload(AdministrationMethods.rotate_key)
    retire_witness = offload(AdministrationMethods.retire_witness)
