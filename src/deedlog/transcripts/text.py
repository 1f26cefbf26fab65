"""From bytes, however they were saved, to text with plain line ends."""

import codecs
import io
import json
import re
from collections.abc import Iterator

from deedlog.transcripts.sources import Source

_CHUNK_BYTES = 256 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


def chunks(source: Source) -> Iterator[str]:
    """Bytes that are not UTF-8 are kept as marks, so that only the record that holds them is refused."""
    encoding = json.detect_encoding(source.start)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    read = getattr(source.stream, "read1", source.stream.read)
    while data := read(_CHUNK_BYTES):
        if text := decoder.decode(data):
            yield text
    try:
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        yield "\ufffd"  # Cut off within a character, which leaves the last record broken.


def undecoded(text: str) -> str | None:
    if text.isascii() or not (mark := _UNDECODED.search(text)):
        return None
    return f"holds the byte 0x{ord(mark[0]) & 0xFF:02x}, which is not UTF-8; save the file as UTF-8"
