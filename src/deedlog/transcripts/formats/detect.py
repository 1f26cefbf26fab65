"""Telling formats apart by what a file holds."""

import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, groupby, islice
from types import ModuleType

from deedlog.transcripts import text
from deedlog.transcripts.formats import (
    aipass,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    notes,
    openai,
    openclaw,
    openclaw_database,
)
from deedlog.transcripts.records import Record, UnreadRest, read_records
from deedlog.transcripts.sessions import Line
from deedlog.transcripts.sources import Source
from deedlog.transcripts.transcript import Place, Remark, Transcript

MAX_RECORDS_UNRECOGNISED = 1000

# The more particular first: a mailbox has `messages` too.
_FORMATS = (chatgpt, claude_ai, codex, claude_code, openclaw, aipass, openai)
_SESSIONS = (codex, claude_code, openclaw)
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz|\.zst)?$|\.jsonl\.(reset|deleted|bak)\b[^/]*$", re.IGNORECASE)
_UNKNOWN = (
    "holds no conversation in a known format (OpenAI, Anthropic, Gemini, LangChain, ShareGPT, ChatGPT, Claude.ai, "
    "Claude Code, Codex, OpenClaw or AIPass); "
    'the plainest is {"messages": [{"role": ..., "content": ...}]}'
)


def read(source: Source) -> Generator[Transcript | Line | Remark, None, None]:
    """Nothing at all for a file that was only found, and is not meant for us: exports hold pictures and settings."""
    if source.start.startswith(openclaw_database.MAGIC):
        yield from openclaw_database.read(source)
    elif notes.recognises(source):
        yield from notes.read(source)
    else:
        yield from _read_json(source)


def _read_json(source: Source) -> Iterator[Transcript | Line | Remark]:
    is_expected = source.is_named or bool(_JSON_NAME.search(source.name))
    starts_like_json = source.start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in b"[{"
    if not is_expected and not starts_like_json:
        return
    failures: list[Remark] = []
    records, start = _until_failure(source, failures), list[Record]()
    for record in islice(records, MAX_RECORDS_UNRECOGNISED):
        if record.problem and not start and not is_expected:
            return  # Markdown can start with a bracket, and have examples of messages further down.
        start.append(record)
        if format := _format_of(record):
            yield from _read_as(format, chain(start, records))
            break
        if record.problem is None and not _may_be_kept(record.value):
            start[-1] = Record(record.line, item=record.item)  # It might be large, and will only be named.
    else:
        broken = next((record for record in start if record.problem), None)
        if broken and broken.problem and is_expected:
            problem = broken.problem if starts_like_json else f"{broken.problem}, and the file {_UNKNOWN}"
            yield Remark(Place(broken.line, broken.item), problem)
        elif source.is_named and not failures:
            yield Remark(Place(), _UNKNOWN if start else "is empty")
    yield from failures


def _until_failure(source: Source, failures: list[Remark]) -> Iterator[Record]:
    """Ends quietly, so that the reader still hands over what came before the failure."""
    try:
        yield from read_records(text.chunks(source))
    except UnreadRest as error:
        failures.append(Remark(Place(error.line), f"{error}; the rest of the file was not read", "unfinished"))


def _may_be_kept(value: object) -> bool:
    return isinstance(value, dict) and any(name in value for name in ("type", "messages", "mapping"))


def _read_as(format: ModuleType, records: Iterable[Record]) -> Iterator[Transcript | Line | Remark]:
    """Files of several formats may have been joined. A record that could be anything goes with those before it."""

    def current(record: Record) -> ModuleType:
        nonlocal format
        found = None if record.item else _format_of(record)
        # Some lines of a session, such as a compaction, look like items of the Responses API.
        is_line = format in _SESSIONS and isinstance(record.value, dict) and "type" in record.value
        if found and not (found is openai and is_line and "messages" not in record.value):
            format = found
        return format

    for each, run in groupby(records, current):
        yield from each.read(run)


def _format_of(record: Record) -> ModuleType | None:
    value = record.value
    if isinstance(value, list):
        return openai if any(map(openai.is_message, value)) else None
    return next((each for each in _FORMATS if each.recognises(value)), None) if isinstance(value, dict) else None
