"""The format of archive objects, and reading them back.

An archive object is a file with a line of JSON for each event body. It is part of the stored format: see
docs/reference/format.md. A body that is read from an archive counts only if it has the digest that the log's chain
covers.
"""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

from deedlog.archives.targets import program
from deedlog.archives.targets.factory import EncryptedTarget, open_target
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, InvalidInput, MissingExtra, NewerFormat
from deedlog.events.limits import MIB
from deedlog.events.ports import ArchiveTarget
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import ArchiveCopy, Place, RetentionState
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.verification import VerificationProblem
from deedlog.storage import fork_safety

# An object's contents: a sequence number and a body, by the body's digest. The salt makes a digest unique, and a
# sequence number is not unique once a store has been restored.
Records = dict[bytes, tuple[int, bytes]]
# Stands for an erased body, so that a log that was restored from before the erasure can learn of the erasure.
ERASED = b""
# The key that stands for all the lines that cannot be read.
UNREADABLE = b"?"

_OBJECT_FORMAT = 1  # 2 is such an object, encrypted.
_OBJECT_EVENTS = 5000
_OBJECT_BYTES = 4 * MIB
_HEADER = re.compile(rb'\{"deedlog_archive":([0-9]{1,9})\}')
_RECORD = re.compile(rb'\{"seq":([0-9]{1,19}),(?:"body":(.+)|"erased":"([0-9a-f]{64})")\}', re.DOTALL)

TargetLocation = str | os.PathLike[str]

_CACHE_BYTES = 64 * MIB
_ERASED_THERE = "An erasure that this log has lost took it from there. Run `deedlog forget --finish`."


def new_object_name(log_id: bytes, first: int, last: int) -> str:
    return f"{log_id.hex()}/{first:012}-{last:012}-{os.urandom(4).hex()}.a.jsonl"


def twin_name(name: str) -> str:
    """An object's other name: "….b.jsonl" for "….a.jsonl", and the reverse.

    An erasure rewrites an object under its twin's name, so that even an older backup knows where to look.
    """
    stem, side, _ = name.rsplit(".", 2)
    return f"{stem}.{'b' if side == 'a' else 'a'}.jsonl"


def records_of(entries: Iterable[Entry]) -> Records:
    return {entry.body_digest: (entry.seq, entry.body) for entry in entries if entry.body is not None}


def encode_object(records: Records) -> bytes:
    lines = (
        b'{"seq":%d,"body":%b}\n' % (seq, body)
        if body
        else b'{"seq":%d,"erased":"%b"}\n' % (seq, digest.hex().encode())
        for digest, (seq, body) in records.items()
    )
    return b'{"deedlog_archive":%d}\n%b' % (_OBJECT_FORMAT, b"".join(lines))


def decode_object(data: bytes) -> Records:
    """The records that can be read. The digests are computed here, so a damaged line matches no event."""
    if (header := _HEADER.match(data)) and int(header[1]) > _OBJECT_FORMAT:
        raise NewerFormat(f"An archived object is in format {int(header[1])}, newer than this deedlog. Upgrade it.")
    records: Records = {}
    for line in filter(None, data[header.end() if header else 0 :].splitlines()):
        if (found := _RECORD.fullmatch(line)) is None:
            records[UNREADABLE] = (0, ERASED)
        else:
            digest = sha256(found[2]).digest() if found[2] else bytes.fromhex(found[3].decode())
            records[digest] = (int(found[1]), found[2] or ERASED)
    return records


