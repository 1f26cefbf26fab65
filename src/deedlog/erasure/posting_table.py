"""The stored form of the subject index: a hash table of postings, whose checksums prove that an answer is whole.

A posting is the start of a key, followed by a target. The first two bytes of the key choose one of 65,536 buckets, each
stored in chunks. A group's row has the count and the checksum of 256 buckets, and the root has a checksum of each group
and says which position of which history they describe. So a row that is lost, stale or altered raises IndexDamaged,
where a plain index would give a shorter answer.
"""

import struct
from collections.abc import Iterable, Sequence
from zlib import crc32

from deedlog.events.ports import LogPosition, Row, ViewReader, ViewWriter

# No view's name begins like this. Raise the number whenever the same event would give other postings.
SLOT = "+subjects@1"

_KEY_BYTES, _POSTING_BYTES = 8, 24
_CHUNK_POSTINGS = 64
_SUMS, _POSTINGS, _ROOT_KEY = "sums", "postings", "root"
_MASK = 2**32 - 1
_GROUP, _ROOT = struct.Struct(">512I"), struct.Struct(">q32s32s256I")

Posting = tuple[bytes, bytes]  # A key and a target, of 16 bytes each.


class IndexDamaged(Exception):
    """The index does not match its own checksums, so it has to be built anew."""


