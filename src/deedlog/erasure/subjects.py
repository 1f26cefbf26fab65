"""Subjects: how a request to forget is written down without the name that is to be forgotten."""

from datetime import datetime

from deedlog.erasure.postings import stream_kind
from deedlog.events.clock import to_us
from deedlog.events.envelope import Entry, Identity
from deedlog.events.log_events import KEEPING_EFFECTS
from deedlog.recovery.witness import ErasureSubject

# Effects with their approvals, the business records that they change, and what was counted and found about them.
_BUSINESS_STREAMS = ("effect", "record", "finding", "cap", "tool")


def is_business(entry: Entry) -> bool:
    """Whether an erasure that keeps effects keeps this event."""
    return stream_kind(entry) in _BUSINESS_STREAMS


def of_name(identity: Identity, kind: str, name: str, *, keeps_effects: bool) -> ErasureSubject:
    """A user or a conversation, as a keyed digest, which finds the name's events without holding the name."""
    return ErasureSubject(kind + KEEPING_EFFECTS * keeps_effects, identity.stream(kind, name).hex())


def of_age(cutoff: datetime, *, keeps_effects: bool) -> ErasureSubject:
    return ErasureSubject("age" + KEEPING_EFFECTS * keeps_effects, to_us(cutoff).to_bytes(8, signed=True).hex())
