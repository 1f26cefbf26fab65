"""Masking JSON values. Whether a find is masked or refused is the caller's business."""

from typing import Any

from deedlog.events import values
from deedlog.masking import armour, embedded, names, prefilter
from deedlog.masking.finder import Finder
from deedlog.masking.names import Name
from deedlog.masking.policy import Secrets
from deedlog.masking.reader import JUDGED
from deedlog.masking.spans import BLANK, Tag, blanked, lazy, mask_of, outside

# A mask can uncover another secret by changing what surrounds it. Only a contrived text does so this often.
MOST_ROUNDS = 8
_SHORTEST = len("pwd=1234")

_MEDIA = lazy(r"data:[\w/+.;=-]{0,100};base64,[\w+/=\r\n-]*+\Z|(?=[\w+/-]{60})[\w+/\r\n-]{1024,}+={0,2}\s?\Z")
_SIGNATURES = ("thoughtSignature", "thought_signature", "thinkingSignature")
_OPAQUE_FIELDS = frozenset(("encrypted_content", "encrypted_index", "textSignature", *_SIGNATURES))


class Masker:
    """It has no state, so threads may share it."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.finder = None if secrets.action == "off" else Finder(secrets)

    def suspects(self, encoded: bytes) -> bool:
        """False only if `mask` would change none of the values that `values.encode` made these bytes from."""
        return self.finder is not None and (self.finder.has_other_rules or prefilter.compiled()(encoded))

    def mask(self, value: Any, tag: Tag | None = None) -> tuple[Any, list[str]]:
        """A masked copy, which shares whatever did not change, and the kinds found.

        A mask reads `[secret:KIND]`. With `tag`, it reads `[secret:KIND:TAG]`, where TAG is what `tag` returns for the
        text that the mask replaces.
        """
        if self.finder is None:
            return value, []
        walk = _Walk(self.finder, tag)
        return walk.value(value, None), sorted(walk.kinds)


class _Walk:
    def __init__(self, finder: Finder, tag: Tag | None) -> None:
        self._finder = finder
        self._tag = tag
        self.kinds: set[str] = set()

    def value(self, value: Any, name: Name | None) -> Any:
        if isinstance(value, str):
            text = self._text(value)
            return self._under(name, text) if name else text
        if isinstance(value, dict):
            return value if _is_signed(value) else self._object(value)
        if isinstance(value, list | tuple):
            items = [self.value(item, name) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if name == Name("password") and isinstance(value, int) and value >= 1000:
            self.kinds.add("password")
            return mask_of("password", str(value), self._tag)
        return value

    def _object(self, value: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        label, changed, repeats = None, False, 1
        for key, item in value.items():
            new_key, new_item = self._text(key), item
            if key not in _OPAQUE_FIELDS:
                field = label if label and key in ("value", "Value") else new_key
                new_item = self.value(item, names.of_field(field))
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

    def _under(self, name: Name, text: str) -> str:
        start = names.scheme_length(text, 0)
        judged = blanked(text[start:])[:JUDGED]
        if BLANK in judged or not names.is_secret(name, "quoted", judged.strip()):
            return text
        self.kinds.add(name.kind)
        return text[:start] + mask_of(name.kind, text[start:], self._tag)

    def _text(self, text: str) -> str:
        is_suspect = len(text) >= _SHORTEST and prefilter.compiled()(values.encode(text))
        if not (is_suspect or self._finder.has_other_rules) or _MEDIA().match(text):
            return text
        given = text
        for _ in range(MOST_ROUNDS):
            spans = self._finder.find(text)[0]
            if not spans:
                return text
            result, spans = embedded.masked(text, list(outside(spans, armour.pgp_messages(text))), self._tag)
            if not spans:
                return text
            self.kinds.update(span.kind for span in spans)
            text = result
        return mask_of(spans[0].kind, given, self._tag)


def _is_signed(block: dict[str, Any]) -> bool:
    """The model's API refuses such a block if any of it has changed."""
    shape = block.get("type")
    if shape == "redacted_thinking" or (shape in ("thinking", "reasoning.text") and block.get("signature")):
        return True
    if block.get("signature") and block.keys() == {"text", "signature"}:  # Bedrock's form of a thinking block.
        return True
    return any(map(block.get, _SIGNATURES))
