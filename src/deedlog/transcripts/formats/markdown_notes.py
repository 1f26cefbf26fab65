"""The reader of the Markdown notes of OpenClaw and Claude Code.

Each heading, paragraph or list item is a message, so a rewritten file adds only what changed.
Those of MEMORY.md are facts too. A heading is no topic, since a topic has only one current fact.
"""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from deedlog.events.errors import InvalidInput, LimitExceeded
from deedlog.events.limits import MAX_NOTE_CHARS, MAX_VALUE_BYTES, MIB
from deedlog.events.message_input import NewMessage
from deedlog.transcripts import input_files
from deedlog.transcripts.input_files import STDIN_NAME, InputStream
from deedlog.transcripts.transcript import Diagnostic, KeyedTranscript, NotesFile, Position, checked, digest, time_of

_DATED = re.compile(r"(\d{4}-\d\d-\d\d)(-.*)?\.md")
# Claude Code keeps notes for each project, in a folder named after the project's path, and for each subagent.
_CLAUDE_CODE = re.compile(
    r"/((?:-|[A-Za-z]--)[^/]*)/memory$|/projects/([^/]+)/memory$|/agent-memory(?:-local)?/([^/]+)$|/(\.claude)/memory$"
)
_HEADING = re.compile(r"#{1,6}(\s|$)")
_LIST_ITEM = re.compile(r"([-*+]|\d{1,9}[.)])\s")
_UNDERLINED_HEADING = re.compile(r".+\n(=+|-{2,})")
_RULE_OR_COMMENT = re.compile(r"[-*_+\s]*|<!--((?!-->).)*+-->", re.DOTALL)
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")


def recognises(source: InputStream) -> bool:
    """By name, since free text has no shape to go by."""
    path = PurePath(source.name.removesuffix(".gz"))
    is_dated = bool(_DATED.fullmatch(path.name))
    return path.name.lower() == "memory.md" or (is_dated and (source.is_named or path.parent.name == "memory"))


def read(source: InputStream) -> Iterator[KeyedTranscript | Diagnostic]:
    name = PurePath(source.name.removesuffix(".gz")).name
    dated = _DATED.fullmatch(name)
    time = time_of(dated[1]) if dated else None
    found, seen, section = {}, Counter[str](), ""
    facts: dict[str, str] | None = None if dated else {}
    whole = _whole_text(source)
    origin = _notes_file(source, whole)
    for line, block in _blocks(whole):
        if _HEADING.match(block):
            section = block
        item = NewMessage({"role": "assistant", "content": block}, time, {"section": section[:200], "file": origin.id})
        try:
            if problem := input_files.encoding_problem(block):
                raise InvalidInput(problem)
            checked(item)
        except InvalidInput as error:
            yield Diagnostic(Position(line), str(error))
            continue
        # A block that is there twice was written twice.
        seen[key := digest([section[:200], block])] += 1
        found[key := f"note-{key}-{seen[key]}"] = item
        if facts is not None and (fact := _statement(block)):
            if len(fact) <= MAX_NOTE_CHARS:
                facts[key] = fact
            else:
                yield Diagnostic(
                    Position(line),
                    f"is kept only as a message: a fact has at most {MAX_NOTE_CHARS:,} characters",
                    "warning",
                )
    if found:
        id, former_id = f"openclaw/{'memory/' * bool(dated)}{name}", None
        if project := _CLAUDE_CODE.search(PurePath(origin.path).parent.as_posix()):
            id, former_id = f"claude-code/{''.join(project.groups(''))}/{name}", id
        yield KeyedTranscript(
            position=Position(1), id=id, messages=found, facts=facts, origin=origin, former_id=former_id
        )
    elif source.is_named:
        yield Diagnostic(Position(), "holds no notes")


def _notes_file(source: InputStream, whole: str) -> NotesFile:
    """Identify the file. Input from a pipe has no path, so its content identifies it."""
    path = os.path.realpath(source.name)
    if source.name.startswith(STDIN_NAME) or path.startswith(("/dev/fd/", "/proc/")):
        path = f"{source.name}#{digest(whole)}"
    return NotesFile(digest([platform.node(), path]), path)


def _statement(block: str) -> str | None:
    if _HEADING.match(block) or _RULE_OR_COMMENT.fullmatch(block):
        return None
    if mark := _LIST_ITEM.match(block):
        return block[mark.end() :].strip()
    return None if _UNDERLINED_HEADING.fullmatch(block) else block


def _whole_text(source: InputStream) -> str:
    parts, size = [], 0
    for chunk in input_files.text_chunks(source):
        parts.append(chunk)
        if (size := size + len(chunk)) > MAX_VALUE_BYTES:
            raise LimitExceeded(f"is longer than {MAX_VALUE_BYTES // MIB} MiB, the limit for a file of notes")
    return "".join(parts)


def _blocks(whole: str) -> Iterator[tuple[int, str]]:
    block: list[str] = []
    start, fence = 0, ""
    for number, line in enumerate(whole.split("\n"), 1):
        is_break = not line.strip() or _HEADING.match(line) or _LIST_ITEM.match(line)
        if block and not fence and (is_break or _HEADING.match(block[0])):
            yield start, "\n".join(block).rstrip()
            block = []
        if block or line.strip():
            start = start if block else number
            block.append(line)
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
    if block:
        yield start, "\n".join(block).rstrip()
