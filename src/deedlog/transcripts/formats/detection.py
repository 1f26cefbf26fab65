"""Format detection: choosing the reader for a file by its content."""

import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, groupby, islice
from types import ModuleType

from deedlog.transcripts import input_files
from deedlog.transcripts.formats import (
    aipass,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    markdown_notes,
    message_lists,
    openclaw,
    session_databases,
)
from deedlog.transcripts.input_files import InputStream
from deedlog.transcripts.json_records import JsonRecord, UnreadRest, read_records
from deedlog.transcripts.session_merger import SessionLine
from deedlog.transcripts.transcript import Diagnostic, Position, Transcript

MAX_RECORDS_UNRECOGNISED = 1000

# The first that recognises a record reads it, so the most specific come first: a mailbox has `messages` too.
_FORMATS = (chatgpt, claude_ai, codex, claude_code, openclaw, aipass, message_lists)
_SESSIONS = (codex, claude_code, openclaw)
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz|\.zst)?$|\.jsonl\.(reset|deleted|bak)\b[^/]*$", re.IGNORECASE)
_UNKNOWN = (
    "holds no conversation in a known format (OpenAI, Anthropic, Gemini, LangChain, ShareGPT, ChatGPT, Claude.ai, "
    "Claude Code, Codex, OpenClaw or AIPass); "
    'the plainest is {"messages": [{"role": ..., "content": ...}]}'
)


def read(source: InputStream) -> Generator[Transcript | SessionLine | Diagnostic, None, None]:
    """Read a file in whichever format it has.

    An unknown file that the user did not name yields nothing, since exports also contain pictures and settings.
    """
    if source.start.startswith(session_databases.MAGIC):
        yield from session_databases.read(source)
    elif markdown_notes.recognises(source):
        yield from markdown_notes.read(source)
    else:
        yield from _read_json(source)


def _read_json(source: InputStream) -> Iterator[Transcript | SessionLine | Diagnostic]:
    is_expected = source.is_named or bool(_JSON_NAME.search(source.name))
    starts_like_json = source.start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in b"[{"
    if not is_expected and not starts_like_json:
        return
    failures: list[Diagnostic] = []
    records, start = _until_failure(source, failures), list[JsonRecord]()
    for record in islice(records, MAX_RECORDS_UNRECOGNISED):
        if record.problem and not start and not is_expected:
            return  # Markdown can start with a bracket, and have examples of messages further down.
        start.append(record)
        if format := _format_of(record):
            yield from _read_as(format, chain(start, records))
            break
        if record.problem is None and not _may_be_kept(record.value):
            start[-1] = JsonRecord(record.line, item=record.item)  # It might be large, and will only be named.
    else:
        broken = next((record for record in start if record.problem), None)
        if broken and broken.problem and is_expected:
            problem = broken.problem if starts_like_json else f"{broken.problem}, and the file {_UNKNOWN}"
            yield Diagnostic(Position(broken.line, broken.item), problem)
        elif source.is_named and not failures:
            yield Diagnostic(Position(), _UNKNOWN if start else "is empty")
    yield from failures


def _until_failure(source: InputStream, failures: list[Diagnostic]) -> Iterator[JsonRecord]:
    """The file's records. A failure goes to `failures`, so that the reader still yields what came before it."""
    try:
        yield from read_records(input_files.text_chunks(source))
    except UnreadRest as error:
        failures.append(Diagnostic(Position(error.line), f"{error}; the rest of the file was not read", "unfinished"))


def _may_be_kept(value: object) -> bool:
    return isinstance(value, dict) and any(name in value for name in ("type", "messages", "mapping"))


def _read_as(format: ModuleType, records: Iterable[JsonRecord]) -> Iterator[Transcript | SessionLine | Diagnostic]:
    """Read in `format`, switching where a record is clearly of another: files may have been joined."""

    def current(record: JsonRecord) -> ModuleType:
        nonlocal format
        found = None if record.item else _format_of(record)
        # Some lines of a session, such as a compaction, look like items of the Responses API.
        is_line = format in _SESSIONS and isinstance(record.value, dict) and "type" in record.value
        if found and not (found is message_lists and is_line and "messages" not in record.value):
            format = found
        return format

    for each, run in groupby(records, current):
        yield from each.read(run)


def _format_of(record: JsonRecord) -> ModuleType | None:
    value = record.value
    if isinstance(value, list):
        return message_lists if any(map(message_lists.is_message, value)) else None
    return next((each for each in _FORMATS if each.recognises(value)), None) if isinstance(value, dict) else None
