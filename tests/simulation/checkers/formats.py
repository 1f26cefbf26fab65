"""docs/reference/format.md, implemented a second time."""

import hmac
import json
import re
import sys
from collections import namedtuple
from hashlib import sha256

from msgspec import msgpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Row = namedtuple("Row", "seq epoch ends_batch stream version type schema time_us key_digest body_digest link body")

_ARCHIVED = re.compile(rb'\{"seq":\d+,"body":(.+)\}')
# Every piece of content is a word of its own, which says whose it is. "re:" marks one that is only quoted.
_WORD = re.compile(rb"zq\d+t\dx")
_OWN_WORD = re.compile(rb"(?<!re:)zq\d+t\dx")


def words_in(data):
    return {word.decode() for word in _WORD.findall(data)}


def own_words_in(data):
    return {word.decode() for word in _OWN_WORD.findall(data)}


def keyed(secret, data):
    return hmac.digest(secret, data, "sha256")


def stream_id(secret, kind, name):
    return keyed(secret, f"stream\0{kind}\0{name}".encode())[:16]


def first_link(secret):
    return sha256(_field(keyed(secret, b"log\0")[:16])).digest()


def link(previous, row):
    parts = (previous, row.seq, row.epoch, int(row.ends_batch), row.stream, row.version, row.schema, row.time_us)
    return sha256(b"".join(map(_field, (*parts, row.body_digest, row.type, row.key_digest or b"")))).digest()


def _field(value):
    if isinstance(value, int):
        value = value.to_bytes(8, signed=True)
    data = value.encode() if isinstance(value, str) else value
    return len(data).to_bytes(4) + data


def seqs_in(ranges):
    return {seq for first, last in ranges for seq in range(first, last + 1)}


def archived_digests(data):
    return {sha256(found[1]).digest() for line in data.split(b"\n") if (found := _ARCHIVED.fullmatch(line))}


def backed_up_rows(folder, tenant):
    """None if the folder holds no backup of the tenant."""
    if not (folder / "manifest.json").exists():
        return None
    contents = json.loads((folder / "manifest.json").read_bytes())["manifest"]["tenants"].get(tenant)
    return contents and [row for part in contents["parts"] for row in rows_of_part(folder / part["file"])]


def rows_of_part(path):
    data = zstd.decompress(path.read_bytes())
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield from map(Row._make, msgpack.decode(data[4:end]))
        data = data[end:]
