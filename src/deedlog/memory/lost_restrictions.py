"""Carrying over from a replaced log what it had forbidden: revoked tokens, guests who were removed, and holds."""

from deedlog.access import sharing
from deedlog.access.tokens import Keyring
from deedlog.archives.choosing import Holds
from deedlog.events.access import ConversationShared, TokenRevoked
from deedlog.events.bodies import Body
from deedlog.events.custody import HoldPlaced
from deedlog.replay.reader import Reader


def still_needed(restored: Reader, lost: list[Body]) -> list[Body]:
    """Of the newest lost event about each token, guest and hold, those that the restored log has a use for."""
    tokens = {each.id for each in Keyring(restored).read().tokens.values() if not each.is_revoked} if lost else ()
    held = Holds(Reader(restored.bare)).standing if lost else {}

    def is_needed(body: Body) -> bool:
        match body:
            case TokenRevoked():
                return body.token in tokens
            case ConversationShared() if body.access != "write":
                return sharing.guests(restored, body.conversation).get(body.user or "") not in (None, body.access)
            case HoldPlaced():
                has_begun = restored.version(restored.stream_id("conversation", body.conversation))
                return bool(has_begun) and body.conversation not in held
        return False

    return list(filter(is_needed, lost))
