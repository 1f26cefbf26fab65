"""The importer: reads each file, hands its transcripts to a loader and reports. A bad file does not stop the rest."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from deedlog.events.errors import Erased, InvalidInput, KeyConflict, LimitExceeded
from deedlog.events.guards import Guard
from deedlog.events.limits import MIB, check_optional_name
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.replay.reader import Progress
from deedlog.transcripts import input_files
from deedlog.transcripts.formats import detection
from deedlog.transcripts.input_files import InputFile, InputStream, Unreadable
from deedlog.transcripts.loaders import keyed_loader, list_loader, tree_loader
from deedlog.transcripts.loaders.common import LoadResult
from deedlog.transcripts.loaders.keyed_loader import FactFiles, retract_sourceless
from deedlog.transcripts.readability import Readability
from deedlog.transcripts.session_merger import PendingSessions, SessionLine
from deedlog.transcripts.transcript import (
    Diagnostic,
    KeyedTranscript,
    ListTranscript,
    Position,
    Transcript,
    TreeTranscript,
)

MAX_ENTRIES_KEPT = 1000
_MOST_WAITING_BYTES = 256 * MIB


class ReportEntry(Struct, frozen=True, omit_defaults=True):
    """A problem or warning, with the file and the position that it is about."""

    file: str
    line: int | None
    problem: str
    item: int | None = None


class ImportReport(Struct):
    """What an import did. The counts are complete, but each list keeps only its first entries."""

    conversations: int = 0
    added: int = 0
    already_present: int = 0
    notes_added: int = 0
    forks_added: int = 0
    rewound: int = 0  # Conversations that went back to an earlier message, or over to another branch.
    facts_added: int = 0
    facts_retracted: int = 0
    masked: int = 0  # Events in which a secret was masked.
    problem_count: int = 0
    unfinished_count: int = 0  # Those of the problems that ended a file early.
    warning_count: int = 0
    withheld_count: int = 0
    passed_over_count: int = 0
    problems: list[ReportEntry] = []
    warnings: list[ReportEntry] = []
    withheld: list[ReportEntry] = []
    passed_over: list[str] = []


def import_paths(
    paths: Iterable[Path], memory: Callable[[], Memory], progress: Progress = lambda done, total: None
) -> ImportReport:
    """Import files and folders. `memory` is first called for a good record, so unusable input creates no store."""
    importer, found = _Importer(memory, progress), list(input_files.find(paths))
    total, done = sum(each.size for each in found if isinstance(each, InputFile)), 0

    def on_read(size: int) -> None:
        progress(done + size, total)

    with closing(importer):
        for file in found:
            for source in input_files.unpack(file, on_read) if isinstance(file, InputFile) else [file]:
                if isinstance(source, Unreadable):
                    importer.add_diagnostic(source.name, Diagnostic(Position(), source.problem))
                else:
                    importer.import_file(source)
            done += file.size if isinstance(file, InputFile) else 0
        return importer.finish()


class _Importer:
    """The state of one import."""

    def __init__(self, memory: Callable[[], Memory], progress: Progress) -> None:
        self.report = ImportReport()
        self._memory, self._progress = cache(memory), progress
        self._first_messages = cache(lambda: tree_loader.FirstMessageIndex(self._memory()))
        self._sessions = PendingSessions()
        self._folder = ""
        self._counted = list_loader.NameCounter()
        self._fact_files: dict[str, FactFiles] = {}

    def close(self) -> None:
        self._sessions.close()
        self._counted.close()

    def import_file(self, source: InputStream) -> None:
        if (folder := os.path.dirname(source.name)) != self._folder and self._sessions.size > _MOST_WAITING_BYTES:
            self._store_sessions()  # The files of one session mostly lie side by side.
        self._folder, found, is_recognised = folder, detection.read(source), False
        with closing(list_loader.NameCounter()) as counter, closing(found):
            while True:
                # Read apart from the loading, so that a failing store is never blamed on the file.
                try:
                    each = next(found, None)
                except (*input_files.READ_ERRORS, LimitExceeded) as error:
                    problem = f"{input_files.why_unreadable(error)}; the rest of the file was not read"
                    each = Diagnostic(Position(), problem, "unfinished")
                if each is None:
                    break
                is_recognised = True
                if isinstance(each, SessionLine):
                    self._sessions.add(source.name, each)
                else:
                    self._handle(source.name, each, counter)
        if not is_recognised:
            self.report.passed_over_count += 1
            if len(self.report.passed_over) < MAX_ENTRIES_KEPT:
                self.report.passed_over.append(source.name)

    def finish(self) -> ImportReport:
        self._store_sessions()
        # Only now, since a later file may state what an earlier one has dropped.
        if left := set[int]().union(*(each.left for each in self._fact_files.values())):
            self.report.facts_retracted = retract_sourceless(self._memory(), left)
        return self.report

    def add_diagnostic(self, file: str, diagnostic: Diagnostic) -> None:
        report = self.report
        report.problem_count += diagnostic.kind in ("problem", "unfinished")
        report.unfinished_count += diagnostic.kind == "unfinished"
        report.warning_count += diagnostic.kind == "warning"
        report.withheld_count += diagnostic.kind == "withheld"
        kept = {"warning": report.warnings, "withheld": report.withheld}.get(diagnostic.kind, report.problems)
        if len(kept) < MAX_ENTRIES_KEPT:
            # "Nothing was written" is true of this record, but a reader would take it for the whole import.
            text = diagnostic.text.replace(". Nothing was written.", "").replace(". Nothing was written;", ";")
            kept.append(ReportEntry(file, diagnostic.position.line, text, diagnostic.position.item))

    def _store_sessions(self) -> None:
        for file, each in self._sessions.take():
            self._handle(file, each, self._counted)

    def _handle(self, file: str, found: Transcript | Diagnostic, counter: list_loader.NameCounter) -> None:
        diagnostic = found if isinstance(found, Diagnostic) else _check_transcript(found)
        if diagnostic:
            self.add_diagnostic(file, diagnostic)
        if isinstance(found, Diagnostic) or (diagnostic and diagnostic.kind == "problem"):
            return
        mem = self._memory()  # A store that cannot be opened ends the import.
        for part in keyed_loader.split(mem, found) if isinstance(found, KeyedTranscript) else [found]:
            self._store(mem, file, part, counter)

    def _store(self, mem: Memory, file: str, transcript: Transcript, counter: list_loader.NameCounter) -> None:
        writer = runtime_of(mem).writer
        report, loaded, masked_before = self.report, LoadResult(transcript.id or ""), writer.masked_events
        try:
            self._load(mem, transcript, loaded, counter)
        except (Erased, InvalidInput, KeyConflict) as error:
            kept = f" ({loaded.added:,} of its messages had been stored by then)" * bool(loaded.added)
            kind: Literal["withheld", "problem"] = "withheld" if isinstance(error, Erased) else "problem"
            self.add_diagnostic(file, Diagnostic(transcript.position, f"{error}{kept}", kind))
            is_stored = bool(loaded.added or loaded.notes)
        else:
            is_stored = not isinstance(transcript, KeyedTranscript) or bool(transcript.messages)
        # What was stored before a refusal counts too.
        report.conversations += is_stored and self._counted.add(loaded.id) == 1
        report.masked += writer.masked_events - masked_before
        report.added += loaded.added
        report.already_present += loaded.present
        report.notes_added += loaded.notes
        report.forks_added += loaded.forks
        report.rewound += loaded.is_rewound
        report.facts_added += loaded.facts
        if loaded.warning:
            self.add_diagnostic(file, Diagnostic(Position(), loaded.warning, "warning"))

    def _load(self, mem: Memory, transcript: Transcript, loaded: LoadResult, counter: list_loader.NameCounter) -> None:
        if isinstance(transcript, KeyedTranscript):
            if transcript.facts is not None and transcript.id not in self._fact_files:
                self._fact_files[transcript.id] = FactFiles(mem, transcript.id)
            keyed_loader.load(mem, transcript, loaded, self._fact_files.get(transcript.id))
            return
        if isinstance(transcript, ListTranscript):
            list_loader.load(mem, transcript, loaded, counter)
        else:
            tree_loader.load(mem, transcript, loaded, self._first_messages(), self._progress)
        if loaded.present and not (loaded.added or loaded.is_rewound):
            runtime = runtime_of(mem)
            newest = next(runtime.conversation(loaded.id).lineage.newest_first(1))
            runtime.writer.count(Guard.DUPLICATE_ABSORBED, newest.seq)


def _check_transcript(transcript: Transcript) -> Diagnostic | None:
    """A problem if the transcript cannot be stored, or a warning if some messages have no readable text."""
    try:
        check_optional_name(transcript.id, "conversation's id")
        check_optional_name(transcript.user if isinstance(transcript, ListTranscript) else None, "user")
    except InvalidInput as error:
        return Diagnostic(transcript.position, str(error))
    readability = transcript.tree.readability if isinstance(transcript, TreeTranscript) else Readability()
    for message in transcript.messages if isinstance(transcript, ListTranscript) else ():
        readability.add(message)
    if readability.problem is None:
        return None
    where = f"in the conversation {transcript.id!r:.80}, " * bool(transcript.id)
    if readability.is_poor and not (isinstance(transcript, ListTranscript) and transcript.is_certain):
        return Diagnostic(transcript.position, f"{where}{readability.problem}. It was not stored")
    return Diagnostic(transcript.position, f"{where}{readability.problem}", "warning")
