"""Masking JSON values. Whether a find is masked or refused is the caller's business."""

from collections.abc import Collection
from typing import Any, NamedTuple

from deedlog.events import values
from deedlog.masking import armour, cards, embedded, names, prefilter, signed
from deedlog.masking.finder import Finder
from deedlog.masking.names import Name
from deedlog.masking.policy import Secrets
from deedlog.masking.reader import JUDGED
from deedlog.masking.spans import BLANK, Tag, blanked, lazy, mask_of, outside

# A mask can uncover another secret by changing what surrounds it. Only a contrived text does so this often.
MOST_ROUNDS = 8
_SHORTEST = len("cvv 123")

_MEDIA = lazy(r"data:[\w/+.;=-]{0,100};base64,[\w+/=\r\n-]*+\Z|(?=[\w+/-]{60})[\w+/\r\n-]{1024,}+={0,2}\s?\Z")
# A number that is a dict's key, or that stands alone, is taken for an id.
_KEY = "key="


class Masker:
    """It has no state, so threads may share it."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.finder = None if secrets.action == "off" else Finder(secrets)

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
        walk = _Walk(self.finder, tag)
        return walk.value(value, _Place()), sorted(walk.kinds)


class _Place(NamedTuple):
    """Where a value stands."""

    field: str = ""
    holder: str = ""  # The name of the object that has the field.
    signed_ids: Collection[str] = ()

    def lead_in(self, *, is_text: bool) -> str:
        if self.field:
            return cards.lead_in(self.holder, self.field, is_text=is_text)
        return "" if is_text else _KEY


class _Walk:
    def __init__(self, finder: Finder, tag: Tag | None) -> None:
        self._finder = finder
        self._tag = tag
        self.kinds: set[str] = set()

    def value(self, value: Any, place: _Place) -> Any:
        if isinstance(value, str):
            text = self._text(value, place.lead_in(is_text=True) if value[:1].isdigit() else "")
            name = names.of_field(place.field)
            return self._under(name, text) if name else text
        if isinstance(value, dict):
            return value if signed.is_signed(value, place.field, place.signed_ids) else self._object(value, place.field)
        if isinstance(value, list | tuple):
            items = [self.value(item, place) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and value < 1e16):
            return self._number(value, place)
        return value

    def _object(self, value: dict[str, Any], outer_field: str) -> dict[str, Any]:
        result: dict[str, Any] = {}
        label, changed, repeats = None, False, 1
        holder, signed_ids = cards.name_of(value, outer_field), signed.signed_ids(value)
        for key, item in value.items():
            new_key, new_item = self._text(key, _KEY), item
            if not signed.is_opaque(key):
                field = label if label and key in ("value", "Value") else new_key
                new_item = self.value(item, _Place(field, holder, signed_ids))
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

    def _number(self, number: float, place: _Place) -> Any:
        if number < 100:
            return number
        digits = str(int(number))
        if number >= 1000 and isinstance(number, int) and names.of_field(place.field) == Name("password"):
            kind = "password"
        elif not (kind := cards.kind_of_number(digits, place.lead_in(is_text=False))):
            return number
        self.kinds.add(kind)
        return mask_of(kind, digits, self._tag)

    def _under(self, name: Name, text: str) -> str:
        start = names.scheme_length(text, 0)
        judged = blanked(text[start:])[:JUDGED]
        if BLANK in judged or not names.is_secret(name, "quoted", judged.strip()):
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
            result, spans = embedded.masked(text, list(outside(spans, armour.pgp_messages(text))), self._tag)
            if not spans:
                return text
            self.kinds.update(span.kind for span in spans)
            text = result
        return mask_of(spans[0].kind, given, self._tag)
