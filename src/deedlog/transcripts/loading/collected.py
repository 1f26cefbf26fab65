"""Loading messages that are known by keys. The log's own idempotency finds those that are there."""

from msgspec.structs import replace

from deedlog.events.bodies import MessageAdded
from deedlog.events.errors import Erased, KeyConflict
from deedlog.events.message_input import NewMessage
from deedlog.memory.handles import Conversation
from deedlog.memory.memory import Memory
from deedlog.recall.documents import event_at
from deedlog.transcripts.loading.facts import FactFiles
from deedlog.transcripts.loading.writing import Loaded
from deedlog.transcripts.transcript import Collected


def load(mem: Memory, transcript: Collected, loaded: Loaded, files: FactFiles | None) -> None:
    chat, seqs = mem.conversation(transcript.id), set[int]()
    for key, message in transcript.messages.items():
        before = chat.version()
        seq = _store(chat, message, key)
        while files and seq in files.left:
            seq = _store(chat, message, f"{key}-after-{seq}")  # It is back, and so is said anew.
        is_new = chat.version() > before
        loaded.added += is_new
        loaded.present += not is_new
        if files and seq is not None:
            seqs.add(seq)
            loaded.facts += files.keep(seq, (transcript.facts or {}).get(key))
    if files and transcript.origin and (doubtful := files.update(transcript.origin, seqs)):
        loaded.warning = (
            f"resembles a file that was imported earlier, but lacks its facts {', '.join(map(str, doubtful[:20]))}"
            f"{' and more' * (len(doubtful) > 20)}. They stay, since that may have been another file; "
            "`deedlog retract` retires one"
        )


def split(mem: Memory, transcript: Collected) -> list[Collected]:
    """The messages that the first release stored in another conversation stay there. The rest is a second part."""
    if transcript.former_id is None:
        return [transcript]
    reader = mem._runtime.reader
    stream = reader.stream_id("conversation", transcript.former_id)

    def is_there(key: str) -> bool:
        entry = reader.log.find_key(stream, reader.log.identity.key_digest(stream, key))
        body = event.body if entry and (event := event_at(reader, entry.seq)) else None
        return entry is not None and not (isinstance(body, MessageAdded) and "file" in (body.metadata or {}))

    former = {key: message for key, message in transcript.messages.items() if is_there(key)}
    rest = {key: message for key, message in transcript.messages.items() if key not in former}
    parts = replace(transcript, id=transcript.former_id, messages=former), replace(transcript, messages=rest)
    # A part without messages still says that the file has dropped those that it had there.
    return [part for part in parts if part.messages or reader.version(reader.stream_id("conversation", part.id))]


def _store(chat: Conversation, message: NewMessage, key: str) -> int | None:
    """Gives its event, unless that has been erased."""
    try:
        return chat.append(message, key=key).seq
    except KeyConflict as conflict:
        # The key covers all that was said, so only something like a mail's status can differ.
        return conflict.seq
    except Erased:
        return None
