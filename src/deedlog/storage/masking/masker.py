"""Masking: replacing the secrets in a JSON value, or in a reply that arrives in pieces."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from deedlog.events import values
from deedlog.events.errors import MissingExtra
from deedlog.storage.masking import (
    cards,
    formatted_secrets,
    lookalikes,
    named_secrets,
    policy,
    prefilter,
    signed_blocks,
)
from deedlog.storage.masking.formatted_secrets import CUE
from deedlog.storage.masking.named_secrets import JUDGED_CHARS, LEAD_IN_CHARS, WORD, SecretName, ValueReader
from deedlog.storage.masking.policy import BLANK, MASK, UNDECIDED, Secrets, Span, Tag, lazy, mask_of, outside, replaced

_SCALAR = lazy(r'"((?:[^"\\]++|\\.)*+)"|-?\d[\d.eE+-]*')
_ESCAPE = lazy(r"\\(?:u....|.)")

# A mask can uncover another secret by changing what surrounds it. Only a contrived text does so this often.
MOST_ROUNDS = 8
_SHORTEST = len("cvv 123")

_MEDIA = lazy(r"data:[\w/+.;=-]{0,100};base64,[\w+/=\r\n-]*+\Z|(?=[\w+/-]{60})[\w+/\r\n-]{1024,}+={0,2}\s?\Z")
# A number that is a dict's key, or that stands alone, is taken for an id.
_KEY = "key="

TAIL_CHARS = 2 * LEAD_IN_CHARS

_NAME_CHARS = 32


class Masker:
    """Masks JSON values. The caller decides whether to store or refuse the result. Threads may share one."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.finder = None if secrets.action == "off" else SecretFinder(secrets)

    def suspects(self, encoded: bytes) -> bool:
        """False only if `mask` would change none of the values that `values.encode` made these bytes from."""
        return self.finder is not None and (self.finder.has_other_rules or bool(prefilter.compiled()(encoded)))

    def mask(self, value: Any, tag: Tag | None = None) -> tuple[Any, list[str]]:
        """A masked copy, which shares whatever did not change, and the kinds found.

        A mask reads `[secret:KIND]`. With `tag`, it reads `[secret:KIND:TAG]`, where TAG is what `tag` returns for the
        text that the mask replaces.
        """
        if self.finder is None:
            return value, []
        walk = _MaskingPass(self.finder, tag)
        return walk.value(value, _Location()), sorted(walk.kinds)


class StreamMasker:
    """Masks a reply that is saved piece by piece. It keeps no state, and needs only the end of the saved text."""

    def __init__(self, masker: Masker) -> None:
        self._finder = masker.finder

    def feed(self, already_saved_tail: str, unsaved: str, final: bool) -> tuple[str, int, list[str]]:
        """The text to save now, how many characters of `unsaved` it stands for, and the kinds masked in it.

        The tail is what earlier calls gave to be saved: all of it, or at least its last `TAIL_CHARS` characters.
        A public beginning such as "sk-" may be saved before it is known that a secret follows.
        """
        if self._finder is None or not unsaved:
            return unsaved, len(unsaved), []
        tail = already_saved_tail[-TAIL_CHARS:]
        text, saved = tail + unsaved, len(tail)
        spans, cut = self._finder.find(text)
        spans = [span for span in spans if span.end > saved]
        if final:
            cut = len(text)
        else:
            if self._finder.has_other_rules:
                cut = min(cut, text.rfind("\n") + 1)  # Those rules cannot say what might still match.
            cut = max(saved, _before_live_secrets(text, spans, cut))
        piece, kinds = text[saved:cut], set[str]()
        spans = [span for span in spans if span.end <= cut]
        for _ in range(MOST_ROUNDS):
            if not spans:
                break
            kinds.update(span.kind for span in spans)
            piece = replaced(piece, (Span(max(start - saved, 0), end - saved, kind) for start, end, kind in spans))
            spans = [span for span in self._finder.find(tail + piece)[0] if span.end > saved]
        return piece, cut - saved, sorted(kinds)


