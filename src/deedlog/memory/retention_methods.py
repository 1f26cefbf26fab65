"""The part of a memory that archives, holds and forgets."""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from deedlog.archives import archiver
from deedlog.archives.archive_reader import TargetLocation
from deedlog.archives.archiver import Archived, Archiver, Holds
from deedlog.erasure import eraser
from deedlog.erasure.eraser import ErasureReceipt, refuse_if_held
from deedlog.erasure.selection import Selector, subject_of
from deedlog.events import codec
from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import MAX_SEQ, check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.log_events import HoldBody, HoldLifted, HoldPlaced
from deedlog.events.ranges import Ranges
from deedlog.memory.read_methods import ReadMethods
from deedlog.projections.retention_state import Erasure, Hold
from deedlog.recovery.witness import ErasureSubject
from deedlog.replay import lineage
from deedlog.replay.reader import Progress
from deedlog.storage.writer import retrying


class RetentionMethods(ReadMethods):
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

        Any failure raises ArchiveError and leaves the originals. Doing it again finishes an interrupted run.
        """
        runtime, until = self._runtime, None
        if older_than is None and conversation is None:
            raise InvalidInput("Choose what to archive, by age or by conversation. Nothing was written.")
        if older_than is not None:
            now = runtime.reader.now()
            until = now - min(check_span(older_than, "older_than"), now - datetime.min.replace(tzinfo=UTC))
        self._require(conversation)
        target = runtime.archive_reader.given(to)
        if (
            os.path.isabs(label := runtime.store.label)
            and os.path.isabs(target.location)
            and Path(target.location).resolve().is_relative_to(Path(label).resolve())
        ):
            raise InvalidInput("An archive inside the store's folder would be lost with it. Nothing was written.")
        if dry_run:
            entries = archiver.archivable_entries(runtime.reader, until, conversation, progress)
            return archiver.plan_archiving(
                runtime.reader, runtime.retention_index.read().retention, target, entries, purge
            )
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
        return list(Holds(self._runtime.reader).standing.values())

    def forget(
        self,
        *,
        user: str | None = None,
        conversation: str | None = None,
        seq: int | None = None,
        by: str | None = None,
        reason: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        override_hold: bool = False,
        progress: Progress | None = None,
    ) -> ErasureReceipt:
        """Erase a user, a conversation, or one message or fact, with all that was made from it, at every offset.

        Raises UnderHold if a hold keeps any of it, unless told to `override_hold`, and ErasureUnfinished if some place
        could not be cleared. `by` and `reason` are kept for good.
        A retry under the same `key` finishes the first erasure, and spares what has been written since.
        """
        runtime, about = self._runtime, self._subject(user, conversation, seq)
        who, why = check_optional_name(by, "person's name"), check_optional_note(reason, "reason")
        if user is not None and any(re.search(rf"(?<!\w){re.escape(user)}(?!\w)", each or "") for each in (who, why)):
            raise InvalidInput(
                "`by` and `reason` are kept for good, so they cannot hold the user's id. Nothing was erased."
            )

        def preview(holds: Holds) -> ErasureReceipt:
            wanted = [Erasure(id="", scope=about.scope, subject=about.subject, seq=MAX_SEQ)]
            found = eraser.preview(
                Selector(runtime.reader, runtime.retention_index, runtime.archive_reader.fetch, wanted, Ranges()),
                progress,
            )
            if not override_hold:
                refuse_if_held(holds, runtime.reader.bare, Ranges(found.ranges))
            return found

        def request() -> str:
            holds, name = Holds(runtime.reader), None if key is None else self._erasure_under(key)
            # A hold that is placed after the request comes too late, so one that is placed meanwhile has to stop it.
            if holds.standing and not override_hold and name not in runtime.retention_index.read().retention.erasures:
                preview(holds)
            return runtime.eraser.request(about, who, why, name, key=key, expected=holds.versions)

        if dry_run:
            return retrying(lambda: preview(Holds(runtime.reader)))
        runtime.notice_rollback()
        return runtime.eraser.finish(progress, including=retrying(request))

    def finish_erasures(self, *, give_up: bool = False, progress: Progress | None = None) -> ErasureReceipt:
        """Finish those that were interrupted. With `give_up`, a copy that fails is named as beyond reach."""
        self._runtime.eraser.learn_from_archives(progress)
        receipt = self._runtime.eraser.finish(progress, give_up=give_up)
        if receipt.id is None:
            self._runtime.eraser.clear_copies_of_erased()
        return receipt

    def _erasure_under(self, key: str) -> str:
        return f"er-{self._runtime.reader.log.identity.value_digest(['erasure', check_name(key, 'key')])[:16]}"

    def _subject(self, user: str | None, conversation: str | None, seq: int | None) -> ErasureSubject:
        if [user, conversation, seq].count(None) != 2:
            raise InvalidInput("forget takes one of user=, conversation= and seq=. Nothing was erased.")
        reader = self._runtime.reader
        if seq is None:
            scope, name = ("conversation", conversation) if user is None else ("user", user)
            return ErasureSubject(scope, subject_of(reader.log.identity, scope, check_name(name, scope)))
        if (entry := reader.envelope(check_count(seq, "seq"))) is None:
            raise NotFound(f"There is no event {seq}. Nothing was erased.")
        if codec.retention_of(entry).erased != "alone":
            raise InvalidInput(
                f"Event {seq} is of type {entry.type}, which cannot be erased alone. Nothing was erased; "
                "forget its conversation or its user."
            )
        return ErasureSubject("event", lineage.original_of(reader, entry).body_digest.hex())  # Its repeats go with it.

    def _set_hold(self, kind: type[HoldBody], name: str, by: str, reason: str | None) -> None:
        runtime, who, why = self._runtime, check_name(by, "person's name"), check_optional_note(reason, "reason")

        def once() -> None:
            unerased, holds = {runtime.reader.erased_stream: runtime.reader.erasures()}, Holds(runtime.reader)
            chat_writer = self.conversation(name)._chat_writer
            if (name in holds.standing) != (kind is HoldPlaced):
                body = kind(conversation=name, user=chat_writer.user(), by=who, reason=why)
                runtime.writer.append([body], expected=holds.versions | unerased)
            else:
                runtime.writer.confirm()

        self._require(name)
        retrying(once)

    def _require(self, conversation: str | None) -> None:
        if conversation is not None and not self.conversation(conversation).version():
            raise NotFound(f"There is no conversation {conversation!r}. Nothing was written.")
