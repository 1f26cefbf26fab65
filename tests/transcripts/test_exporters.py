import json
import struct
from hashlib import sha256

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import deedlog
from deedlog.transcripts import exporters


def link(line):
    """As docs/reference/format.md has it, with none of our code."""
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


PIECES = [
    "```",
    "````",
    "`",
    "~~~",
    "\n",
    "\r",
    " ",
    "\t",
    "## user",
    "<img src=x>",
    "[a](b)",
    "\x1b[2J",
    "\u202e",
    "\\",
]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@given(HOSTILE)
def test_stored_text_stays_text(text):
    with deedlog.open(":memory:") as mem:
        chat = mem.conversation(text)
        call = {"id": text, "function": {"name": text, "arguments": text}}
        chat.append({"role": text, "name": text, "content": text + "\ud83d", "tool_calls": [call]})
        chat.describe({"title": text})
        page = "".join(exporters.export_markdown([chat]))
    tokens = MarkdownIt().parse(page)
    blocks = [token.type.removesuffix("_open") for token in tokens if token.nesting >= 0 and token.type != "inline"]
    assert blocks == ["heading", "paragraph", "heading", "fence", "paragraph", "fence"]
    assert {child.type for token in tokens for child in token.children or ()} == {"text", "code_inline"}
    assert page.replace("\n", "").replace("\t", "").isprintable()


def test_a_fork_shows_its_origin_and_all_of_its_history(mem):
    chat = mem.conversation("c")
    chat.extend([{"role": "user", "content": "one\n  two"}, deedlog.NewNote({"type": "model_change"})])
    page = "".join(exporters.export_markdown([chat.fork("d")]))
    assert "Forked from `c` at event 2." in page
    fences = [token.content for token in MarkdownIt().parse(page) if token.type == "fence"]
    assert fences == ["one\n  two\n", '{"type": "model_change"}\n']
