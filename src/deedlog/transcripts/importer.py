"""An import from start to end: every file is tried, whatever became of the ones before it."""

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
from deedlog.replay.reader import Progress
from deedlog.transcripts import sources
from deedlog.transcripts.formats import detect
from deedlog.transcripts.legibility import Legibility
from deedlog.transcripts.loading import branched, collected, listed
from deedlog.transcripts.loading.facts import FactFiles, retract_unfounded
from deedlog.transcripts.loading.writing import Loaded
from deedlog.transcripts.sessions import Line, Sessions
from deedlog.transcripts.sources import File, Source, Unreadable
from deedlog.transcripts.transcript import Branched, Collected, Listed, Place, Remark, Transcript

MAX_REMARKS_KEPT = 1000
_MOST_WAITING_BYTES = 256 * MIB


class Finding(Struct, frozen=True, omit_defaults=True):
    file: str
    line: int | None
    problem: str
    item: int | None = None


class Report(Struct):
    """The counts are complete; each list keeps its first entries only."""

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
    problems: list[Finding] = []
    warnings: list[Finding] = []
    withheld: list[Finding] = []
    passed_over: list[str] = []


def import_paths(
    paths: Iterable[Path], memory: Callable[[], Memory], progress: Progress = lambda done, total: None
) -> Report:
    """`memory` is called for the first good record, so that unusable input leaves no store behind."""
    importer, found = _Importer(memory, progress), list(sources.find(paths))
    total, done = sum(each.size for each in found if isinstance(each, File)), 0

    def on_read(size: int) -> None:
        progress(done + size, total)

    with closing(importer):
        for file in found:
            for source in sources.unpack(file, on_read) if isinstance(file, File) else [file]:
                if isinstance(source, Unreadable):
                    importer.remark(source.name, Remark(Place(), source.problem))
                else:
                    importer.take(source)
            done += file.size if isinstance(file, File) else 0
        return importer.finish()


