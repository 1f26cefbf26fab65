"""A memory for AI agents that can be trusted with money."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from deedlog.effects.caller import Outcome
from deedlog.effects.declaration import ApprovalRule as Approval
from deedlog.effects.declaration import Effect, effect
from deedlog.effects.tool_rule import Rule, current_key
from deedlog.effects.workflow import Workflow, workflow
from deedlog.events.codec import Event
from deedlog.events.effect_terms import Cap, Money
from deedlog.events.errors import (
    AlreadyDecided,
    ApprovalRequired,
    ApproverRefused,
    ArchiveError,
    BackupDamaged,
    CapReached,
    CommitUnknown,
    CorruptLog,
    DeedlogError,
    Denied,
    EffectForbidden,
    EffectHeld,
    EffectInProgress,
    EffectReversed,
    EffectsPaused,
    EncryptionKeyError,
    Erased,
    ErasureUnfinished,
    InvalidCursor,
    InvalidInput,
    KeyConflict,
    LeaseHeld,
    LimitExceeded,
    MissingExtra,
    NewerFormat,
    NotAStore,
    NotFound,
    NotPerformed,
    OutcomeUnknown,
    ProviderUnavailable,
    ReadOnly,
    ReplyClosed,
    RunFinished,
    RunUndone,
    SecretRefused,
    StoreError,
    StoreFull,
    StoreNotFound,
    StoreUnavailable,
    UnderHold,
    VersionConflict,
    ViewFailed,
    WitnessUnavailable,
    WrongUser,
)
from deedlog.events.message_input import NewMessage, NewNote
from deedlog.events.provider import Pending, Provider, Receipt
from deedlog.memory.backfill_jobs import backfill
from deedlog.memory.conversation_handle import Conversation
from deedlog.memory.memory import Memory, open, restore, tenants
from deedlog.memory.run_handle import Run
from deedlog.projections.fact_state import Fact
from deedlog.projections.projection import View
from deedlog.projections.record_state import RecordState
from deedlog.recall.configuration import Embedder, IndexPolicy, NewFact, Passage, Recall
from deedlog.recall.embedders import LocalEmbedder, OpenAIEmbedder
from deedlog.recall.extraction import ExtractorFailed
from deedlog.recall.extractors import OpenAIExtractor
from deedlog.reconciler.findings import Finding, Report
from deedlog.reconciler.mirror import Mirror
from deedlog.recovery.backups import backup, verify_backup
from deedlog.recovery.bundles import verify_bundle as verify_evidence
from deedlog.recovery.signatures import BadSignature, generate_key
from deedlog.recovery.store_copy import copy
from deedlog.storage.masking.policy import SecretRule, Secrets
from deedlog.workers.dispatcher import Worker

__all__ = [
    "AlreadyDecided",
    "Approval",
    "ApprovalRequired",
    "ApproverRefused",
    "ArchiveError",
    "BackupDamaged",
    "BadSignature",
    "Cap",
    "CapReached",
    "CommitUnknown",
    "Conversation",
    "CorruptLog",
    "DeedlogError",
    "Denied",
    "Effect",
    "EffectForbidden",
    "EffectHeld",
    "EffectInProgress",
    "EffectReversed",
    "EffectsPaused",
    "Embedder",
    "EncryptionKeyError",
    "Erased",
    "ErasureUnfinished",
    "Event",
    "ExtractorFailed",
    "Fact",
    "Finding",
    "IndexPolicy",
    "InvalidCursor",
    "InvalidInput",
    "KeyConflict",
    "LeaseHeld",
    "LimitExceeded",
    "LocalEmbedder",
    "Memory",
    "Mirror",
    "MissingExtra",
    "Money",
    "NewFact",
    "NewMessage",
    "NewNote",
    "NewerFormat",
    "NotAStore",
    "NotFound",
    "NotPerformed",
    "OpenAIEmbedder",
    "OpenAIExtractor",
    "Outcome",
    "OutcomeUnknown",
    "Passage",
    "Pending",
    "Provider",
    "ProviderUnavailable",
    "ReadOnly",
    "Recall",
    "Receipt",
    "RecordState",
    "ReplyClosed",
    "Report",
    "Rule",
    "Run",
    "RunFinished",
    "RunUndone",
    "SecretRefused",
    "SecretRule",
    "Secrets",
    "StoreError",
    "StoreFull",
    "StoreNotFound",
    "StoreUnavailable",
    "UnderHold",
    "VersionConflict",
    "View",
    "ViewFailed",
    "WitnessUnavailable",
    "Worker",
    "Workflow",
    "WrongUser",
    "backfill",
    "backup",
    "copy",
    "current_key",
    "effect",
    "generate_key",
    "open",
    "restore",
    "tenants",
    "verify_backup",
    "verify_evidence",
    "workflow",
]

if TYPE_CHECKING:
    import deedlog.aio  # noqa: F401
else:

    def __getattr__(name: str) -> ModuleType:
        # asyncio is slow to import, so only those who use it pay.
        if name == "aio":
            return importlib.import_module("deedlog.aio")
        raise AttributeError(f"module 'deedlog' has no attribute {name!r}")
