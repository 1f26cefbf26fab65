"""Reading from archives. What is read counts only if it has the digest that the chain covers."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence

from deedlog.archives import objects
from deedlog.archives.objects import Records
from deedlog.archives.targets.encrypted import EncryptedTarget
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, InvalidInput, MissingExtra
from deedlog.events.limits import MIB
from deedlog.events.ports import ArchiveTarget
from deedlog.projections.custody import Copy, Custody, Place
from deedlog.stores import forking

TargetLocation = str | os.PathLike[str]

_CACHE_BYTES = 64 * MIB
_ERASED_THERE = "An erasure that this log has lost took it from there. Run `deedlog forget --finish`."


class Shelves:
    """`named` are targets that the user gave: commands that may be run, and places that archives have moved to."""

    def __init__(self, named: Iterable[TargetLocation]) -> None:
        self._targets: dict[str, ArchiveTarget] = {}
        self._named = [self.given(location) for location in named]
        self._cache: dict[Place, tuple[Records, int]] = {}
        self._last: Records = {}
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._lock = threading.Lock()

    def given(self, location: TargetLocation) -> ArchiveTarget:
        from deedlog.archives.targets.opening import open_target  # Most programs never need a target.

        target = EncryptedTarget(open_target(location))
        return self._targets.setdefault(target.location, target)

    def recorded(self, location: str) -> ArchiveTarget:
        from deedlog.archives.targets import trust
        from deedlog.archives.targets.opening import open_target

        if location not in self._targets:
            if not trust.is_trusted(location):
                raise ArchiveError(
                    f"The log names the command {location!r:.300}, which this user has never chosen to run. "
                    "If you trust it, name it with archives= or DEEDLOG_ARCHIVES."
                )
            try:
                self._targets[location] = EncryptedTarget(open_target(location, recorded=True))
            except InvalidInput as error:
                raise ArchiveError(str(error)) from error
        return self._targets[location]

    def places_of(self, copy: Copy) -> Iterator[ArchiveTarget | ArchiveError]:
        """Its own target first, and then those that it may have been moved to."""
        try:
            yield self.recorded(copy.target)
        except ArchiveError as error:
            yield error
        yield from (target for target in self._named if target.location != copy.target)

    def find(self, copy: Copy) -> tuple[ArchiveTarget, str, Records] | None:
        """Read afresh. None if every place was reached, and none has it under either name."""
        failure = None
        for target in self.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                for name in (copy.name, objects.twin(copy.name)):
                    if (data := target.get(name)) is not None:
                        return target, name, objects.decode(data)
            except (ArchiveError, MissingExtra) as error:
                failure = failure or ArchiveError(str(error))
        if failure:
            raise failure
        return None

    def read_everywhere(self, copy: Copy) -> tuple[list[ArchiveTarget], dict[str, Records]]:
        """The places that hold it, and what they all agree on under each of its two names.

        A name that only some of them have is given with no records. Its own target may have been moved away.
        """
        targets, found, failure = [], [], None
        for target in self.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                there = {
                    name: data
                    for name in (copy.name, objects.twin(copy.name))
                    if (data := target.get(name)) is not None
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
            name: objects.decode(each.pop() or b"") if len(each) == 1 else {} for name, each in versions.items()
        }

    def check(self, copy: Copy, entries: Sequence[Entry]) -> None:
        """Raises unless the copy, read afresh, holds the body of each entry."""
        if (found := self.find(copy)) is None:
            raise ArchiveError(f"The object {copy.name} has vanished from {copy.target}.")
        if lacking := [entry.seq for entry in entries if not found[2].get(entry.body_digest, (0, b""))[1]]:
            raise ArchiveError(
                f"The object {copy.name} at {copy.target} has rotted: {len(lacking):,} of its bodies are missing or "
                f"altered, the first being that of event {lacking[0]}."
            )

    def fetch(self, custody: Custody, entry: Entry) -> bytes:
        if (record := self._last.get(entry.body_digest)) and record[1]:
            return record[1]
        problem = "No confirmed archive holds it."
        for copy in sorted((c for c in custody.confirmed() if entry.seq in c.ranges), key=lambda c: -c.seq):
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

    def forget(self) -> None:
        with self._lock:
            self._cache, self._last = {}, {}

    def _records(self, copy: Copy, wanted: bytes) -> Records:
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
