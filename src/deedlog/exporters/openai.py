"""A line of JSON for each conversation, with every message as it went in."""

import json
from collections.abc import Iterable, Iterator

from deedlog.events.bodies import MessageAdded
from deedlog.events.legibility import Legibility
from deedlog.memory.conversation import Conversation


def write(chats: Iterable[Conversation]) -> Iterator[str]:
    """In ASCII, which has room for half an emoji and none for anything that a terminal would obey."""
    for chat in chats:
        # Without its user, a conversation would come back as one that is shared.
        owner = chat._scribe.lineage.owner()
        user = "" if owner is None else f'"user": {json.dumps(owner)}, '
        yield f'{{"id": {json.dumps(chat.id)}, {user}"messages": ['
        separator, legibility = "", Legibility()
        for event in chat._events():
            if isinstance(event.body, MessageAdded):
                yield separator + json.dumps(event.body.message)
                separator = ", "
                legibility.add(event.body.message)
        # Otherwise an import would take it for a file that only resembles this format.
        yield '], "verbatim": true}\n' if legibility.is_poor else "]}\n"
