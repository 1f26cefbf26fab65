"""Tokens. The log holds only a token's SHA-256, which is enough since the token is 256 random bits."""

import os
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.clock import later
from deedlog.events.codec import Event
from deedlog.events.envelope import FIRST_EPOCH
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import TENANT_PATTERN, check_name, check_optional_name
from deedlog.events.log_events import WHOLE_LOG, TokenIssued, TokenReinstated, TokenRevoked
from deedlog.replay import streams as replay_streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

ROLES = ("agent", "approver", "auditor", "admin")
_SHAPE = re.compile(rf"dltk_[0-9a-f]{{64}}_({TENANT_PATTERN})")


class Token(Struct, frozen=True, kw_only=True):
    """One token, without its secret. Decisions are recorded under `name`. It was issued or reinstated in `epoch`."""

    id: str
    name: str
    role: str
    user: str | None
    issued_at: datetime
    expires_at: datetime | None
    epoch: int
    is_revoked: bool = False


class TokenCache(Struct, frozen=True):
    """A tenant's tokens by digest, as they were last read."""

    tokens: dict[str, Token] = {}
    epoch: int = 0
    links: list[object] = []
    # An append that expects these versions commits only while these tokens are current.
    versions: dict[bytes, int] = {}

    def status(self, token: Token, now: datetime) -> str:
        if token.is_revoked:
            return "revoked"
        if token.expires_at is not None and now >= token.expires_at:
            return "expired"
        # Its revocation may have been in the part of the log that a restore lost.
        return "active" if token.epoch >= self.epoch else "suspended"


def tenant_of(secret: str) -> str | None:
    return shape[1] if (shape := _SHAPE.fullmatch(secret)) else None


def digest_of(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


class TokenStore:
    """Reads, issues, revokes and reinstates one tenant's tokens, which are events in its log."""

    def __init__(self, reader: Reader) -> None:
        self.last_read = TokenCache()
        self._reader = reader
        self._stream = reader.stream_id("tokens", WHOLE_LOG)
        self._recoveries = reader.stream_id("recovery", WHOLE_LOG)

    def read(self) -> TokenCache:
        """The current tokens. They are read anew only after a token has changed, a restore or an erasure."""
        reader, known = self._reader, self.last_read
        # Every epoch but the first begins in the stream of recoveries.
        streams = (self._stream, self._recoveries, reader.erased_stream)
        newest = [next(iter(reader.bare.read_stream(each, limit=1, newest_first=True)), None) for each in streams]
        links: list[object] = [entry and entry.link for entry in newest]
        if links == known.links:
            return known
        versions = {stream: entry.version if entry else 0 for stream, entry in zip(streams, newest, strict=True)}
        tokens = _fold(reader.stream(self._stream, upto_version=versions[self._stream]))
        self.last_read = cache = TokenCache(tokens, self._epoch_of_last_loss(), links, versions)
        return cache

    def _epoch_of_last_loss(self) -> int:
        """A failover in which a named witness saw nothing lost does not count, or each one would lock everybody out."""
        recovery = replay_streams.recovery(self._reader).read()[0]
        rollbacks = recovery.rollbacks if recovery else ()
        losses = (each for each in rollbacks if each.is_restore or each.lost_seq is not None or each.witness is None)
        return max((each.epoch for each in losses), default=FIRST_EPOCH)

    @staticmethod
    def check(name: str, role: str, user: str | None, lifetime: timedelta | None) -> None:
        check_name(name, "token's name")
        check_optional_name(user, "user")
        if role not in ROLES:
            raise InvalidInput(f"{role!r:.60} is not a role. Nothing was written; use one of: {', '.join(ROLES)}.")
        if lifetime is not None and lifetime <= timedelta(0):
            raise InvalidInput("A token that expires at once could never be used. Nothing was written.")

    def issue(
        self, writer: Writer, name: str, role: str, *, user: str | None, lifetime: timedelta | None, by: str
    ) -> tuple[str, Token]:
        self.check(name, role, user, lifetime)
        secret = f"dltk_{os.urandom(32).hex()}_{self._reader.log.tenant}"
        issued = TokenIssued(
            token=f"tk-{os.urandom(6).hex()}",
            name=name,
            role=role,
            user=user,
            digest=digest_of(secret),
            expires_at=None if lifetime is None else later(self._reader.now(), lifetime),
            by=check_name(by, "person's name"),
        )
        writer.append([issued])
        return secret, self.read().tokens[issued.digest]

    def revoke(self, writer: Writer, which: str, by: str) -> list[Token]:
        """`which` is a token's id, or a name, which stands for all of its tokens."""
        return self._change(writer, TokenRevoked, which, ("active", "suspended"), by)

    def reinstate(self, writer: Writer, which: str | None, by: str) -> list[Token]:
        return self._change(writer, TokenReinstated, which, ("suspended",), by)

    def _change(
        self,
        writer: Writer,
        kind: type[TokenRevoked | TokenReinstated],
        which: str | None,
        statuses: tuple[str, ...],
        by: str,
    ) -> list[Token]:
        def decide(transaction: Transaction) -> list[Token]:
            cache, now, person = self.read(), self._reader.now(), check_name(by, "person's name")
            named = [each for each in cache.tokens.values() if which in (None, each.id, each.name)]
            if which is not None and not named:
                raise NotFound("No token has that id or name. Nothing was written; see `deedlog token list`.")
            if chosen := [each for each in named if cache.status(each, now) in statuses]:
                transaction.expect(cache.versions)
                transaction.append([kind(token=each.id, user=each.user, by=person) for each in chosen])
            return chosen

        return writer.transact(decide)


def _fold(events: Iterable[Event]) -> dict[str, Token]:
    tokens: dict[str, Token] = {}
    digests: dict[str, str] = {}
    for event in events:
        match body := event.body:
            case TokenIssued():
                digests[body.token] = body.digest
                tokens[body.digest] = Token(
                    id=body.token,
                    name=body.name,
                    role=body.role,
                    user=body.user,
                    issued_at=event.time,
                    expires_at=body.expires_at,
                    epoch=event.epoch,
                )
            case TokenRevoked() if digest := digests.get(body.token):
                tokens[digest] = replace(tokens[digest], is_revoked=True)
            case TokenReinstated() if digest := digests.get(body.token):
                tokens[digest] = replace(tokens[digest], epoch=event.epoch)
    return tokens
