"""A line of JSON for each conversation, with every message as it went in."""

import json
from collections.abc import Iterable, Iterator

from deedlog.events.bodies import MessageAdded
from deedlog.memory.conversation import Conversation


def write(chats: Iterable[Conversation]) -> Iterator[str]:
    """In ASCII, which has room for half an emoji and none for anything that a terminal would obey."""
    for chat in chats:
        yield f'{{"id": {json.dumps(chat.id)}, "messages": ['
        separator = ""
        for event in chat._events():
            if isinstance(event.body, MessageAdded):
                yield separator + json.dumps(event.body.message)
                separator = ", "
        yield "]}\n"
