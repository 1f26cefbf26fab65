"""Sessions of the console: what a browser holds from signing in to signing out.

A session's secret is 256 random bits in a cookie. Its start and its end are events in the tenant's log, which holds
only the secret's SHA-256. So every server knows every session, and a copy of the cookie is worthless once it has ended.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import takewhile

from deedlog.events import codec
from deedlog.events.codec import Event
from deedlog.events.errors import KeyConflict
from deedlog.events.limits import TENANT_PATTERN, check_name
from deedlog.events.log_events import WHOLE_LOG, SessionEnded, SessionStarted
from deedlog.replay.reader import Reader
from deedlog.service.problems import NotAuthenticated
from deedlog.service.tokens import Token, TokenCache, digest_of
from deedlog.storage.writer import Writer

LIFETIME = timedelta(hours=12)
ENDED, NOT_BEGUN = "Your session has ended.", "Sign in to see this page."
_SHAPE = re.compile(rf"dlse_[0-9a-f]{{64}}_({TENANT_PATTERN})")
_MOST_REMEMBERED = 10_000


def tenant_of(secret: str) -> str | None:
    return shape[1] if (shape := _SHAPE.fullmatch(secret)) else None


class SessionStore:
    """Starts, finds and ends one tenant's sessions. Each event has a key, so a session is found in two reads."""

    def __init__(self, reader: Reader) -> None:
        self.seen: set[str] = set()  # Digests that were good once. It only tells a guess from a real session.
        self._reader = reader
        self._stream = reader.stream_id("sessions", WHOLE_LOG)

    def start(self, writer: Writer, **whose: str) -> str:
        """Gives the secret. `whose` is a token's id, or the name, role, issuer and subject of a person."""
        secret = f"dlse_{os.urandom(32).hex()}_{self._reader.log.tenant}"
        digest, expires_at = digest_of(secret), self._reader.now() + LIFETIME
        started = SessionStarted(digest=digest, expires_at=expires_at, **whose)  # type: ignore[arg-type]
        writer.append([started], key=f"start {digest}")
        return secret

    def end(self, writer: Writer, digest: str, by: str | None = None) -> None:
        with suppress(KeyConflict):  # Someone else has just ended it.
            writer.append([SessionEnded(digest=digest, by=by)], key=f"end {digest}")

    def identify(self, digest: str, token_cache: TokenCache) -> tuple[TokenCache, str]:
        """The token that a session acts as, given as a cache that holds it and its digest there.

        A session that began with a token is good only while that token is. A person has a token of the session's own.
        """
        event = self._find(f"start {digest}")
        if event is None or not self._is_live(event, token_cache):
            raise NotAuthenticated(ENDED)
        if len(self.seen) >= _MOST_REMEMBERED:
            self.seen.clear()
        self.seen.add(digest)
        if person := _as_token(event):
            return TokenCache({digest: person}, token_cache.epoch), digest
        wanted = getattr(event.body, "token", None)
        if found := next((key for key, token in token_cache.tokens.items() if token.id == wanted), None):
            return token_cache, found
        raise NotAuthenticated(ENDED)

    def people(self, token_cache: TokenCache) -> Iterator[tuple[str, Token]]:
        """The live sessions of people who signed in through OpenID Connect, by digest, newest first."""
        since = self._reader.now() - LIFETIME
        for event in takewhile(lambda each: each.time > since, self._reader.stream_newest_first(self._stream, 64)):
            if (person := _as_token(event)) and self._is_live(event, token_cache):
                yield getattr(event.body, "digest", ""), person

    def revoke(self, writer: Writer, token_cache: TokenCache, which: str, by: str) -> list[Token]:
        """Ends a person's sessions, by their name, or one session by its id."""
        chosen = [(digest, each) for digest, each in self.people(token_cache) if which in (each.id, each.name)]
        for digest, _ in chosen:
            self.end(writer, digest, check_name(by, "person's name"))
        return [each for _, each in chosen]

    def _is_live(self, event: Event, token_cache: TokenCache) -> bool:
        # A session from before a restore is over, since its end may have been in the part that was lost.
        return (
            isinstance(body := event.body, SessionStarted)
            and self._reader.now() < body.expires_at
            and event.epoch >= token_cache.epoch
            and self._find(f"end {body.digest}") is None
        )

    def _find(self, key: str) -> Event | None:
        log = self._reader.bare
        entry = log.find_key(self._stream, log.identity.key_digest(self._stream, key))
        return codec.decode(entry) if entry else None


def _as_token(event: Event) -> Token | None:
    if not isinstance(body := event.body, SessionStarted) or body.name is None or body.role is None:
        return None
    return Token(
        id=f"se-{body.digest[:12]}",
        name=body.name,
        role=body.role,
        user=None,
        issued_at=event.time,
        expires_at=body.expires_at,
        epoch=event.epoch,
    )