def in_groups(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Splits entries into groups that each fit into one object."""
    group, size = list[Entry](), 0
    for entry in entries:
        group.append(entry)
        if len(group) == _OBJECT_EVENTS or (size := size + len(entry.body or b"")) > _OBJECT_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


class ArchiveReader:
    """Opens archive targets, and fetches and caches the objects in them.

    `named` are the targets that the user gave: commands that may be run, and places that archives have moved to.
    """

    def __init__(self, named: Iterable[TargetLocation]) -> None:
        self._targets: dict[str, ArchiveTarget] = {}
        self._named = [self.given(location) for location in named]
        self._cache: dict[Place, tuple[Records, int]] = {}
        self._last: Records = {}
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._lock = threading.Lock()

    def given(self, location: TargetLocation) -> ArchiveTarget:
        """The target at a location that the user gave."""
        target = EncryptedTarget(open_target(location))
        return self._targets.setdefault(target.location, target)

    def recorded(self, location: str) -> ArchiveTarget:
        """The target at a location that the log names. A command is refused unless this user has chosen it before."""
        if location not in self._targets:
            if not program.is_trusted(location):
                raise ArchiveError(
                    f"The log names the command {location!r:.300}, which this user has never chosen to run. "
                    "If you trust it, name it with archives= or DEEDLOG_ARCHIVES."
                )
            try:
                self._targets[location] = EncryptedTarget(open_target(location, recorded=True))
            except InvalidInput as error:
                raise ArchiveError(str(error)) from error
        return self._targets[location]

    def places_of(self, copy: ArchiveCopy) -> Iterator[ArchiveTarget | ArchiveError]:
        """The copy's own target, or the error from opening it, and then the targets that it may have moved to."""
        try:
            yield self.recorded(copy.target)
        except ArchiveError as error:
            yield error
        yield from (target for target in self._named if target.location != copy.target)

    def find(self, copy: ArchiveCopy) -> tuple[ArchiveTarget, str, Records] | None:
        """Reads a copy without the cache. None if every target was reached, and none has it under either name."""
        failure = None
        for target in self.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                for name in (copy.name, twin_name(copy.name)):
                    if (data := target.get(name)) is not None:
                        return target, name, decode_object(data)
            except (ArchiveError, MissingExtra) as error:
                failure = failure or ArchiveError(str(error))
        if failure:
            raise failure
        return None

    def read_everywhere(self, copy: ArchiveCopy) -> tuple[list[ArchiveTarget], dict[str, Records]]:
        """The targets that have a copy, and the records that they all agree on under each of its two names.

        A name that only some of the targets have is given with no records. The copy's own target may be unreachable,
        since the archive may have been moved.
        """
        targets, found, failure = [], [], None
        for target in self.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                there = {
                    name: data for name in (copy.name, twin_name(copy.name)) if (data := target.get(name)) is not None
                }
            except (ArchiveError, MissingExtra) as error:
                if not isinstance(target, ArchiveError) and target.location != copy.target:
                    raise ArchiveError(str(error)) from error
                failure = ArchiveError(str(error))
            else:
                targets += [target] * bool(there)
                found += [there] * bool(there)
        if failure and not found:
            raise failure
        versions = {name: {there.get(name) for there in found} for there in found for name in there}
        return targets, {
            name: decode_object(each.pop() or b"") if len(each) == 1 else {} for name, each in versions.items()
        }

    def check(self, copy: ArchiveCopy, entries: Sequence[Entry]) -> None:
        """Raises unless the copy, read afresh, holds the body of each entry."""
        if (found := self.find(copy)) is None:
            raise ArchiveError(f"The object {copy.name} has vanished from {copy.target}.")
        if lacking := [entry.seq for entry in entries if not found[2].get(entry.body_digest, (0, b""))[1]]:
            raise ArchiveError(
                f"The object {copy.name} at {copy.target} has rotted: {len(lacking):,} of its bodies are missing or "
                f"altered, the first being that of event {lacking[0]}."
            )

    def fetch(self, retention: RetentionState, entry: Entry) -> bytes:
        """The body of a purged entry, from the newest confirmed copy that has it. Raises ArchiveError."""
        if (record := self._last.get(entry.body_digest)) and record[1]:
            return record[1]
        problem = "No confirmed archive holds it."
        for copy in sorted((c for c in retention.confirmed() if entry.seq in c.ranges), key=lambda c: -c.seq):
            try:
                self._last = records = self._records(copy, entry.body_digest)
                if (record := records.get(entry.body_digest)) and record[1]:
                    return record[1]
                problem = f"The object {copy.name} at {copy.target} {'lacks it' if records else 'is gone or empty'}."
                problem = _ERASED_THERE if record else problem
            except ArchiveError as error:
                problem = str(error)
        raise ArchiveError(
            f"Event {entry.seq} was purged and its archive cannot be read, so no answer is given. {problem}"
        )

    def clear_cache(self) -> None:
        """Empties the cache, which may have bodies that have since been erased."""
        with self._lock:
            self._cache, self._last = {}, {}

    def _records(self, copy: ArchiveCopy, wanted: bytes) -> Records:
        place = (copy.target, copy.name)
        if (cached := self._cache.get(place)) is None or wanted not in cached[0]:
            records = found[2] if (found := self.find(copy)) else {}
            cached = (records, sum(len(body) + 200 for _, body in records.values()))
        with self._lock:
            self._cache.pop(place, None)
            self._cache[place] = cached
            while len(self._cache) > 1 and sum(size for _, size in self._cache.values()) > _CACHE_BYTES:
                del self._cache[next(iter(self._cache))]
        return cached[0]


def audit(
    reader: Reader, retention_index: RetentionIndex, archive_reader: ArchiveReader
) -> Iterator[VerificationProblem]:
    """Reads every confirmed copy again, and reports those that lack a body or still have an erased one."""
    for copy in retention_index.read().retention.confirmed():
        if (problem := _problem_with(copy, reader, retention_index.last_read.retention, archive_reader)) is not None:
            is_current = retention_index.read().retention.copies.get((copy.target, copy.name)) == copy
            if is_current:  # Else an erasure has replaced it meanwhile.
                yield problem


def _problem_with(
    copy: ArchiveCopy, reader: Reader, retention: RetentionState, archive_reader: ArchiveReader
) -> VerificationProblem | None:
    if erased := copy.ranges & retention.erased:
        with suppress(ArchiveError):
            if stored := _stored_and_erased(copy, erased, reader, archive_reader)[0]:
                words = f"{copy.target} still holds {len(stored):,} erased bodies. Run `deedlog forget --finish`."
                return VerificationProblem("archive", stored.pairs[0][0], words)
    if wanted := copy.ranges - retention.erased:
        try:
            archive_reader.check(copy, list(entries_in(reader.bare, wanted)))
        except ArchiveError as error:
            words = f"{error} Purged bodies that depend on it: {len(wanted & retention.purged):,}."
            return VerificationProblem("archive", wanted.pairs[0][0], words)
    return None


def erased_elsewhere(reader: Reader, retention: RetentionState, archive_reader: ArchiveReader) -> Ranges:
    """Purged bodies that another history has erased from the archives that can be reached."""
    found, failed = Ranges(), set()
    for copy in retention.confirmed():
        if copy.target not in failed and (wanted := (copy.ranges & retention.purged) - retention.erased):
            try:
                found |= _stored_and_erased(copy, wanted, reader, archive_reader)[1]
            except ArchiveError:
                failed.add(copy.target)
    return found


def _stored_and_erased(
    copy: ArchiveCopy, wanted: Ranges, reader: Reader, archive_reader: ArchiveReader
) -> tuple[Ranges, Ranges]:
    """Of the `wanted` events, those whose bodies the copy has, and those that it marks as erased."""
    records = found[2] if (found := archive_reader.find(copy)) else {}
    there = [(e.seq, records[e.body_digest][1]) for e in entries_in(reader.bare, wanted) if e.body_digest in records]
    return Ranges.of(seq for seq, body in there if body), Ranges.of(seq for seq, body in there if body == ERASED)
