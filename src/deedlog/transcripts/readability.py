"""The check that a conversation's messages have readable text. A file that only resembles a format fails it."""

from deedlog.events import messages
from deedlog.events.message_types import item_kind
from deedlog.events.messages import Message

# Where other formats keep what was said.
_OTHER_FIELDS = ("text", "value", "message", "body", "fragments", "utterance")
_MEDIA = ("image", "audio", "video", "file", "document", "inline", "binary", "redacted")


class Readability:
    """A count of the messages that are readable and unreadable. Empty messages are neither."""

    def __init__(self) -> None:
        self.total = self._read = self._unread = 0
        self._example = ""

    def add(self, message: Message) -> None:
        self.total += 1
        if _can_be_read(message):
            self._read += 1
        elif not _is_empty(message):
            self._unread += 1
            self._example = self._example or f"; message {self.total:,} has {_shape(message)}"

    @property
    def is_poor(self) -> bool:
        """Whether the conversation should be refused."""
        return self._unread > self._read or (self.total > 0 and not self._read)

    @property
    def problem(self) -> str | None:
        if self._read:
            count = f"{self._unread:,} of its {self.total:,} messages"
            return f"no text can be read from {count}{self._example}" if self._unread else None
        return f"no text can be read from any of its messages{self._example}" if self.total else None


def _shape(message: Message) -> str:
    first = next(iter(messages.blocks(message)), None)
    return f"{'a block with ' * bool(first)}the fields {', '.join(first or message)[:120]}"


def _can_be_read(message: Message) -> bool:
    if isinstance(content := message.get("content"), str) and content:
        return True
    if messages.all_words(message) or messages.calls(message) or any(messages.answered_ids(message)):
        return True
    # A picture, a sound or a file is known by its block's type, or in Gemini by its field.
    names = (str(name) for block in messages.blocks(message) for name in (block.get("type"), *block))
    return any(word in name for name in names for word in _MEDIA)


def _is_empty(message: Message) -> bool:
    own = messages.fields(message)
    if "role" not in own and isinstance(shape := own.get("type"), str) and item_kind(shape, False) != "plain":
        return True  # Such as encrypted reasoning, or a search that the model's API ran.
    if any(own.get(name) for name in _OTHER_FIELDS):
        return False
    if (field := messages.content_field(own)) not in own:
        return own.keys() <= {"role", "name", "type", "id"}
    blocks = own[field] if isinstance(own[field], list) else [own[field]]
    return all(not each or (isinstance(each, dict) and each.keys() & {"text", "thinking"}) for each in blocks)
