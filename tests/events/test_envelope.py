"""The hashing, worked out again from the words of docs/reference/format.md with the standard library alone."""

import hashlib
import hmac
import json

import deedlog
from tests.support.world import said


def field(value):
    data = value.to_bytes(8, "big", signed=True) if isinstance(value, int) else value or b""
    return len(data).to_bytes(4, "big") + data


def test_links_and_digests_are_as_documented(place, mem):
    chat = mem.conversation("c")
    chat.append(said("one"), key="k")
    chat.extend([said("two"), said("three")])
    secret = mem._runtime.store.log.identity.secret

    def keyed(data):
        return hmac.digest(secret, data, "sha256")[:16]

    link = hashlib.sha256(field(keyed(b"log\0"))).digest()
    columns = "seq, epoch, ends_batch, stream, version, schema, time_us, body_digest, type, key_digest, link, body"
    rows = place.sql(f"SELECT {columns} FROM events ORDER BY seq")
    for *fixed, kind, key, stored, body in rows:
        link = hashlib.sha256(b"".join(map(field, (link, *fixed, kind.encode(), key)))).digest()
        assert link == stored
        assert fixed[3] == keyed(b"stream\0conversation\0c")
        assert fixed[7] == hashlib.sha256(body).digest()
    assert rows[0][9] == keyed(b"key\0" + rows[0][3] + b"k")
    assert [bool(row[2]) for row in rows] == [True, False, True]


def test_envelopes_hold_nothing_readable_and_equal_bodies_differ(place, mem):
    chat = mem.conversation("secret-name", user="secret-user")
    chat.extend([said("same"), said("same")], key="secret-key")
    rows = place.sql("SELECT stream, type, key_digest, body_digest, body FROM events")
    assert "secret" not in repr([row[:4] for row in rows])
    assert rows[0][3] != rows[1][3]
    assert len(json.loads(rows[0][4])["salt"]) == 32


def test_the_same_name_is_another_stream_in_another_tenant(store):
    with deedlog.open(store, "a") as one, deedlog.open(store, "b") as other:
        for mem in (one, other):
            mem.conversation("c").append(said("hi"))
        assert next(one.events()).stream != next(other.events()).stream
