"""Kingfisher's rules, in this process. Only its scanner is made: its validator is what would use the network."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from deedlog.events.errors import MissingExtra
from deedlog.masking.spans import Span


@cache
def finder() -> Callable[[str], Iterator[Span]]:
    """Shared by the whole process, because loading the rules takes seconds."""
    try:
        from kingfisher_sdk import Scanner
    except ImportError as error:
        raise MissingExtra(
            f"Secrets(kingfisher=True) needs the 'kingfisher' extra ({error}). In a clone: pip install '.[kingfisher]'"
        ) from error
    # Looking inside base64 would end in masking parts of images.
    scanner = Scanner(base64=False)

    def find(text: str) -> Iterator[Span]:
        # One byte a character keeps its offsets ours, and without NUL it never takes the text for UTF-16.
        for finding in scanner.scan(text.encode("ascii", "replace").replace(b"\0", b" ")):
            if finding.visible:
                found = finding.to_dict()
                kind = re.sub(r"[^A-Za-z0-9]+", "-", found["rule_id"].removeprefix("betterleaks."))
                yield Span(found["location"]["start_offset"], found["location"]["end_offset"], kind[:64])

    return find
