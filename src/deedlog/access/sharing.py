"""The guests of a conversation, and whether each may read it or also write to it."""

from collections.abc import Callable

from deedlog.events.access import ConversationShared
from deedlog.events.limits import check_name
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer, retrying


def guests(reader: Reader, conversation: str) -> dict[str, str]:
    bodies = (event.body for event in reader.stream(reader.stream_id("sharing", conversation)))
    latest = {body.user: body.access for body in bodies if isinstance(body, ConversationShared)}
    return {user: access for user, access in latest.items() if user and access}


def share(
    reader: Reader,
    writer: Writer,
    conversation: str,
    guest: str,
    access: str | None,
    by: str,
    key: str | None,
    check_owner: Callable[[], object],
) -> None:
    """With a key, a late retry cannot bring back what has been taken away since."""
    body = ConversationShared(
        conversation=conversation, user=check_name(guest, "user"), access=access, by=by, names_authors=True
    )

    def once() -> None:
        # After an erasure the name may become another user's, who has shared nothing.
        unerased = {reader.erased_stream: reader.erasures()}
        check_owner()
        if key is not None or guests(reader, conversation).get(guest) != access:
            writer.append([body], key=key, expected=unerased)
        else:
            writer.confirm()

    retrying(once)
