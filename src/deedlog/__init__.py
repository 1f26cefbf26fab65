"""A memory for AI agents that can be trusted with money."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from deedlog.effects.effect import Effect, effect
from deedlog.events.errors import (
    AlreadyDecided,
    ApprovalRequired,
    ArchiveError,
    BackupDamaged,
    CommitUnknown,
    CorruptLog,
    DeedlogError,
    Denied,
    EffectForbidden,
    EffectHeld,
    EffectInProgress,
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
from deedlog.events.event import Event
from deedlog.events.items import NewMessage, NewNote
from deedlog.events.provider import Provider, Receipt
from deedlog.evidence.heads import BadSignature
from deedlog.evidence.keys import generate_key
from deedlog.evidence.verifying import verify_bundle as verify_evidence
from deedlog.masking.policy import SecretRule, Secrets
from deedlog.memory.backfilling import backfill
from deedlog.memory.backing_up import backup, verify_backup
from deedlog.memory.conversation import Conversation
from deedlog.memory.copying import copy
from deedlog.memory.memory import Memory
from deedlog.memory.opening import open, tenants
from deedlog.memory.restoring import restore
from deedlog.memory.run import Run
from deedlog.projections.business import RecordState
from deedlog.projections.custom import View
from deedlog.projections.facts import Fact
from deedlog.recall.extracting import ExtractorFailed
from deedlog.recall.local_embedder import LocalEmbedder
from deedlog.recall.remote_embedder import OpenAIEmbedder
from deedlog.recall.settings import Embedder, IndexPolicy, NewFact, Passage, Recall
from deedlog.reconciler.findings import Finding, Report
from deedlog.reconciler.mirror import Mirror

__all__ = [
    "AlreadyDecided",
    "ApprovalRequired",
    "ArchiveError",
    "BackupDamaged",
    "BadSignature",
    "CommitUnknown",
    "Conversation",
    "CorruptLog",
    "DeedlogError",
    "Denied",
    "Effect",
    "EffectForbidden",
    "EffectHeld",
    "EffectInProgress",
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
    "NewFact",
    "NewMessage",
    "NewNote",
    "NewerFormat",
    "NotAStore",
    "NotFound",
    "NotPerformed",
    "OpenAIEmbedder",
    "OutcomeUnknown",
    "Passage",
    "Provider",
    "ProviderUnavailable",
    "ReadOnly",
    "Recall",
    "Receipt",
    "RecordState",
    "ReplyClosed",
    "Report",
    "Run",
    "RunFinished",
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
    "WrongUser",
    "backfill",
    "backup",
    "copy",
    "effect",
    "generate_key",
    "open",
    "restore",
    "tenants",
    "verify_backup",
    "verify_evidence",
]

if TYPE_CHECKING:
    import deedlog.aio  # noqa: F401
else:

    def __getattr__(name: str) -> ModuleType:
        # asyncio is slow to import, so only those who use it pay.
        if name == "aio":
            return importlib.import_module("deedlog.aio")
        raise AttributeError(f"module 'deedlog' has no attribute {name!r}")
