"""Writing an evidence bundle. Nothing is signed that was not checked on the way."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import sha256

import msgspec

from deedlog.events import chain, codec, values
from deedlog.events.bodies import RunCalled
from deedlog.events.envelope import Entry
from deedlog.events.errors import InvalidInput, LimitExceeded, NotFound
from deedlog.events.limits import check_count, check_optional_name
from deedlog.events.ports import PAGE_EVENTS
from deedlog.evidence import keys
from deedlog.evidence.files import FilePath, as_path, creating
from deedlog.evidence.records import FORMAT, MOST_LINE_BYTES, Header, Line, Seal, bundle_statement
from deedlog.evidence.verifying import BundleReport, report
from deedlog.replay import carrying
from deedlog.replay.reader import Progress, Reader


class _Names(msgspec.Struct):
    conversation: str | None = None


def write_bundle(
    reader: Reader,
    path: FilePath,
    key: keys.PrivateKey,
    first: int = 1,
    last: int | None = None,
    conversation: str | None = None,
    progress: Progress | None = None,
) -> BundleReport:
    """Events `first` to `last`, both included. With `conversation`, all others keep only their envelopes."""
    private, head = keys.load_private_key(key), reader.head()
    first, last = check_count(first, "first"), head.seq if last is None else check_count(last, "last")
    if not 1 <= first <= last <= head.seq:
        raise InvalidInput(f"There are no events {first} to {last}: the log ends at {head.seq}. Nothing was written.")
    is_shown = _selection(reader, check_optional_name(conversation, "conversation"))
    link = reader.head_at(first - 1).link
    header = Header(
        FORMAT, reader.log.tenant, reader.log.identity.log_id.hex(), first, last, link.hex(), conversation,
        reader.now().isoformat(), keys.public_key_of(private),
    )  # fmt: skip
    digest, counts = sha256(), Counter[str | None]()
    with creating(as_path(path, "bundle")) as file:

        def write(record: Header | Line | Seal) -> None:
            data = msgspec.json.encode(record) + b"\n"
            if len(data) > MOST_LINE_BYTES:
                raise LimitExceeded(f"Event {first + counts.total()} is too large for a bundle. Nothing was written.")
            digest.update(data)
            file.write(data)

        write(header)
        for entry in _checked(reader, first, last, link):
            write(line := _line(entry, is_shown))
            counts[line.absent] += 1
            link = entry.link
            if progress and (entry.seq % PAGE_EVENTS == 0 or entry.seq == last):
                progress(entry.seq - first + 1, last - first + 1)
        if last == head.seq and link != head.link:
            raise codec.damaged(last)
        if conversation and not counts[None] and not reader.version(reader.stream_id("conversation", conversation)):
            raise NotFound(f"There is no conversation {conversation!r}. Nothing was written.")
        write(Seal(keys.sign_bytes(private, bundle_statement(header, link, digest.digest()))))
    return report(header, link, counts, header.public_key, [])


def _checked(reader: Reader, first: int, last: int, link: bytes) -> Iterator[Entry]:
    wanted = first
    while wanted <= last:
        if not (page := reader.log.read(wanted - 1, last)):
            raise codec.damaged(wanted)
        for entry in page:
            is_whole = entry.body is None or codec.body_is_intact(entry)
            if entry.seq != wanted or not is_whole or not chain.follows(link, entry):
                raise codec.damaged(wanted)
            yield entry
            wanted, link = wanted + 1, entry.link


def _selection(reader: Reader, conversation: str | None) -> Callable[[Entry], bool]:
    if not conversation:
        return lambda _: True
    decode: Callable[[bytes], _Names] = values.decoder(_Names)

    def names_it(entry: Entry) -> bool:
        return entry.body is not None and decode(entry.body).conversation == conversation

    @lru_cache(maxsize=4096)
    def run_is_in_it(stream: bytes) -> bool:
        # Only a run's first event names its conversation.
        return any(map(names_it, reader.log.read_stream(stream, limit=1)))

    # An effect names the conversation that first asked for it, and a run of another may be the one to perform it.
    entries = (entry for page in carrying.pages(reader.bare, 0, reader.head().seq) for entry in page)
    calls = (codec.decode(each).body for each in entries if each.type == RunCalled.TYPE and run_is_in_it(each.stream))
    called = {reader.stream_id("effect", body.key) for body in calls if isinstance(body, RunCalled)}

    def is_shown(entry: Entry) -> bool:
        if entry.type.startswith(("run.", "step.")):
            return run_is_in_it(entry.stream)
        return entry.stream in called or names_it(entry)

    return is_shown


def _line(entry: Entry, is_shown: Callable[[Entry], bool]) -> Line:
    try:
        body = entry.body.decode() if entry.body is not None and is_shown(entry) else None
    except (msgspec.MsgspecError, ValueError):
        raise codec.damaged(entry.seq) from None
    return Line(
        entry.seq, entry.epoch, bool(entry.ends_batch), entry.stream.hex(), entry.version, entry.type, entry.schema,
        entry.time_us, entry.key_digest.hex() if entry.key_digest else None, entry.body_digest.hex(), entry.link.hex(),
        "erased" if entry.body is None else "withheld" if body is None else None, body,
    )  # fmt: skip