class SecretFinder:
    """Applies all the rules of a policy to one text."""

    def __init__(self, secrets: Secrets) -> None:
        self._own = [partial(_matches, rule.kind, re.compile(rule.pattern)) for rule in secrets.rules]
        self._kingfisher: Callable[[str], Iterator[Span]] | None = kingfisher_finder() if secrets.kingfisher else None
        self.has_other_rules = bool(self._own or self._kingfisher)

    def find(self, text: str, lead_in: str = "") -> tuple[list[Span], int]:
        """The secrets, in order, and where the text begins that a built-in rule could judge otherwise if it went on.

        `lead_in` says whose value the text is. See `cards.lead_in`.
        """
        plain = policy.blanked(text)
        low, reader = policy.lowered(plain), ValueReader(plain)
        # The more exact a rule, the earlier it comes, since the first gives its kind to an overlap.
        spans = [span for rule in self._own for span in rule(text)]
        spans += (
            *formatted_secrets.find_private_keys(plain),
            *formatted_secrets.find_prefixed(plain),
            *named_secrets.find_named(plain, low, reader),
        )
        spans += (*formatted_secrets.find_by_position(plain, low, reader), *cards.find(text, plain, low, lead_in))
        if self._kingfisher:
            spans += self._kingfisher(plain)
        if not spans:
            return spans, len(text)
        undecided = min((span.start for span in spans if span.kind == UNDECIDED), default=len(text))
        spans = policy.merged([span for span in spans if span.kind != UNDECIDED and span.start < span.end])
        return list(outside(spans, [mask.span() for mask in MASK().finditer(text)])), undecided


@cache
def kingfisher_finder() -> Callable[[str], Iterator[Span]]:
    """A function that runs Kingfisher's rules in this process. It is shared, because loading them takes seconds.

    Only Kingfisher's scanner is made. Its validator, which would use the network, is not.
    """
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


def _matches(kind: str, pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    group = pattern.groupindex.get("secret", 0)
    return (Span(*found.span(group), kind) for found in pattern.finditer(text))


def mask_embedded_json(text: str, spans: list[Span], tag: Tag | None) -> tuple[str, list[Span]]:
    """Mask a text that may be JSON, such as a tool call's arguments, so that it is still JSON afterwards.

    Returns the new text and the spans that were used. Layout and the order of keys stay as they were.
    """
    if not _is_json(text) or _is_json(replaced(text, spans)):
        return replaced(text, spans, tag), spans
    syntax, numbers, position = [], {}, 0
    for scalar in _SCALAR().finditer(text):
        start, end = scalar.span(0 if scalar[1] is None else 1)
        syntax.append((position, start))
        position = end
        if scalar[1] is None:
            numbers.update(dict.fromkeys(range(start, end), (start, end)))
    syntax.append((position, len(text)))
    fitted = list(_widened(text, list(outside(spans, syntax)), numbers))
    return replaced(text, fitted, tag, numbers), fitted


def _widened(text: str, spans: list[Span], numbers: dict[int, tuple[int, int]]) -> Iterator[Span]:
    """Widen the spans to whole numbers and whole escapes."""
    units = numbers | {at: found.span() for found in _ESCAPE().finditer(text) for at in range(*found.span())}
    done = 0
    for start, end, kind in spans:
        start, end = max(done, units.get(start, (start, 0))[0]), units.get(end - 1, (0, end))[1]
        if start < end:
            done = end
            yield Span(start, end, kind)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


class _Location(NamedTuple):
    """Where a value stands within a JSON document."""

    field: str = ""
    holder: str = ""  # The name of the object that has the field.
    signed_ids: Collection[str] = ()

    def lead_in(self, *, is_text: bool) -> str:
        if self.field:
            return cards.lead_in(self.holder, self.field, is_text=is_text)
        return "" if is_text else _KEY


class _MaskingPass:
    """One walk through a JSON value, which masks it and collects the kinds of secret found."""

    def __init__(self, finder: SecretFinder, tag: Tag | None) -> None:
        self._finder = finder
        self._tag = tag
        self.kinds: set[str] = set()

    def value(self, value: Any, place: _Location) -> Any:
        if isinstance(value, str):
            text = self._text(value, place.lead_in(is_text=True) if value[:1].isdigit() else "")
            name = named_secrets.name_of_field(place.field)
            return self._mask_named_value(name, text) if name else text
        if isinstance(value, dict):
            is_signed = signed_blocks.is_signed(value, place.field, place.signed_ids)
            return value if is_signed else self._object(value, place.field)
        if isinstance(value, list | tuple):
            items = [self.value(item, _place_in_list(value, index, place)) for index, item in enumerate(value)]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and value < 1e16):
            return self._number(value, place)
        return value

    def _object(self, value: dict[str, Any], outer_field: str) -> dict[str, Any]:
        result: dict[str, Any] = {}
        label, changed, repeats = None, False, 1
        holder, signed_ids = cards.name_of(value, outer_field), signed_blocks.signed_ids(value)
        for key, item in value.items():
            new_key, new_item = self._text(key, _KEY), item
            if not signed_blocks.is_opaque(key):
                field = (label or _secret_name(outer_field) or key) if key in ("value", "Value") else new_key
                new_item = self.value(item, _Location(field, holder, signed_ids))
            # As in {"name": "DB_PASSWORD", "value": ...}.
            label = new_item if key in ("name", "Name", "key", "Key") and isinstance(new_item, str) else None
            if new_key is not key:
                stem = new_key
                while new_key in result or new_key in value:  # Two secrets with one mask must not lose an entry.
                    repeats += 1
                    new_key = f"{stem} ({repeats})"
            result[new_key] = new_item
            changed = changed or new_key is not key or new_item is not item
        return result if changed else value

    def _number(self, number: float, place: _Location) -> Any:
        if number < 100:
            return number
        digits = str(int(number))
        if (
            number >= 1000
            and isinstance(number, int)
            and named_secrets.name_of_field(place.field) == SecretName("password")
        ):
            kind = "password"
        elif not (kind := cards.kind_of_number(digits, place.lead_in(is_text=False))):
            return number
        self.kinds.add(kind)
        return mask_of(kind, digits, self._tag)

    def _mask_named_value(self, name: SecretName, text: str) -> str:
        start = named_secrets.scheme_length(text, 0)
        judged = policy.blanked(text[start:])[:JUDGED_CHARS]
        if BLANK in judged or not named_secrets.is_secret(name, "quoted", judged.strip()):
            return text
        self.kinds.add(name.kind)
        return text[:start] + mask_of(name.kind, text[start:], self._tag)

    def _text(self, text: str, lead_in: str) -> str:
        is_suspect = len(text) >= _SHORTEST and prefilter.compiled()(values.encode(text))
        is_suspect = is_suspect or cards.is_code(text, lead_in)
        if not (is_suspect or self._finder.has_other_rules) or _MEDIA().match(text):
            return text
        given = text
        for _ in range(MOST_ROUNDS):
            spans = self._finder.find(text, lead_in)[0]
            if not spans:
                return text
            result, spans = mask_embedded_json(
                text, list(outside(spans, formatted_secrets.pgp_messages(text))), self._tag
            )
            if not spans:
                return text
            self.kinds.update(span.kind for span in spans)
            text = result
        return mask_of(spans[0].kind, given, self._tag)


