"""A log's secret, and the keyed hashes that keep readable names out of envelopes."""

import os
from hashlib import sha256
from typing import Self

from deedlog.events import chain, values

SECRET_BYTES = 32
ID_BYTES = 16


class Identity:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        # HMAC-SHA-256 with its two pads hashed once. The hmac module is several times slower per call.
        self._inner, self._outer = (sha256(bytes(b ^ pad for b in secret.ljust(64, b"\0"))) for pad in (0x36, 0x5C))
        # With another secret every used effect key would look new. Deriving the log's id from
        # the secret puts it under the chain, so a change cannot pass unnoticed.
        self.log_id = self._hash(b"log\0")[:ID_BYTES]
        self.first_link = chain.first_link(self.log_id)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(SECRET_BYTES))

    def stream(self, kind: str, name: str) -> bytes:
        return self._hash(f"stream\0{kind}\0{name}".encode())[:ID_BYTES]

    def key_digest(self, stream: bytes, key: str) -> bytes:
        return self._hash(b"key\0" + stream + key.encode())[:ID_BYTES]

    def value_digest(self, value: object) -> str:
        return self._hash(b"value\0" + values.canonical(value)).hex()

    def _hash(self, data: bytes) -> bytes:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(data)
        outer.update(inner.digest())
        return outer.digest()
