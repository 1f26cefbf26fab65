"""The methods of a memory that archive, hold and forget."""

from datetime import timedelta

from msgspec.structs import replace

from deedlog.archives import archiver
from deedlog.archives.archive_reader import TargetLocation
from deedlog.archives.archiver import Archived, Archiver
from deedlog.archives.holds import Holds, set_hold
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.erasure.erasure_requests import ErasureRequest
from deedlog.events.clock import check_span, earlier
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import check_name, check_optional_note
from deedlog.events.log_events import HoldBody, HoldLifted, HoldPlaced
from deedlog.events.ranges import Ranges
from deedlog.memory.read_methods import ReadMethods
from deedlog.projections.retention_state import Hold
from deedlog.replay.reader import Progress


class RetentionMethods(ReadMethods):
    """The part of `Memory` that archives, holds and forgets."""

    def archive(
        self,
        to: TargetLocation,
        *,
        older_than: timedelta | None = None,
        conversation: str | None = None,
        purge: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Archived:
        """Copy content to a folder, "s3://…" or "exec:COMMAND", and with `purge` then remove it from the log.

        Content means messages, notes, summaries, reply chunks, and the step results and checkpoints of runs that have
        ended. A message's age is that of its own `time`, if it was given one.

        An object has up to 5,000 bodies and about 4 MiB. It is claimed in the log, written, read back and confirmed. A
        claim that was made on another host is respected for 30 minutes. Any failure is recorded with its cause, raises
        ArchiveError and leaves the originals. Doing it again finishes an interrupted run.
        """
        runtime, until = self._runtime, None
        if older_than is None and conversation is None:
            raise InvalidInput("Choose what to archive, by age or by conversation. Nothing was written.")
        if older_than is not None:
            until = earlier(runtime.reader.now(), check_span(older_than, "older_than"))
        self._require(conversation)
        target = runtime.archive_reader.given(to)
        archiver.refuse_inside_store(target, runtime.store.label)
        if dry_run:
            entries = archiver.archivable_entries(runtime.reader, until, conversation, progress)
            return archiver.plan_archiving(
                runtime.reader, runtime.retention_index.read().retention, target, entries, purge
            )
        if purge:
            runtime.selectors.index.catch_up()  # Afterwards that would mean reading the archive.
        return Archiver(runtime.archive_writer, target).run(until, conversation, purge, progress)

    def unarchive(self, *, conversation: str | None = None, progress: Progress | None = None) -> int:
        """Bring purged bodies back into the log, all or those of one conversation. Returns how many."""
        self._require(conversation)
        return archiver.return_bodies(self._runtime.archive_writer, conversation, progress)

    def hold(self, conversation: str, *, by: str, reason: str | None = None) -> None:
        """Keep a conversation, with the history that it shares, from being purged or forgotten."""
        self._set_hold(HoldPlaced, conversation, by, reason)

    def lift_hold(self, conversation: str, *, by: str, reason: str | None = None) -> None:
        """Let the conversation be purged or forgotten again."""
        self._set_hold(HoldLifted, conversation, by, reason)

    def holds(self) -> list[Hold]:
        """The holds that keep conversations from being purged or forgotten."""
        return list(Holds(self._runtime.reader).in_force.values())

    def forget(
        self,
        *,
        user: str | None = None,
        conversation: str | None = None,
        seq: int | None = None,
        older_than: timedelta | None = None,
        keep_effects: bool | None = None,
        by: str | None = None,
        reason: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        override_hold: bool = False,
        progress: Progress | None = None,
    ) -> ErasureReceipt:
        """Erase a user, a conversation, one message or fact, or what is old, with all that was made from it.

        `keep_effects` keeps payments and other effects, with their approvals. By default only `older_than` does. That
        also spares what a hold keeps, where the others raise UnderHold unless told to `override_hold`. A message's age
        is that of its own `time`, if that is earlier, and a call by age that finds nothing writes nothing.

        ErasureUnfinished is raised if some place could not be cleared: an archive or the witness is out of reach, a
        backup's disk is full, an open SQLite transaction still sees the old rows, or the PostgreSQL role is not the
        owner. A retry under the same `key` finishes the first erasure, and spares what has been written since. `by` and
        `reason` are kept for good.

        Others may work meanwhile. What they append after the request stays, and a later hold stops only an erasure by
        age. The caller of an effect in progress gets its result, and the log notes only how it ended. The erasure waits
        up to 10 s for an archiver, whose copy is then not confirmed, and up to 60 s for a backup. A folder's first
        backup leaves the content out by itself.

        An erased conversation's id can be used again, though not for a fork or with its erased keys and reply ids. A
        run's id cannot. A conversation that loses its first message keeps its user, and an erased fork keeps its first
        event while it has forks.
        """
        runtime = self._runtime
        request = ErasureRequest(
            runtime.selectors,
            user=user,
            conversation=conversation,
            seq=seq,
            older_than=older_than,
            keep_effects=keep_effects,
            by=by,
            reason=reason,
            override_hold=override_hold,
        )
        if dry_run:
            plan = request.preview(progress)
            found, more = runtime.backup_eraser.preview(request.erasure, Ranges(plan.ranges))
            beyond_reach = [*found.beyond_reach, *found.failures]
            return replace(plan, backups=found.cleared, beyond_reach=beyond_reach, only_in_backups=more)
        eraser = runtime.eraser
        runtime.notice_rollback()
        # A schedule mostly finds nothing, and should then add nothing to the log.
        if request.is_by_age and key is None and not request.preview(progress).events:
            return eraser.finish(progress)
        return eraser.finish(progress, including=request.record(eraser, key, progress))

    def finish_erasures(self, *, give_up: bool = False, progress: Progress | None = None) -> ErasureReceipt:
        """Finish the erasures that were interrupted, and do now any rewrite of PostgreSQL's files that is pending.

        With `give_up`, a copy that fails is named as beyond reach. `reconcile(repair=True)` and any later `forget` also
        finish an interrupted erasure.

        Without this call, a program that has erased does the rewrite when it exits, unless another process of the
        tables' owner has had the store open for five minutes. `doctor` warns of a rewrite that is an hour overdue.
        """
        eraser, dead_rows = self._runtime.eraser, self._runtime.store.dead_rows
        eraser.learn_from_archives(progress)
        eraser.take_missed(progress)
        receipt = eraser.finish(progress, give_up=give_up)
        if receipt.id is None:
            eraser.clear_copies_of_erased()
        if dead_rows:
            dead_rows.remove(may_block=True)
        return replace(receipt, pending=eraser.pending_rewrite())

    def _set_hold(self, kind: type[HoldBody], name: str, by: str, reason: str | None) -> None:
        runtime, who, why = self._runtime, check_name(by, "person's name"), check_optional_note(reason, "reason")
        self._require(name)
        set_hold(
            runtime.reader,
            runtime.writer,
            lambda: kind(conversation=name, user=runtime.conversation(name).user(), by=who, reason=why),
        )

    def _require(self, conversation: str | None) -> None:
        if conversation is not None and not self.conversation(conversation).version():
            raise NotFound(f"There is no conversation {conversation!r}. Nothing was written.")