def _secret_name(field: str) -> str | None:
    return field if named_secrets.name_of_field(field) else None


def _place_in_list(items: Sequence[Any], index: int, place: _Location) -> _Location:
    """An item is named by the one before it in `["Authorization", …]`, and in `["mysql", "--password", …]`."""
    name, item = items[index - 1] if index else None, items[index]
    if isinstance(name, str) and isinstance(item, str) and (len(items) == 2 or name.startswith("--")):
        # A list of fields or of options holds names alone.
        is_value = not (item.startswith("--") or lookalikes.is_name(item))
        if is_value and " " not in name and _secret_name(name):
            return place._replace(field=name)
    return place._replace(field=place.field[:-1]) if place.field.lower().endswith("passwords") else place


def _before_live_secrets(text: str, spans: list[Span], cut: int) -> int:
    """Move `cut` back before any secret whose own text could introduce another: the next call sees only its mask."""
    low = policy.lowered(policy.blanked(text)) if spans else ""
    for start, end, _ in reversed(spans):
        if start >= cut:
            continue
        if end + LEAD_IN_CHARS <= cut:
            break
        is_close = cut - end < _NAME_CHARS and "\n" not in text[end:cut]
        is_in_word = not any(map(str.isspace, text[end:cut]))
        if (
            is_close
            or is_in_word
            or _lead_ins(low, start, end)
            or _lead_ins(low, max(0, start - LEAD_IN_CHARS), start) > 1
        ):
            cut = start
    return cut


def _lead_ins(low: str, start: int, end: int) -> int:
    """How many lead-ins, such as `password=`, could begin in this stretch."""
    return len(WORD().findall(low, start, end)) + len(CUE().findall(low, start, end))
