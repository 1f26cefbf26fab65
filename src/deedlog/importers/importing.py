"""An import from start to end: every file is tried, whatever became of the ones before it."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from pathlib import Path

from msgspec import Struct

from deedlog.events.errors import Erased, InvalidInput, KeyConflict, LimitExceeded
from deedlog.events.guards import Guard
from deedlog.events.limits import check_optional_name
from deedlog.importers import sources
from deedlog.importers.formats import detect
from deedlog.importers.loading import branched, collected, listed
from deedlog.importers.loading.facts import FactFiles, retract_unfounded
from deedlog.importers.loading.writing import Loaded
from deedlog.importers.sources import File, Source, Unreadable
from deedlog.importers.transcript import Branched, Collected, Listed, Place, Remark, Transcript
from deedlog.memory.memory import Memory
from deedlog.replay.reader import Progress

MAX_REMARKS_KEPT = 1000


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
    facts_added: int = 0
    facts_retracted: int = 0
    masked: int = 0  # Events in which a secret was masked.
    problem_count: int = 0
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

    for file in found:
        for source in sources.unpack(file, on_read) if isinstance(file, File) else [file]:
            if isinstance(source, Unreadable):
                importer.remark(source.name, Remark(Place(), source.problem))
            else:
                importer.take(source)
        done += file.size if isinstance(file, File) else 0
    return importer.finish()


class _Importer:
    def __init__(self, memory: Callable[[], Memory], progress: Progress) -> None:
        self.report = Report()
        self._memory, self._progress = cache(memory), progress
        self._openings = cache(lambda: branched.Openings(self._memory()))
        self._collected: set[str] = set()
        self._fact_files: dict[str, FactFiles] = {}

    def take(self, source: Source) -> None:
        found, is_ours = detect.read(source), False
        with closing(listed.Tally()) as tally, closing(found):
            while True:
                # Apart from the loading, so that a failing store is never blamed on the file.
                try:
                    each = next(found, None)
                except (*sources.READ_ERRORS, LimitExceeded) as error:
                    each = Remark(Place(), sources.why_unreadable(error))
                if each is None:
                    break
                is_ours = True
                if isinstance(each, Remark):
                    self.remark(source.name, each)
                else:
                    self._take(source.name, each, tally)
        if not is_ours:
            self.report.passed_over_count += 1
            if len(self.report.passed_over) < MAX_REMARKS_KEPT:
                self.report.passed_over.append(source.name)

    def finish(self) -> Report:
        # Only now, since a later file may state what an earlier one has dropped.
        if left := set[int]().union(*(each.left for each in self._fact_files.values())):
            self.report.facts_retracted = retract_unfounded(self._memory(), left)
        return self.report

    def remark(self, file: str, remark: Remark) -> None:
        report = self.report
        report.problem_count += remark.kind == "problem"
        report.warning_count += remark.kind == "warning"
        report.withheld_count += remark.kind == "withheld"
        kept = {"problem": report.problems, "warning": report.warnings, "withheld": report.withheld}[remark.kind]
        if len(kept) < MAX_REMARKS_KEPT:
            # True of a record, but it would be read as said of the whole import.
            text = remark.text.replace(". Nothing was written.", "").replace(". Nothing was written;", ";")
            kept.append(Finding(file, remark.place.line, text, remark.place.item))

    def _take(self, file: str, transcript: Transcript, tally: listed.Tally) -> None:
        try:
            check_optional_name(transcript.id, "conversation's id")
            check_optional_name(transcript.user if isinstance(transcript, Listed) else None, "user")
        except InvalidInput as error:
            self.remark(file, Remark(transcript.place, str(error)))
            return
        mem = self._memory()  # A store that cannot be opened ends the import.
        for part in collected.split(mem, transcript) if isinstance(transcript, Collected) else [transcript]:
            self._store(mem, file, part, tally)

    def _store(self, mem: Memory, file: str, transcript: Transcript, tally: listed.Tally) -> None:
        masked_before = mem._parts.writer.masked_events
        try:
            loaded = self._load(mem, transcript, tally)
        except Erased as error:
            self.remark(file, Remark(transcript.place, str(error), "withheld"))
            return
        except (InvalidInput, KeyConflict) as error:
            self.remark(file, Remark(transcript.place, str(error)))
            return
        report = self.report
        report.masked += mem._parts.writer.masked_events - masked_before
        report.added += loaded.added
        report.already_present += loaded.present
        report.notes_added += loaded.notes
        report.forks_added += loaded.forks
        report.facts_added += loaded.facts
        if loaded.warning:
            self.remark(file, Remark(Place(), loaded.warning, "warning"))

    def _load(self, mem: Memory, transcript: Transcript, tally: listed.Tally) -> Loaded:
        if isinstance(transcript, Listed):
            loaded = listed.load(mem, transcript, tally)
        elif isinstance(transcript, Branched):
            loaded = branched.load(mem, transcript, self._openings(), self._progress)
        else:
            if transcript.facts is not None and transcript.id not in self._fact_files:
                self._fact_files[transcript.id] = FactFiles(mem, transcript.id)
            loaded = collected.load(mem, transcript, self._fact_files.get(transcript.id))
            if transcript.messages and loaded.id not in self._collected:
                self.report.conversations += 1
                self._collected.add(loaded.id)
            return loaded
        self.report.conversations += 1
        if loaded.present and not loaded.added:
            newest = next(mem.conversation(loaded.id)._scribe.lineage.newest_first(1))
            mem._parts.writer.count(Guard.DUPLICATE_ABSORBED, newest.seq)
        return loaded