class PostingTable:
    """The table as one session sees it. Its changes are stored by `save`.

    `at` is the last event that it covers, and `erased_link` the link of the last removal that it takes into account.
    """

    def __init__(self, session: ViewReader, at: LogPosition, erased_link: bytes, sums: Sequence[int]) -> None:
        self.at, self.erased_link = at, erased_link
        self._session, self._sums = session, list(sums)
        self._groups: dict[int, list[int]] = {}  # For each bucket, its count and then its checksum.
        self._chunks: dict[str, list[bytes]] = {}
        self._changed_chunks: set[str] = set()
        self._changed_groups: set[int] = set()

    @classmethod
    def empty(cls, session: ViewReader, at: LogPosition, erased_link: bytes) -> "PostingTable":
        return cls(session, at, erased_link, [0] * 256)

    @classmethod
    def stored(cls, session: ViewReader) -> "PostingTable | None":
        """None if there is none. The caller has to check that its links are the log's."""
        for row in session.get(SLOT, _SUMS, [_ROOT_KEY]):
            if len(row.state) == _ROOT.size:
                seq, link, erased_link, *sums = _ROOT.unpack(row.state)
                return cls(session, LogPosition(seq, link), erased_link, sums)
        return None

    def targets(self, keys: Iterable[bytes]) -> set[bytes]:
        wanted = {key[:_KEY_BYTES] for key in keys}
        buckets = self._whole_buckets({key[:2] for key in wanted})
        return {each[_KEY_BYTES:] for bucket in buckets.values() for each in bucket if each[:_KEY_BYTES] in wanted}

    def add(self, postings: Iterable[Posting]) -> None:
        """Only a bucket's last chunk is read, so a posting may be stored twice. That does no harm."""
        new = _by_bucket(postings)
        self._load_groups(new)
        last_chunks = {bucket: self._chunk_names(bucket)[-1:] for bucket in new}
        self._load_chunks([name for names in last_chunks.values() for name in names])
        for bucket, added in new.items():
            for posting in sorted(added.difference(*(self._chunks[name] for name in last_chunks[bucket]))):
                name = _chunk_name(bucket, self._count(bucket) // _CHUNK_POSTINGS)
                self._chunks.setdefault(name, []).append(posting)
                self._changed_chunks.add(name)
                self._account(posting, 1)

    def remove(self, postings: Iterable[Posting]) -> None:
        unwanted = _by_bucket(postings)
        for bucket, stored in self._whole_buckets(unwanted).items():
            names = self._chunk_names(bucket)
            # The last posting fills each hole, so that few chunks change.
            for index in reversed([index for index, each in enumerate(stored) if each in unwanted[bucket]]):
                self._account(stored[index], -1)
                stored[index] = stored[-1]
                stored.pop()
            for number, name in enumerate(names):
                if (chunk := stored[number * _CHUNK_POSTINGS : (number + 1) * _CHUNK_POSTINGS]) != self._chunks[name]:
                    self._chunks[name] = chunk
                    self._changed_chunks.add(name)

    def save(self, session: ViewWriter, checkpoint: LogPosition) -> None:
        chunks = {name: b"".join(self._chunks[name]) for name in self._changed_chunks}
        session.remove(SLOT, _POSTINGS, [name for name, data in chunks.items() if not data])
        rows = [Row(_POSTINGS, name, 0, "", data) for name, data in chunks.items() if data]
        rows += (Row(_SUMS, str(each), 0, "", _GROUP.pack(*self._groups[each])) for each in self._changed_groups)
        root = _ROOT.pack(self.at.seq, self.at.link, self.erased_link, *self._sums)
        session.put(SLOT, [*rows, Row(_SUMS, _ROOT_KEY, 0, "", root)], checkpoint)

    def _whole_buckets(self, buckets: Iterable[bytes]) -> dict[bytes, list[bytes]]:
        self._load_groups(buckets)
        names = {bucket: self._chunk_names(bucket) for bucket in buckets}
        self._load_chunks([name for each in names.values() for name in each])
        found = {bucket: [each for name in names[bucket] for each in self._chunks[name]] for bucket in names}
        for bucket, postings in found.items():
            expected = self._groups[bucket[0]][2 * bucket[1] : 2 * bucket[1] + 2]
            if [len(postings), sum(map(crc32, postings)) & _MASK] != expected:
                raise IndexDamaged
        return found

    def _load_groups(self, buckets: Iterable[bytes]) -> None:
        numbers = {bucket[0] for bucket in buckets} - self._groups.keys()
        stored = {row.key: row.state for row in self._session.get(SLOT, _SUMS, list(map(str, numbers)))}
        for number in numbers:
            data = stored.get(str(number), bytes(_GROUP.size))
            if len(data) != _GROUP.size or sum(group := list(_GROUP.unpack(data))) & _MASK != self._sums[number]:
                raise IndexDamaged
            self._groups[number] = group

    def _load_chunks(self, names: list[str]) -> None:
        names = [name for name in names if name not in self._chunks]
        stored = {row.key: row.state for row in self._session.get(SLOT, _POSTINGS, names)}
        for name in names:
            if not (data := stored.get(name)):
                raise IndexDamaged
            self._chunks[name] = [data[at : at + _POSTING_BYTES] for at in range(0, len(data), _POSTING_BYTES)]

    def _count(self, bucket: bytes) -> int:
        return self._groups[bucket[0]][2 * bucket[1]]

    def _chunk_names(self, bucket: bytes) -> list[str]:
        return [_chunk_name(bucket, number) for number in range(-(-self._count(bucket) // _CHUNK_POSTINGS))]

    def _account(self, posting: bytes, sign: int) -> None:
        """Checksums are changed and never computed afresh, so that no write can make damage look sound."""
        number, place, checksum = posting[0], 2 * posting[1], sign * crc32(posting)
        group = self._groups[number]
        group[place], group[place + 1] = group[place] + sign, (group[place + 1] + checksum) & _MASK
        self._sums[number] = (self._sums[number] + sign + checksum) & _MASK
        self._changed_groups.add(number)


def _by_bucket(postings: Iterable[Posting]) -> dict[bytes, set[bytes]]:
    found: dict[bytes, set[bytes]] = {}
    for key, target in postings:
        found.setdefault(key[:2], set()).add(key[:_KEY_BYTES] + target)
    return found


def _chunk_name(bucket: bytes, number: int) -> str:
    return f"{bucket.hex()}.{number}"
