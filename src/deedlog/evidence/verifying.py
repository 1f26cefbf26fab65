"""Verifying an evidence bundle, a line at a time. The file may be from anyone."""

from codecs import BOM_UTF8
from collections import Counter
from hashlib import sha256
from typing import BinaryIO, TypeVar

import msgspec

from deedlog.events import chain
from deedlog.events.ports import PAGE_EVENTS
from deedlog.evidence import keys
from deedlog.evidence.files import FilePath, as_path, reading
from deedlog.evidence.records import FORMAT, MOST_LINE_BYTES, Header, Line, Seal, bundle_statement
from deedlog.replay.reader import Progress

T = TypeVar("T")

_MOST_PROBLEMS = 100
_MOST_SHORT_LINE_BYTES = 65_536


class BundleReport(msgspec.Struct, frozen=True, kw_only=True):
    """Unless `ok`, the rest is only what the file claims. `signer` is set if the given key's signature holds."""

    ok: bool
    problems: list[str]
    signer: str | None = None
    tenant: str | None = None
    log_id: str | None = None
    time: str | None = None
    conversation: str | None = None
    first: int | None = None
    last: int | None = None
    link: str | None = None
    events: int = 0
    bodies: int = 0
    erased: int = 0
    withheld: int = 0


class _Version(msgspec.Struct):
    deedlog_evidence: int


class _Unreadable(Exception):
    """Nothing after this can be checked."""


class _Lines:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._number, self._data = file, 0, b""
        self.digest = sha256()

    def take(self, kind: type[T], what: str, most_bytes: int = _MOST_SHORT_LINE_BYTES) -> T:
        data, self._number = self._file.readline(most_bytes + 1), self._number + 1
        if not data:
            raise _Unreadable(f"The file ends before {what}: it was cut short.")
        if len(data) > most_bytes:
            raise _Unreadable(f"Line {self._number} is too long to be {what}.")
        # Mail and version control change line ends, and editors add a byte order mark.
        self._data = (data.removeprefix(BOM_UTF8) if self._number == 1 else data).rstrip(b"\r\n")
        self.digest.update(self._data)
        self.digest.update(b"\n")
        return self.again(kind, what)

    def again(self, kind: type[T], what: str) -> T:
        try:
            return msgspec.json.decode(self._data, type=kind)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise _Unreadable(f"Line {self._number} is not {what}: {error!s:.200}.") from None

    def require_end(self) -> None:
        rest = self._file.read(_MOST_SHORT_LINE_BYTES)
        if rest.strip() or len(rest) == _MOST_SHORT_LINE_BYTES:
            raise _Unreadable("Something was added after the signature.")


def is_bundle(path: FilePath) -> bool:
    """Whether a file starts as a bundle does, whatever state the rest is in."""
    try:
        with open(path, "rb") as file:
            return b'"deedlog_evidence"' in file.read(64)
    except (OSError, ValueError):
        return False


def verify_bundle(
    path: FilePath, public_key: keys.PublicKey | None = None, *, progress: Progress | None = None
) -> BundleReport:
    """Raises only if the file or the key cannot be read at all."""
    trusted = None if public_key is None else keys.load_public_key(public_key)
    problems, counts = list[str](), Counter[str | None]()
    header = link = signer = None
    with reading(as_path(path, "bundle"), "bundle") as file:
        lines = _Lines(file)
        try:
            header = _header(lines)
            link = bytes.fromhex(header.previous_link)
            for seq in range(header.first, header.last + 1):
                if (line := lines.take(Line, f"event {seq}", MOST_LINE_BYTES)).seq != seq:
                    raise _Unreadable(f"Event {seq} is missing: event {line.seq} is in its place.")
                if len(problems) < _MOST_PROBLEMS and (problem := _problem_in(line, link)):
                    problems.append(problem)
                link = bytes.fromhex(line.link)
                counts[line.absent] += 1
                if progress and (seq % PAGE_EVENTS == 0 or seq == header.last):
                    progress(seq - header.first + 1, header.last - header.first + 1)
            signed = bundle_statement(header, link, lines.digest.digest())
            if problem := _problem_with_signer(header, lines.take(Seal, "the signature"), signed, trusted):
                problems.append(problem)
            else:
                signer = trusted
            lines.require_end()
        except _Unreadable as error:
            problems.append(str(error))
    if header is None or link is None:
        return BundleReport(ok=False, problems=problems)
    return report(header, link, counts, signer, problems)


def report(
    header: Header, link: bytes, counts: Counter[str | None], signer: str | None, problems: list[str]
) -> BundleReport:
    return BundleReport(
        ok=not problems, problems=problems, signer=signer, tenant=header.tenant, log_id=header.log_id,
        time=header.time, conversation=header.conversation, first=header.first, last=header.last, link=link.hex(),
        events=counts.total(), bodies=counts[None], erased=counts["erased"], withheld=counts["withheld"],
    )  # fmt: skip


def _header(lines: _Lines) -> Header:
    what = "the header of an evidence bundle"
    if lines.take(_Version, what).deedlog_evidence != FORMAT:
        raise _Unreadable(f"The bundle is not in format {FORMAT}. A later version of deedlog may read it.")
    header = lines.again(Header, what)
    if not 1 <= header.first <= header.last:
        raise _Unreadable(f"The header's range, {header.first} to {header.last}, holds no events.")
    if header.first == 1 and header.previous_link != chain.first_link(bytes.fromhex(header.log_id)).hex():
        raise _Unreadable("The chain does not start from the log's id.")
    return header


def _problem_in(line: Line, previous: bytes) -> str | None:
    link = chain.link(
        previous, line.seq, line.epoch, line.ends_batch, bytes.fromhex(line.stream), line.version, line.type,
        line.schema, line.time_us, bytes.fromhex(line.key_digest or ""), bytes.fromhex(line.body_digest),
    )  # fmt: skip
    if link.hex() != line.link:
        return f"Event {line.seq} does not follow from the one before: it was edited or moved."
    if (line.body is None) == (line.absent is None):
        return f"Event {line.seq} must have either its body or a reason for its absence."
    if line.body is not None and sha256(line.body.encode()).hexdigest() != line.body_digest:
        return f"The body of event {line.seq} is not the one that was written."
    return None


def _problem_with_signer(header: Header, seal: Seal, signed: bytes, trusted: str | None) -> str | None:
    if trusted is not None and trusted != header.public_key:
        return f"The bundle names the key {header.public_key}, not the one that was given."
    if not keys.is_signed(header.public_key, seal.signature, signed):
        return "The signature does not hold: the bundle was changed after it was signed."
    if trusted is None:
        return "The signer is unchecked: anyone could have made this bundle. Give the public key that you trust."
    return None
