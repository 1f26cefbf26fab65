import json
import struct
from hashlib import sha256

from deedlog.transcripts import exporters


def link(line):
    """As docs/format.md has it, with none of our code."""
    fields = [bytes.fromhex(line["previous_link"])]
    for name in ("seq", "epoch", "ends_batch", "stream", "version", "schema", "time_us", "body_digest"):
        fields.append(bytes.fromhex(line[name]) if isinstance(line[name], str) else struct.pack(">q", line[name]))
    fields += [line["type"].encode(), bytes.fromhex(line["key_digest"] or "")]
    return sha256(b"".join(struct.pack(">I", len(field)) + field for field in fields)).hexdigest()


def test_the_chain_can_be_checked_from_the_export_alone(mem):
    chat = mem.conversation("c")
    chat.extend([{"content": "é\0", "n": 2**70}, {"content": "\ud83d"}], key="k")
    chat.fork("d")
    text = "".join(exporters.export_events(mem._runtime.reader))
    found = [json.loads(line) for line in text.splitlines()]
    assert [sha256(line["body"].encode()).hexdigest() for line in found] == [line["body_digest"] for line in found]
    assert [link(line) for line in found] == [line["previous_link"] for line in found[1:]] + [mem.position()[1]]
    assert mem._runtime.reader.log.identity.secret.hex() not in text
