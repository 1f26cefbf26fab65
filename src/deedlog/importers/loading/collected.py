"""Loading messages that are known by keys. The log's own idempotency finds those that are there."""

from deedlog.events.errors import Erased, KeyConflict
from deedlog.importers.loading.writing import Loaded
from deedlog.importers.transcript import Collected
from deedlog.memory.memory import Memory


def load(mem: Memory, transcript: Collected) -> Loaded:
    chat, loaded = mem.conversation(transcript.id), Loaded(transcript.id)
    for key, message in transcript.messages.items():
        before = chat.version()
        try:
            is_new = chat.extend([message], key=key).version > before
        except (KeyConflict, Erased):
            # The key covers all that was said, so only something like a mail's status can differ.
            is_new = False
        loaded.added += is_new
        loaded.present += not is_new
    return loaded
