"""The store for Pydantic AI's conversations."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from msgspec import structs
from pydantic import TypeAdapter
from pydantic_ai import DeferredToolRequests
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.pydantic_ai import message_codec, revisions, saved_history, stored_messages
from deedlog.adapters.pydantic_ai.history_writer import Dumped, HistoryWriter, NewEntry, count_erased
from deedlog.adapters.pydantic_ai.saved_history import Link, Save
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.framework_events import HistoryPaused
from deedlog.events.limits import check_name
from deedlog.memory.runtime import runtime_of
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Transaction

_Paused = tuple[DeferredToolRequests | None, dict[str, DeferredToolRequests]]
_RECORD = TypeAdapter(list[ConversationRecord], config=message_codec.BASE64)
_PAUSED: TypeAdapter[_Paused] = TypeAdapter(_Paused, config=message_codec.BASE64)


class DeedlogStore(ConversationStore):
    """A ConversationStore whose messages are those of deedlog's conversations, under the same ids.

    A conversation's scope is its user. If scopes are something else, `user` is a function from a scope to its user.

    `load` gives only what was saved. A run that is given a stored conversation, and makes no protected call, leaves its
    messages to `save`. The conversation shows the current branch, and a fork shares its parent's messages. A copy from
    before an erasure can no longer be saved.

    Pydantic models, dataclasses, enums, tuples, bytes, dates and the like come back with their types, if their modules
    have been imported.
    """

    def __init__(self, mem: AnyMemory, *, user: Callable[[str], str | None] | None = None) -> None:
        self._mem = blocking(mem)
        self._runtime, self._reader = runtime_of(self._mem), runtime_of(self._mem).reader
        self._user_of_scope = user

    async def recorded(self, conversation_id: str, *, scope: str | None = None) -> list[ModelMessage]:
        """The messages that are in the conversation now, also those that the capability recorded and nobody saved."""

        def read() -> list[ModelMessage]:
            lineage = self._runtime.conversation(conversation_id, self._user(scope)).snapshot()
            events = (each for each in lineage.oldest_first() if stored_messages.about(each) is not None)
            found = [stored_messages.message_of(lineage, each) for each in events]
            return list(message_codec.load(ModelMessagesTypeAdapter, found, []))

        return await asyncio.to_thread(read)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        if record := await asyncio.to_thread(lambda: self._record_of(self._newest(conversation_id))):
            revisions.note(self._runtime, record.revision)
        return record

    async def read_records(self, *, scope: str | None = None, limit: int | None = None) -> list[ConversationRecord]:
        def read() -> list[ConversationRecord]:
            found: list[tuple[int, ConversationRecord]] = []
            for state in sorted(self._mem.conversations(user=self._user(scope)), key=lambda each: -each.last_seq):
                if limit is not None and sum(seq > state.last_seq for seq, _ in found) >= limit:
                    break  # The rest were last written to before that many were saved.
                save = self._newest(state.id)
                if save and (record := self._record_of(save)) and scope in (None, record.scope):
                    found.append((save.history_seq, record))
            return [record for _, record in sorted(found, key=lambda each: -each[0])[:limit]]

        return await asyncio.to_thread(read)

    async def read_history(self, head_id: str | None, *, limit: int | None = None) -> list[ConversationEntry]:
        """The entries up to `head_id`, without those whose messages have been erased."""

        def read() -> list[ConversationEntry]:
            if head_id is not None and saved_history.conversation_of(self._reader, head_id) is None:
                return []  # It is a fork's, whose parent has been forgotten.
            links = (each for each in saved_history.chain(self._reader, head_id) if each.event)
            return [self._entry_of(each) for each in islice(links, limit)][::-1]

        return await asyncio.to_thread(read)

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        def read() -> ConversationEntry:
            if (link := next(saved_history.chain(self._reader, entry_id), None)) is None or link.event is None:
                raise KeyError(entry_id)
            return self._entry_of(link)

        return await asyncio.to_thread(read)

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        """Store the record and its new entries in one commit. Raises InvalidInput if either would not be read back."""
        name = record.conversation_id

        def write() -> None:
            new = [_new_entry(each) for each in new_entries]
            waits = (record.deferred_tool_requests, record.branch_deferred_tool_requests)
            paused = message_codec.dump(_PAUSED, waits, "A deferred request") if any(waits) else None

            def decide(transaction: Transaction) -> None:
                previous, stored = self._expect(transaction, name, expected_revision)
                own = replace(record, title=stored.title, metadata=stored.metadata) if stored else record
                writer = HistoryWriter(self._runtime.conversation(name, self._user(own.scope)), transaction, previous)
                writer.save(_dumped(own), paused, own.head_id, new, None if stored else own.forked_from)

            self._runtime.writer.transact(decide)

        await asyncio.to_thread(write)
        revisions.note(self._runtime, record.revision)

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        def decide(transaction: Transaction) -> ConversationRecord:
            save, stored = self._expect(transaction, conversation_id, expected_revision)
            if not (save and stored) or any(getattr(stored, name) != value for name, value in (expected or {}).items()):
                raise ConversationConflict(conversation_id)
            updated = replace(stored, **details)
            data, types = _dumped(replace(updated, revision=stored.revision.partition("+")[0]))
            changes: dict[str, Any] = {"record": data, "types": types, "entries": [], "sealed": None, "masked": ()}
            transaction.append([structs.replace(save.body, details_of=save.history_seq, **changes)])
            return updated

        return await asyncio.to_thread(self._runtime.writer.transact, decide)

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Erase the conversation. While a fork shares its messages, it is only hidden, and goes with the last fork."""

        def hide(transaction: Transaction) -> None:
            previous, _ = self._expect(transaction, conversation_id, expected_revision)
            writer = HistoryWriter(self._runtime.conversation(conversation_id), transaction, previous)
            writer.save(None, None, None, [], None)

        def delete() -> None:
            self._runtime.writer.transact(hide)
            tree = {each.conversation.id: each.conversation for each in self._mem.conversation(conversation_id).tree()}
            name: str | None = conversation_id
            while name in tree and not any(each.parent == name for each in tree.values()):
                save = self._newest(name)
                if save is None or save.body.record is not None or save.event.seq != tree[name].last_seq:
                    return  # It is in use.
                self._mem.forget(conversation=name)
                name = tree.pop(name).parent

        await asyncio.to_thread(delete)

    def _user(self, scope: str | None) -> str | None:
        return self._user_of_scope(scope) if self._user_of_scope and scope is not None else scope

    def _newest(self, conversation_id: str) -> Save | None:
        return saved_history.newest_save(self._reader, check_name(conversation_id, "conversation's id"))

    def _expect(
        self, transaction: Transaction, name: str, revision: str | None
    ) -> tuple[Save | None, ConversationRecord | None]:
        transaction.version(self._reader.stream_id("conversation", check_name(name, "conversation's id")))
        stored = self._record_of(save := self._newest(name))
        if (stored.revision if stored else None) != revision:
            raise ConversationConflict(name)
        return save, stored

    def _record_of(self, save: Save | None) -> ConversationRecord | None:
        if save is None or save.body.record is None:
            return None
        body, reader = save.body, self._reader
        record: ConversationRecord = message_codec.load(_RECORD, [reader.unseal(body).record], body.types)[0]
        waits = next(reader.stream(save.event.stream, body.paused - 1, 1)).body if body.paused else None
        if isinstance(waits, HistoryPaused):
            found = message_codec.load(_PAUSED, reader.unseal(waits).requests, waits.types)
            record.deferred_tool_requests, record.branch_deferred_tool_requests = found
        if body.erasures != reader.erasures():
            # An erasure changes the revision, so that a copy from before it cannot write the message back.
            erased = count_erased(Lineage(reader, body.conversation))
            record.revision += f"+{erased}" if erased != body.erased else ""
        return record

    def _entry_of(self, link: Link) -> ConversationEntry:
        body = link.event and link.event.body
        data = self._reader.unseal(body).message if isinstance(body, MessageAdded) else None
        (message,) = message_codec.load(ModelMessagesTypeAdapter, [data], link.entry.types)
        return ConversationEntry(id=link.entry.id, parent_id=link.entry.parent, message=message)


def _new_entry(entry: ConversationEntry) -> NewEntry:
    (data,), types = message_codec.dump(ModelMessagesTypeAdapter, [entry.message], "A message")
    return NewEntry(entry.id, entry.parent_id, data, types)


def _dumped(record: ConversationRecord) -> Dumped:
    """The record without its deferred requests, which quote messages and so are stored apart."""
    alone = replace(record, deferred_tool_requests=None, branch_deferred_tool_requests={})
    (data,), types = message_codec.dump(_RECORD, [alone], "The conversation's record")
    return data, types
