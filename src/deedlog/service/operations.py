"""The operations of the HTTP API, each defined once: its method, path, roles, request body and response.

The server makes a route from an operation with `@handles`, in `service.api`. The client sends one with
`Transport.call`. This module imports no web framework, so that the client needs no extra.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from deedlog.conversations.context_builder import Context
from deedlog.conversations.explanations import Explanation
from deedlog.conversations.forks import Branch, Comparison
from deedlog.conversations.message_pages import StoredMessage
from deedlog.conversations.remote_reply_writer import Dictated
from deedlog.conversations.usage import Usage
from deedlog.decisions.undo_rules import UndoStep
from deedlog.effects.spending import CapUse
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events.guards import GuardCount
from deedlog.memory.health import Diagnosis
from deedlog.projections.conversation_state import ConversationState, ObservedCall, ObservedCalls, ReplyState
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.fact_state import Fact
from deedlog.projections.record_state import RecordState
from deedlog.projections.retention_state import Hold
from deedlog.projections.rollback_state import Rollback
from deedlog.projections.run_state import RunState
from deedlog.projections.switch_state import Pause
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.recall_service import IndexStatus
from deedlog.recall.results import Recalled
from deedlog.reconciler.findings import Report
from deedlog.replay.paging import Page
from deedlog.replay.rebuild import Change, Rebuilt
from deedlog.replay.subscriptions import Chunk
from deedlog.replay.verification import Verification
from deedlog.service import requests, responses
from deedlog.service.responses import Done, LoggedEvent, Value
from deedlog.service.tokens import ROLES
from deedlog.storage.writer import Appended

Result = TypeVar("Result")
Roles = tuple[str, ...]

EVERYONE, AGENTS, APPROVERS = ROLES, ("agent", "admin"), ("approver", "admin")
AUDITORS, OVERSEERS, ADMINS = ("auditor", "admin"), ("approver", "auditor", "admin"), ("admin",)


@dataclass(frozen=True)
class Operation(Generic[Result]):
    """One call of the API. Its `path` is below /v1, and its query parameters are those of its handler."""

    method: str
    path: str
    roles: Roles
    body: type[requests.RequestBody] | None
    result: type[Result]
    is_write: bool = False  # The client sends an Idempotency-Key, and refuses the call at an offset.
    takes_offset: bool = False  # It takes `?at=`, which a client at an offset adds.
    is_feed: bool = False  # It answers with server-sent events, each of which holds a `result`.
    tenant_wide: bool = False  # It is closed to tokens that are bound to a user.
    rechecks_token: bool = False  # Its handler checks the token in the commit, so a cached one may pass before that.


def _read(path: str, result: type[Result], roles: Roles = EVERYONE, **options: Any) -> Operation[Result]:
    defaults: dict[str, Any] = {"method": "GET", "body": None, "takes_offset": True}
    return Operation(path=path, roles=roles, result=result, **defaults | options)


def _write(
    method: str, path: str, roles: Roles, body: type[requests.RequestBody] | None, result: type[Result], **options: Any
) -> Operation[Result]:
    return Operation(method, path, roles, body, result, is_write=True, **options)


def _administer(
    path: str, body: type[requests.RequestBody] | None, result: type[Result], roles: Roles = ADMINS
) -> Operation[Result]:
    return _write("POST", path, roles, body, result, tenant_wide=True)


_CHAT, _RUN, _EFFECT = "/conversations/{conversation:str}", "/runs/{run:str}", "/effects/{key:str}"
_REPLY, _APPROVAL = _CHAT + "/replies/{reply:str}", "/approvals/{approval:str}"

# api/lists.py
LIST_CONVERSATIONS = _read("/conversations", Page[ConversationState])
LIST_REPLIES = _read("/replies", list[ReplyState], tenant_wide=True)
LIST_RUNS = _read("/runs", Page[RunState])
LIST_EFFECTS = _read("/effects", Page[EffectState])
LIST_APPROVALS = _read("/approvals", Page[Approval])
LIST_APPROVAL_HISTORY = _read("/approval-history", list[Approval])
LIST_RECORDS = _read("/records", list[RecordState], tenant_wide=True)
PAGE_RECORDS = _read("/record-pages", Page[RecordState], tenant_wide=True)

# api/conversations.py
GET_CONVERSATION = _read(_CHAT, responses.ConversationDetail)
APPEND_MESSAGES = _write("POST", _CHAT + "/messages", AGENTS, requests.Append, Appended, rechecks_token=True)
LIST_MESSAGES = _read(_CHAT + "/messages", Page[StoredMessage])
LIST_TOOL_CALLS = _read(_CHAT + "/tool-calls", list[ObservedCall])
GET_CONVERSATION_TIMELINE = _read(_CHAT + "/timeline", list[LoggedEvent])
DESCRIBE_CONVERSATION = _write("PUT", _CHAT + "/metadata", AGENTS, requests.Describe, Done)
CLOSE_CONVERSATION = _write("POST", _CHAT + "/close", AGENTS, None, Done)
FORK_CONVERSATION = _write("POST", _CHAT + "/forks", AGENTS, requests.Fork, responses.ConversationDetail)
GET_TREE = _read(_CHAT + "/tree", list[Branch])
COMPARE_CONVERSATIONS = _read(_CHAT + "/comparison/{other:str}", Comparison)
LIST_GUESTS = _read(_CHAT + "/guests", list[responses.Guest], takes_offset=False)
SHARE_CONVERSATION = _write("PUT", _CHAT + "/guests/{guest:str}", AGENTS, requests.Share, Done)
UNSHARE_CONVERSATION = _write("DELETE", _CHAT + "/guests/{guest:str}", AGENTS, None, Done)

# api/contexts.py
BUILD_CONTEXT = _write("POST", _CHAT + "/contexts", AGENTS, requests.BuildContext, Context)
PREVIEW_CONTEXT = _read(_CHAT + "/context", Context)
LIST_CONTEXTS = _read(_CHAT + "/contexts", list[LoggedEvent])
GET_CONTEXT = _read(_CHAT + "/contexts/{seq:int}", Context)
PIN_MESSAGE = _write("PUT", _CHAT + "/pins/{seq:int}", AGENTS, requests.Pin, Done)
UNPIN_MESSAGE = _write("DELETE", _CHAT + "/pins/{seq:int}", AGENTS, None, Done)
ADD_SUMMARY = _write("POST", _CHAT + "/summaries", AGENTS, requests.Summarize, Appended)

# api/replies.py
START_REPLY = _write("PUT", _REPLY, AGENTS, requests.StartReply, Dictated)
ADD_TEXT = _write("POST", _REPLY + "/chunks", AGENTS, requests.AddText, Dictated)
FINISH_REPLY = _write("POST", _REPLY + "/finish", AGENTS, requests.FinishReply, Appended)
CANCEL_REPLY = _write("POST", _REPLY + "/cancel", AGENTS, requests.Remark, Done)
GET_REPLY = _read(_REPLY, ReplyState)
FOLLOW_REPLY = _read(_REPLY + "/feed", Chunk, takes_offset=False, is_feed=True)

# api/recall.py
REMEMBER = _write("POST", "/facts", AGENTS, requests.Remember, Remembered)
LIST_FACTS = _read("/facts", list[Fact])
RETRACT_FACT = _write("DELETE", "/facts/{seq:int}", AGENTS, None, Fact)
GET_NOTES = _read("/notes", dict[str, str])
EXTRACT_FACTS = _write("POST", _CHAT + "/extractions", AGENTS, None, list[Remembered])
RECALL = _read("/recall", Recalled, method="POST", body=requests.Search, takes_offset=False)  # `at` is in its body.
FORGET = _write("POST", "/erasures", ADMINS, requests.Forget, ErasureReceipt)

# api/runs.py
START_RUN = _write("PUT", _RUN, AGENTS, requests.InRun, responses.RunDetail)
GET_RUN = _read(_RUN, responses.RunDetail)
GET_TIMELINE = _read(_RUN + "/timeline", list[LoggedEvent])
RECORD_STEP = _write("POST", _RUN + "/steps", AGENTS, requests.Step, responses.StepResult)
SAVE_CHECKPOINT = _write("POST", _RUN + "/checkpoints", AGENTS, requests.Checkpoint, responses.Saved)
RESUME_RUN = _write("POST", _RUN + "/resume", AGENTS, requests.Resume, Value)
TAKE_LEASE = _write("POST", _RUN + "/lease", AGENTS, requests.TakeLease, responses.Leased)
RELEASE_LEASE = _write("POST", _RUN + "/release", AGENTS, requests.InRun, Done)
SUBMIT_RUN = _write("POST", _RUN + "/submit", AGENTS, requests.Submit, Done)
UNDO_RUN = _write("POST", _RUN + "/undo", AGENTS, requests.Undo, UndoStep)
WITHDRAW_APPROVAL = _write("POST", _RUN + "/withdraw", AGENTS, requests.Withdraw, Value)
END_RUN = _write("POST", _RUN + "/end", AGENTS, requests.End, Done)

# api/effects.py
CALL_EFFECT = _write("POST", _RUN + "/calls", AGENTS, requests.Call, responses.Next)
REPORT_OUTCOME = _write("PUT", _EFFECT + "/attempts/{attempt:int}", AGENTS, requests.Outcome, EffectState)
GET_EFFECT = _read(_EFFECT, EffectState)
GET_RECORD = _read("/records/{record:str}", RecordState, tenant_wide=True)
GET_RECORD_TIMELINE = _read("/records/{record:str}/timeline", list[LoggedEvent], tenant_wide=True)

# api/approvals.py
GET_APPROVAL = _read(_APPROVAL, Approval)
APPROVE = _write("POST", _APPROVAL + "/approve", APPROVERS, requests.Approve, Approval)
DENY = _write("POST", _APPROVAL + "/deny", APPROVERS, requests.Remark, Approval)
REVOKE = _write("POST", _APPROVAL + "/revoke", APPROVERS, requests.Remark, Approval)
SETTLE_EFFECT = _write("POST", _EFFECT + "/settle", APPROVERS, requests.Settle, EffectState)
ADD_RECEIPT = _write("POST", _EFFECT + "/receipts", APPROVERS, requests.FoundReceipt, EffectState)
LIST_CAPS = _read("/caps", list[CapUse], takes_offset=False)
LIST_PAUSES = _read("/pauses", list[Pause], tenant_wide=True)
PAUSE = _administer("/pauses", requests.Switch, list[Pause])
UNPAUSE = _administer("/pauses/lift", requests.Switch, list[Pause])
RELEASE_EFFECT = _write("POST", _EFFECT + "/release", APPROVERS, requests.Justify, EffectState)
RELEASE_EFFECTS = _administer("/releases", requests.Justify, Done, APPROVERS)

# api/audit.py
GET_IDENTITY = _read("/me", responses.Identity, takes_offset=False)
GET_POSITION = _read("/position", responses.Position)
LIST_EVENTS = _read("/events", Page[LoggedEvent])
READ_LOG = _read("/log", list[LoggedEvent])
GET_EVENT = _read("/events/{seq:int}", LoggedEvent, takes_offset=False)
FOLLOW_EVENTS = _read("/feed", LoggedEvent, takes_offset=False, is_feed=True)
GET_FINDINGS = _read("/findings", responses.Findings, OVERSEERS, takes_offset=False, tenant_wide=True)
RECONCILE = Operation("POST", "/reconciliations", OVERSEERS, requests.Reconcile, Report, tenant_wide=True)
ACKNOWLEDGE_FINDING = _administer("/findings/{finding:str}/acknowledge", requests.Justify, Done, APPROVERS)
VERIFY = _read("/verifications", Verification, OVERSEERS, method="POST", tenant_wide=True)
EXPLAIN = _read("/explanations", Explanation, OVERSEERS, method="POST", body=requests.Explain, tenant_wide=True)

# api/administration.py
LIST_OBSERVED = _read("/observed", list[ObservedCalls], tenant_wide=True)
GET_USAGE = _read("/usage", list[Usage])
GET_COUNTS = _read("/counts", dict[str, dict[str, int]], tenant_wide=True)
GET_DIGESTS = _read("/digests", dict[str, str], tenant_wide=True)
GET_VIEW_ROWS = _read("/views/{view:str}/rows", dict[str, Any], tenant_wide=True)
GET_VIEW_ROW = _read("/views/{view:str}/rows/{key:str}", responses.ViewRow, tenant_wide=True)
GET_VIEW_DIGEST = _read("/views/{view:str}/digest", Value, tenant_wide=True)
LIST_CHANGES = _read("/changes", list[Change], OVERSEERS, tenant_wide=True)
LIST_ROLLBACKS = _read("/rollbacks", list[Rollback], OVERSEERS, tenant_wide=True)
LIST_GUARDS = _read("/guards", dict[str, GuardCount], OVERSEERS, takes_offset=False, tenant_wide=True)
LIST_HOLDS = _read("/holds", list[Hold], OVERSEERS, tenant_wide=True)
PLACE_HOLD = _administer(_CHAT + "/hold", requests.Remark, Done)
LIFT_HOLD = _administer(_CHAT + "/hold/lift", requests.Remark, Done)
FINISH_ERASURES = _administer("/erasures/finish", requests.FinishErasures, ErasureReceipt)
UNARCHIVE = _administer("/unarchive", requests.Unarchive, Value)
REBUILD_VIEWS = _administer("/rebuilds", requests.Rebuild, list[Rebuilt])
UPDATE_INDEX = _administer("/index", requests.Index, IndexStatus)
DIAGNOSE = _read("/diagnosis", Diagnosis, ADMINS, takes_offset=False, tenant_wide=True)
ROTATE_KEY = _administer("/key/rotate", None, Value)
RETIRE_WITNESS = _administer("/witness/retire", requests.Justify, Value)
