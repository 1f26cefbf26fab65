"""Bringing purged bodies back."""

from functools import partial

from msgspec.structs import replace

from deedlog.archives import objects
from deedlog.archives.choosing import Owners
from deedlog.archives.courier import Courier
from deedlog.events.custody import BodiesReturned
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError
from deedlog.events.ranges import Ranges
from deedlog.replay import carrying
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Progress
from deedlog.writer.writer import retrying


def bring_back(courier: Courier, conversation: str | None, progress: Progress | None) -> int:
    """Puts purged bodies into the log again. Their copies stay in the archive."""
    reader, owners = courier.reader, Owners(courier.reader)
    custody = courier.ledger.read().custody
    purged, count = custody.purged - custody.erased, 0
    entries = carrying.entries_in(reader.bare, purged)
    if conversation is not None:
        upto = {segment.stream: segment.upto_seq for segment in Lineage(reader, conversation).segments()}
        entries = (e for e in entries if e.seq <= upto.get(owners.stream_of_conversation(e) or b"", 0))
    filled = (replace(entry, body=entry.body or _fetched(courier, entry)) for entry in entries)

    def put_back(group: list[Entry]) -> int:
        account = courier.ledger.read()
        if bodies := {
            entry.seq: entry.body for entry in group if entry.body and entry.seq not in account.custody.erased
        }:
            courier.writer.amend([BodiesReturned(ranges=Ranges.of(bodies).pairs)], bodies, account.versions)
        return len(bodies)

    for group in objects.in_groups(filled):
        count += retrying(partial(put_back, group))
        if progress:
            progress(count, len(purged))
    return count


def _fetched(courier: Courier, entry: Entry) -> bytes | None:
    try:
        return courier.shelves.fetch(courier.ledger.last_read.custody, entry)
    except ArchiveError:
        return courier.reader.log.read(entry.seq - 1, entry.seq, 1)[0].body  # It looks again for an erasure.
