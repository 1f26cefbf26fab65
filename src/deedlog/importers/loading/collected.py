"""Loading messages that are known by keys. The log's own idempotency finds those that are there."""

from deedlog.events.errors import Erased, KeyConflict
from deedlog.events.items import NewMessage
from deedlog.importers.loading.stated import Statements
from deedlog.importers.loading.writing import Loaded
from deedlog.importers.transcript import Collected
from deedlog.memory.conversation import Conversation
from deedlog.memory.memory import Memory


def load(mem: Memory, transcript: Collected, statements: Statements | None) -> Loaded:
    chat, loaded = mem.conversation(transcript.id), Loaded(transcript.id)
    if statements:
        statements.files_unfinished += 1
    for key, message in transcript.messages.items():
        before = chat.version()
        seq = _store(chat, message, key)
        while statements and seq in statements.left:
            seq = _store(chat, message, f"{key}-after-{seq}")  # It is back, and so is said anew.
        is_new = chat.version() > before
        loaded.added += is_new
        loaded.present += not is_new
        if statements and seq is not None:
            loaded.facts += statements.keep(seq, (transcript.facts or {}).get(key))
    if statements:
        statements.files_unfinished -= 1
    return loaded


def _store(chat: Conversation, message: NewMessage, key: str) -> int | None:
    """Gives its event, unless that has been erased."""
    try:
        return chat.append(message, key=key).seq
    except KeyConflict as conflict:
        # The key covers all that was said, so only something like a mail's status can differ.
        return conflict.seq
    except Erased:
        return None
