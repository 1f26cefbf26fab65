"""Evidence bundles: signed ranges of events that can be verified without the store.

A bundle is a file of JSON lines: a header, a line for each event, and a signature. The writer signs nothing that it has
not checked. The verifier reads one bounded line at a time, because the file may come from anyone.
Specified in docs/how-to/evidence.md.
"""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, BinaryIO, Literal, TypeVar

import msgspec

from deedlog.events import codec, envelope, values
from deedlog.events.envelope import Entry
from deedlog.events.errors import InvalidInput, LimitExceeded, NotFound
from deedlog.events.limits import MAX_NAME_BYTES, MAX_SEQ, MIB, check_count, check_optional_name
from deedlog.events.ports import PAGE_EVENTS
from deedlog.events.run_events import RunCalled
from deedlog.recovery import signatures
from deedlog.recovery.signatures import (
    FORMAT,
    Count,
    FilePath,
    Hex16,
    Hex32,
    Hex64,
    SignedRecord,
    Tenant,
    Time,
    as_path,
    new_file,
    reading,
)
from deedlog.replay.entries import entry_pages
from deedlog.replay.reader import Progress, Reader

T = TypeVar("T")
Number = Annotated[int, msgspec.Meta(ge=-MAX_SEQ, le=MAX_SEQ)]
Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_BYTES)]

MOST_LINE_BYTES = 128 * MIB
_MOST_PROBLEMS = 100
_MOST_SHORT_LINE_BYTES = 65_536


class BundleHeader(SignedRecord, frozen=True):
    """The first line of a bundle: the log, the range of events and the signer's key."""

    deedlog_evidence: Count
    tenant: Tenant
    log_id: Hex16
    first: Count
    last: Count
    previous_link: Hex32
    conversation: Name | None
    time: Time
    public_key: Hex32


class BundleLine(SignedRecord, frozen=True):
    """One event in a bundle. It has either its `body`, or the reason why the body is `absent`."""

    seq: Count
    epoch: Number
    ends_batch: bool
    stream: Hex16
    version: Number
    type: Name
    schema: Number
    time_us: Number
    key_digest: Hex16 | None
    body_digest: Hex32
    link: Hex32
    absent: Literal["erased", "withheld"] | None
    body: str | None  # A string, because parsing and writing it again would not give the bytes that were hashed.


class BundleSignature(SignedRecord, frozen=True):
    """The last line of a bundle."""

    signature: Hex64


def bundle_statement(header: BundleHeader, end_link: bytes, lines_digest: bytes) -> bytes:
    """The bytes that are signed. `lines_digest` covers the header, and which bodies are absent and why."""
    return signatures.statement(
        "deedlog evidence", header.deedlog_evidence, header.first, header.last, end_link, lines_digest
    )


class BundleReport(msgspec.Struct, frozen=True, kw_only=True):
    """The result of writing or verifying a bundle.

    Unless `ok` is true, the other fields are only what the file claims. `signer` is set if the given key signed it.
    """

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
    """The one field of a header that every format has."""

    deedlog_evidence: int


class _Unreadable(Exception):
    """A fault in a bundle after which nothing more can be checked."""


class _LineReader:
    """Decodes a bundle's lines one at a time, and hashes them for the signature."""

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
    path: FilePath, public_key: signatures.PublicKey | None = None, *, progress: Progress | None = None
) -> BundleReport:
    """Checks a bundle's chain, bodies and signature. Raises only if the file or the key cannot be read at all.

    `public_key` is 64 hexadecimal digits, or a file with those or with PEM. Without it, no bundle passes.
    """
    trusted = None if public_key is None else signatures.load_public_key(public_key)
    problems, counts = list[str](), Counter[str | None]()
    header = link = signer = None
    with reading(as_path(path, "bundle"), "bundle") as file:
        lines = _LineReader(file)
        try:
            header = _read_header(lines)
            link = bytes.fromhex(header.previous_link)
            for seq in range(header.first, header.last + 1):
                if (line := lines.take(BundleLine, f"event {seq}", MOST_LINE_BYTES)).seq != seq:
                    raise _Unreadable(f"Event {seq} is missing: event {line.seq} is in its place.")
                if len(problems) < _MOST_PROBLEMS and (problem := _problem_in(line, link)):
                    problems.append(problem)
                link = bytes.fromhex(line.link)
                counts[line.absent] += 1
                if progress and (seq % PAGE_EVENTS == 0 or seq == header.last):
                    progress(seq - header.first + 1, header.last - header.first + 1)
            signed = bundle_statement(header, link, lines.digest.digest())
            if problem := _problem_with_signer(header, lines.take(BundleSignature, "the signature"), signed, trusted):
                problems.append(problem)
            else:
                signer = trusted
            lines.require_end()
        except _Unreadable as error:
            problems.append(str(error))
    if header is None or link is None:
        return BundleReport(ok=False, problems=problems)
    return _report(header, link, counts, signer, problems)


def _report(
    header: BundleHeader, link: bytes, counts: Counter[str | None], signer: str | None, problems: list[str]
) -> BundleReport:
    return BundleReport(
        ok=not problems, problems=problems, signer=signer, tenant=header.tenant, log_id=header.log_id,
        time=header.time, conversation=header.conversation, first=header.first, last=header.last, link=link.hex(),
        events=counts.total(), bodies=counts[None], erased=counts["erased"], withheld=counts["withheld"],
    )  # fmt: skip