class _Importer:
    """The state of one import."""

    def __init__(self, memory: Callable[[], Memory], progress: Progress) -> None:
        self.report = Report()
        self._memory, self._progress = cache(memory), progress
        self._openings = cache(lambda: branched.Openings(self._memory()))
        self._sessions = Sessions()
        self._folder = ""
        self._counted = listed.Tally()
        self._fact_files: dict[str, FactFiles] = {}

    def close(self) -> None:
        self._sessions.close()
        self._counted.close()

    def take(self, source: Source) -> None:
        if (folder := os.path.dirname(source.name)) != self._folder and self._sessions.size > _MOST_WAITING_BYTES:
            self._store_sessions()  # The files of one session mostly lie side by side.
        self._folder, found, is_ours = folder, detect.read(source), False
        with closing(listed.Tally()) as tally, closing(found):
            while True:
                # Apart from the loading, so that a failing store is never blamed on the file.
                try:
                    each = next(found, None)
                except (*sources.READ_ERRORS, LimitExceeded) as error:
                    problem = f"{sources.why_unreadable(error)}; the rest of the file was not read"
                    each = Remark(Place(), problem, "unfinished")
                if each is None:
                    break
                is_ours = True
                if isinstance(each, Line):
                    self._sessions.add(source.name, each)
                else:
                    self._take(source.name, each, tally)
        if not is_ours:
            self.report.passed_over_count += 1
            if len(self.report.passed_over) < MAX_REMARKS_KEPT:
                self.report.passed_over.append(source.name)

    def finish(self) -> Report:
        self._store_sessions()
        # Only now, since a later file may state what an earlier one has dropped.
        if left := set[int]().union(*(each.left for each in self._fact_files.values())):
            self.report.facts_retracted = retract_unfounded(self._memory(), left)
        return self.report

    def remark(self, file: str, remark: Remark) -> None:
        report = self.report
        report.problem_count += remark.kind in ("problem", "unfinished")
        report.unfinished_count += remark.kind == "unfinished"
        report.warning_count += remark.kind == "warning"
        report.withheld_count += remark.kind == "withheld"
        kept = {"warning": report.warnings, "withheld": report.withheld}.get(remark.kind, report.problems)
        if len(kept) < MAX_REMARKS_KEPT:
            # True of a record, but it would be read as said of the whole import.
            text = remark.text.replace(". Nothing was written.", "").replace(". Nothing was written;", ";")
            kept.append(Finding(file, remark.place.line, text, remark.place.item))

    def _store_sessions(self) -> None:
        for file, each in self._sessions.take():
            self._take(file, each, self._counted)

    def _take(self, file: str, found: Transcript | Remark, tally: listed.Tally) -> None:
        remark = found if isinstance(found, Remark) else _objection(found)
        if remark:
            self.remark(file, remark)
        if isinstance(found, Remark) or (remark and remark.kind == "problem"):
            return
        mem = self._memory()  # A store that cannot be opened ends the import.
        for part in collected.split(mem, found) if isinstance(found, Collected) else [found]:
            self._store(mem, file, part, tally)

    def _store(self, mem: Memory, file: str, transcript: Transcript, tally: listed.Tally) -> None:
        report, loaded, masked_before = self.report, Loaded(transcript.id or ""), mem._runtime.writer.masked_events
        try:
            self._load(mem, transcript, loaded, tally)
        except (Erased, InvalidInput, KeyConflict) as error:
            kept = f" ({loaded.added:,} of its messages had been stored by then)" * bool(loaded.added)
            kind: Literal["withheld", "problem"] = "withheld" if isinstance(error, Erased) else "problem"
            self.remark(file, Remark(transcript.place, f"{error}{kept}", kind))
            is_stored = bool(loaded.added or loaded.notes)
        else:
            is_stored = not isinstance(transcript, Collected) or bool(transcript.messages)
        # What was stored before a refusal counts too.
        report.conversations += is_stored and self._counted.add(loaded.id) == 1
        report.masked += mem._runtime.writer.masked_events - masked_before
        report.added += loaded.added
        report.already_present += loaded.present
        report.notes_added += loaded.notes
        report.forks_added += loaded.forks
        report.rewound += loaded.is_rewound
        report.facts_added += loaded.facts
        if loaded.warning:
            self.remark(file, Remark(Place(), loaded.warning, "warning"))

    def _load(self, mem: Memory, transcript: Transcript, loaded: Loaded, tally: listed.Tally) -> None:
        if isinstance(transcript, Collected):
            if transcript.facts is not None and transcript.id not in self._fact_files:
                self._fact_files[transcript.id] = FactFiles(mem, transcript.id)
            collected.load(mem, transcript, loaded, self._fact_files.get(transcript.id))
            return
        if isinstance(transcript, Listed):
            listed.load(mem, transcript, loaded, tally)
        else:
            branched.load(mem, transcript, loaded, self._openings(), self._progress)
        if loaded.present and not (loaded.added or loaded.is_rewound):
            newest = next(mem.conversation(loaded.id)._chat_writer.lineage.newest_first(1))
            mem._runtime.writer.count(Guard.DUPLICATE_ABSORBED, newest.seq)


def _objection(transcript: Transcript) -> Remark | None:
    """A problem if it cannot be stored, or a warning if some of it will be stored unread."""
    try:
        check_optional_name(transcript.id, "conversation's id")
        check_optional_name(transcript.user if isinstance(transcript, Listed) else None, "user")
    except InvalidInput as error:
        return Remark(transcript.place, str(error))
    legibility = transcript.tree.legibility if isinstance(transcript, Branched) else Legibility()
    for message in transcript.messages if isinstance(transcript, Listed) else ():
        legibility.add(message)
    if legibility.complaint is None:
        return None
    where = f"in the conversation {transcript.id!r:.80}, " * bool(transcript.id)
    if legibility.is_poor and not (isinstance(transcript, Listed) and transcript.is_certain):
        return Remark(transcript.place, f"{where}{legibility.complaint}. It was not stored")
    return Remark(transcript.place, f"{where}{legibility.complaint}", "warning")
