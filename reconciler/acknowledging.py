"""Findings that no repair can undo stand until a person takes them on."""

import re
from contextlib import suppress

from msgspec.structs import replace

from deedlog.events.bodies import FindingAcknowledged
from deedlog.events.errors import NotFound, VersionConflict
from deedlog.events.identity import Identity
from deedlog.reconciler.findings import STANDING, Finding
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer


def identify(reader: Reader, finding: Finding) -> Finding:
    """Gives a standing finding its id. A further receipt makes it a new finding."""
    if finding.kind not in STANDING or finding.severity != "problem":
        return finding
    identity = reader.log.identity
    about = finding.receipts and sorted(receipt.id for receipt in finding.receipts)
    finding_id = _sealed(identity, identity.value_digest([finding.kind, finding.subject, about or finding.events])[:12])
    for event in reader.stream(reader.stream_id("finding", finding_id)):
        if isinstance(event.body, FindingAcknowledged):
            return replace(finding, id=finding_id, acknowledged_by=event.body.by)
    return replace(finding, id=finding_id)


def acknowledge(reader: Reader, writer: Writer, finding_id: str, by: str, reason: str) -> None:
    parts = re.fullmatch(r"fi-([0-9a-f]{12})[0-9a-f]{4}", finding_id)
    if not parts or _sealed(reader.log.identity, parts[1]) != finding_id:
        raise NotFound(f"{finding_id!r:.80} is not the id of a finding in this log. Nothing was written.")
    body = FindingAcknowledged(finding=finding_id, by=by, reason=reason)
    with suppress(VersionConflict):  # The first acknowledgement stands.
        writer.append([body], expected={writer.stream_of(body): 0})


def _sealed(identity: Identity, digits: str) -> str:
    """Check digits, so that a mistyped id is refused without asking the providers again."""
    return f"fi-{digits}{identity.value_digest(digits)[:4]}"
