"""The stated limits on input, and the checks of names, notes and counts. `what` names the argument in an error."""

import re
from collections.abc import Iterable, Sequence

from deedlog.events.errors import InvalidInput, LimitExceeded

MIB = 1024 * 1024
MAX_VALUE_BYTES = 16 * MIB
MAX_BATCH_BYTES = 256 * MIB
MAX_BATCH_EVENTS = 100_000
MAX_PAGE_ITEMS = 10_000
MAX_DEPTH = 128
MAX_INTEGER_BITS = 4096
MAX_NAME_BYTES = 1024
MAX_NOTE_CHARS = 10_000
MAX_SEQ = 2**62

DEFAULT_TENANT = "default"
TENANT_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"


def check_name(name: object, what: str) -> str:
    """Check a name or a key: any well-formed text of 1 to 1,024 bytes."""
    if not isinstance(name, str) or not name:
        found = "empty" if name == "" else type(name).__name__
        raise InvalidInput(f"The {what} must be a non-empty string, not {found}. Nothing was written.")
    try:
        size = len(name[: MAX_NAME_BYTES + 1].encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"The {what} {name[:60]!r} is not valid Unicode. Nothing was written.") from None
    if size > MAX_NAME_BYTES:
        raise LimitExceeded(f"The {what} is longer than {MAX_NAME_BYTES:,} bytes. Nothing was written.")
    return name


def check_optional_name(name: object, what: str) -> str | None:
    return None if name is None else check_name(name, what)


def check_note(note: object, what: str) -> str:
    """Check free text, such as a reason."""
    if not isinstance(note, str) or not note.strip():
        raise InvalidInput(f"The {what} must be some text. Nothing was written.")
    if len(note) > MAX_NOTE_CHARS:
        raise LimitExceeded(f"The {what} is longer than {MAX_NOTE_CHARS:,} characters. Nothing was written.")
    return note


def check_optional_note(note: object, what: str) -> str | None:
    return None if note is None or note == "" else check_note(note, what)


def check_tenant(name: object) -> str:
    """Check a tenant's name. It appears in file names and in providers' keys, so its alphabet is plain."""
    if not isinstance(name, str) or not re.fullmatch(TENANT_PATTERN, name):
        raise InvalidInput(
            f"{str(name)[:80]!r} cannot be a tenant. Use 1 to 64 ASCII letters, digits, '.', '_' or '-', "
            "starting with a letter or digit."
        )
    return name


def check_count(count: object, what: str) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count < 0:
        raise InvalidInput(f"{what} must be a whole number, 0 or more, not {count!r:.60}.")
    return min(count, MAX_SEQ)


def check_batch_length(length: int) -> None:
    if length > MAX_BATCH_EVENTS:
        raise LimitExceeded(f"A batch may hold {MAX_BATCH_EVENTS:,} events. Nothing was written; split it.")


def check_choices(given: object, what: str, known: Sequence[str] = ()) -> list[str]:
    """Check a filter: one string, several, or None for no filter. The result is sorted."""
    chosen = (
        [] if given is None else list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    for each in chosen:
        if not isinstance(each, str) or (known and each not in known):
            raise InvalidInput(f"{each!r:.60} is not a {what}." + f" Use one of: {', '.join(known)}." * bool(known))
    return sorted(set(map(str, chosen)))