def _read_header(lines: _LineReader) -> BundleHeader:
    what = "the header of an evidence bundle"
    if lines.take(_Version, what).deedlog_evidence != FORMAT:
        raise _Unreadable(f"The bundle is not in format {FORMAT}. A later version of deedlog may read it.")
    header = lines.again(BundleHeader, what)
    if not 1 <= header.first <= header.last:
        raise _Unreadable(f"The header's range, {header.first} to {header.last}, holds no events.")
    if header.first == 1 and header.previous_link != envelope.first_link(bytes.fromhex(header.log_id)).hex():
        raise _Unreadable("The chain does not start from the log's id.")
    return header


def _problem_in(line: BundleLine, previous: bytes) -> str | None:
    link = envelope.link_for(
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


def _problem_with_signer(
    header: BundleHeader, signature: BundleSignature, signed: bytes, trusted: str | None
) -> str | None:
    if trusted is not None and trusted != header.public_key:
        return f"The bundle names the key {header.public_key}, not the one that was given."
    if not signatures.is_signed(header.public_key, signature.signature, signed):
        return "The signature does not hold: the bundle was changed after it was signed."
    if trusted is None:
        return "The signer is unchecked: anyone could have made this bundle. Give the public key that you trust."
    return None


class _ConversationField(msgspec.Struct):
    """The one field of a body that says which conversation it belongs to."""

    conversation: str | None = None


def write_bundle(
    reader: Reader,
    path: FilePath,
    key: signatures.PrivateKey,
    first: int = 1,
    last: int | None = None,
    conversation: str | None = None,
    progress: Progress | None = None,
) -> BundleReport:
    """Writes the events `first` to `last`, both included.

    With `conversation`, the events of other conversations keep only their envelopes.
    """
    private, head = signatures.load_private_key(key), reader.head()
    first, last = check_count(first, "first"), head.seq if last is None else check_count(last, "last")
    if not 1 <= first <= last <= head.seq:
        raise InvalidInput(f"There are no events {first} to {last}: the log ends at {head.seq}. Nothing was written.")
    is_shown = _body_filter(reader, check_optional_name(conversation, "conversation"))
    link = reader.head_at(first - 1).link
    header = BundleHeader(
        FORMAT, reader.log.tenant, reader.log.identity.log_id.hex(), first, last, link.hex(), conversation,
        reader.now().isoformat(), signatures.public_key_of(private),
    )  # fmt: skip
    digest, counts = sha256(), Counter[str | None]()
    with new_file(as_path(path, "bundle")) as file:

        def write(record: BundleHeader | BundleLine | BundleSignature) -> None:
            data = msgspec.json.encode(record) + b"\n"
            if len(data) > MOST_LINE_BYTES:
                raise LimitExceeded(f"Event {first + counts.total()} is too large for a bundle. Nothing was written.")
            digest.update(data)
            file.write(data)

        write(header)
        for entry in _checked_entries(reader, first, last, link):
            write(line := _bundle_line(entry, is_shown))
            counts[line.absent] += 1
            link = entry.link
            if progress and (entry.seq % PAGE_EVENTS == 0 or entry.seq == last):
                progress(entry.seq - first + 1, last - first + 1)
        if last == head.seq and link != head.link:
            raise codec.damaged(last)
        if conversation and not counts[None] and not reader.version(reader.stream_id("conversation", conversation)):
            raise NotFound(f"There is no conversation {conversation!r}. Nothing was written.")
        write(BundleSignature(signatures.sign_bytes(private, bundle_statement(header, link, digest.digest()))))
    return _report(header, link, counts, header.public_key, [])


def _checked_entries(reader: Reader, first: int, last: int, link: bytes) -> Iterator[Entry]:
    wanted = first
    while wanted <= last:
        if not (page := reader.log.read(wanted - 1, last)):
            raise codec.damaged(wanted)
        for entry in page:
            is_whole = entry.body is None or codec.body_is_intact(entry)
            if entry.seq != wanted or not is_whole or not envelope.follows(link, entry):
                raise codec.damaged(wanted)
            yield entry
            wanted, link = wanted + 1, entry.link


def _body_filter(reader: Reader, conversation: str | None) -> Callable[[Entry], bool]:
    if not conversation:
        return lambda _: True
    decode: Callable[[bytes], _ConversationField] = values.decoder(_ConversationField)

    def names_it(entry: Entry) -> bool:
        return entry.body is not None and decode(entry.body).conversation == conversation

    @lru_cache(maxsize=4096)
    def run_is_in_it(stream: bytes) -> bool:
        # Only a run's first event names its conversation.
        return any(map(names_it, reader.log.read_stream(stream, limit=1)))

    # An effect names the conversation that first asked for it, and a run of another may be the one to perform it.
    entries = (entry for page in entry_pages(reader.bare, 0, reader.head().seq) for entry in page)
    calls = (codec.decode(each).body for each in entries if each.type == RunCalled.TYPE and run_is_in_it(each.stream))
    called = {reader.stream_id("effect", body.key) for body in calls if isinstance(body, RunCalled)}

    def is_shown(entry: Entry) -> bool:
        if entry.type.startswith(("run.", "step.")):
            return run_is_in_it(entry.stream)
        return entry.stream in called or names_it(entry)

    return is_shown


def _bundle_line(entry: Entry, is_shown: Callable[[Entry], bool]) -> BundleLine:
    try:
        body = entry.body.decode() if entry.body is not None and is_shown(entry) else None
    except (msgspec.MsgspecError, ValueError):
        raise codec.damaged(entry.seq) from None
    return BundleLine(
        entry.seq, entry.epoch, bool(entry.ends_batch), entry.stream.hex(), entry.version, entry.type, entry.schema,
        entry.time_us, entry.key_digest.hex() if entry.key_digest else None, entry.body_digest.hex(), entry.link.hex(),
        "erased" if entry.body is None else "withheld" if body is None else None, body,
    )  # fmt: skip
