"""Payment cards' numbers and security codes.

One long number in ten passes the check digit by chance, so the check alone settles nothing. A number also has to begin
as a card network's do, and the words around it must not say that it is something else.
"""

import re
from collections.abc import Iterator
from typing import Any

from deedlog.storage.masking.policy import UNDECIDED, Span, lazy

NUMBER, CODE = "card-number", "card-code"
_LOOK_BACK = 120
_LOOK_AHEAD = 40

_SEPARATORS = " -.\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{NON-BREAKING HYPHEN}\N{EN DASH}"
_GAP = rf"(?:[{re.escape(_SEPARATORS)}]| - |  )"
# Not the rest of a word, of a longer number or of a decimal. The escape of a line break is no word.
_START = r"(?:(?<!\w)|(?<=\\[nrt]))(?<!\d[.-])(?<![a-z]-)"
_CANDIDATE = lazy(
    rf"(?=[2-68]){_START}(?:\d{{13,19}}|\d{{4}}(?P<gap>{_GAP})"
    r"(?:\d{6}(?P=gap)\d{4,5}|\d{4}(?P=gap)\d{4}(?P=gap)\d{1,4}(?P<fifth>(?P=gap)\d{3}(?!\w))?))(?!\w)"
)
_UNFINISHED = lazy(rf"(?=[2-68]){_START}(?:\d{{1,19}}|\d{{4}}(?:{_GAP}\d{{1,6}}){{0,3}}(?:{_GAP}| -)?)\Z")
# Visa, Mastercard, Mir, American Express, Discover, UnionPay, RuPay, JCB and Diners Club, at their usual lengths.
_COMMON = lazy(
    r"(?=\d{16}\Z)(?:4|5[1-5]|220[0-4]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720|60|62|64[4-9]|65|35(?:2[89]|[3-8]))"
    r"|(?=\d{15}\Z)3[47]|(?=\d{14}\Z)3(?:0[0-5]|[689])"
)
_RARE = lazy(r"[456]|(?=\d{16})(?:220|3[05689]|8[12])")

_CARD_WORDS = (
    r"(?:credit|debit|payment)?card(?:num(?:ber)?|no)?s?|cc(?:n|num(?:ber)?)?|pan|(?:primary|card)[ _]account"
    r"|visa|mastercard|amex|american express|discover|jcb|diners|unionpay|maestro"
    r"|(?:kredit)?karten?(?:nummer)?|tarjeta|carte|cartão|карт|卡|カード"
)
_PAYING_WORDS = r"pay|paying|payment|charge|bill|billing|debit|credit|use|try"
_ID_WORDS = (
    r"(?:order|tracking|track|parcel|package|shipment|waybill|awb|consignment|fedex|usps|dhl|imei|imeisv|iccid|serial"
    r"|sn|invoice|receipt|ticket|booking|reservation|confirmation|reference|ref|transaction|txn|tx|case|claim|policy"
    r"|account|acct|iban|member|membership|loyalty|barcode|ean|upc|gtin|isbn|sku|item|product|id|uid|identifier"
    r"|timestamp|time|ts|epoch|nonce|seed|hash|checksum|trace|span|offset|amount|total|balance|count|size|phone|tel"
    r"|device|snowflake|bestellung|bestellnummer|pedido|commande|заказ|订单|注文)(?:s|id|no|num|number)?"
)
_LABEL = lazy(
    rf"(?=[^ -`])(?<![a-z])(?:(?P<card>{_CARD_WORDS})|(?P<paying>{_PAYING_WORDS})|(?P<id>{_ID_WORDS}))(?![a-z])"
)
# What may stand between a label and the number that it names.
_FILLER = lazy(r"(?:[\W_]|\\[nt]|(?:number|num|nr|no|is|was|are|and|or|value|code|ist|es|est)s?(?![a-z])|\d{12,})*+\Z")
_FIELD = lazy(r"(?:\w\\*[\"'] ?:|_\w+:|\w ?=)[ \\\"'\[]*\Z")
_REST_OF_NAME = lazy(r"\w*\W+\Z")
_PROSE_FIELD = lazy(
    r"(?<![a-z])(?:content|text|message|input|output|answer|reply|query|prompt|note|comment|value|number|digits)s?"
    r"\\*[\"']? ?[:=][ \[]*\\*[\"']\Z"
)
_OPERAND = lazy(r"(?:[\[*+/#<=]|\w\(|[-*+/%<>=] |\d, |return )\Z")
_NAMED_AFTER = lazy(rf"(?: is| was| as)? \(?(?:(?:my|the|your|our|an?) )?{_ID_WORDS}(?![a-z])")
_GROUP_BEFORE = lazy(rf"(?<![\w/])(?:\d{{4}}|[a-z]{{2}}\d\d){_GAP}\Z")
_GROUP_AFTER = lazy(rf"{_GAP}\d{{4}}(?!\d)|[-.]\w")
_SUFFIX = lazy(r"[.-]\d|-[a-z]")
_LONG_NUMBER = lazy(r"(?<!\d)\d{13,19}(?!\d)")

_DATE = r"(?:0?[1-9]|1[0-2]) ?[/|-] ?(?:20)?[2-4]\d(?![/-]?\d)"
_CODE_WORDS = (
    r"(?:(?<![a-z])|(?<=card)|(?<=\\n))(?:cv[vc]2?|ccv|(?:cvn|csc)(?![ -]\d)|(?:security|card)[ _-]?code"
    r"|verification_value|card verification (?:value|code)"
    r"|(?:digits|code|number) on the back(?: of (?:the|my|your) card)?)"
)
_DETAILS_AFTER = lazy(
    rf"[\s,;|\"'\\(]{{1,8}}{_DATE}|.{{0,24}}?(?:(?<![a-z])(?:exp(?:ir|(?![a-z]))|valid th)|{_CODE_WORDS})"
)
_DETAIL_FIELD = lazy(rf"(?=[cdensv])(?:{_CODE_WORDS}|exp(?:iry|iration)?[_-]?(?:month|year)|card_?(?:holder|num))")
_WITH_NUMBER = "card with its number"  # Only beside the number is a field called "code" the security code.
_CODE_AFTER_NAME = lazy(
    rf"{_CODE_WORDS}(?:[ _-]?(?:code|number|no\.)| on the back| (?:for|of|on) (?:\w{{1,12}} ){{0,2}}card| \(cv[vc]\))?"
    r"(?: is| are| was|'s| ist| es| est)?(?:\\*[\"']?,? ?\\*[\"']?value)?"
    r"[ \t\\\"'*`:=#>|\]-]{1,12}(?:\n|\\n)?(?P<code>\d{1,4})"
)
_CODE_CUE = lazy(r"c(?=[vcs]|ard|ode on)|security|verification_|digits on|number on")  # Quicker to seek.
# After the number come its expiry and then the code, or a field that is called only "code".
_CODE_AFTER = lazy(
    rf"(?:(?:[\s,;|\"'\\]|\\n){{1,8}}(?:[a-z. ]{{1,20}}:? ?)?{_DATE}(?:[\s,;|\"'\\]|\\n){{1,8}}"
    r"(?:(?:and )?(?:the )?(?:code|cid|csc|cvn)(?: is|:)? )?"
    r"|[^{}]{1,80}?[\"'](?:code|cid)\\*[\"']: ?\\*[\"']?)(?P<code>\d{1,4})"
)
_MASK = lazy(rf"\[secret:{NUMBER}[:0-9a-f]{{0,65}}\]")
_CODE_GOES_ON = lazy(r"\w|[./:-]\d|[ -](?:digit|char)")
_CAPITAL = lazy(r"[A-Z](?<=[a-z].)")
_DOUBLED = str.maketrans("0123456789", "0246813579")  # The sum of the digits of twice each digit.
_DIGITS = lazy(r"\d{4,}")


def find(given: str, text: str, low: str, field: str) -> Iterator[Span]:
    """Find card numbers and codes. `text` is `given` with its masks blanked, and `low` is `text` lowered.

    `field` is what `lead_in` gave, if the text is the value of a field.
    """
    codes = _named_codes(low)
    # In a stream, the number may be a mask by the time that its code arrives.
    codes += filter(None, (_CODE_AFTER().match(low, mask.end()) for mask in _MASK().finditer(given)))
    if unfinished := _UNFINISHED().search(low, max(0, len(low) - 32)):
        yield Span(unfinished.start(), len(text), UNDECIDED)
    position = 0
    # Seeking four digits first is many times quicker than trying the pattern at each place.
    while digits := _DIGITS().search(low, position):
        found = _CANDIDATE().match(low, digits.start())
        position = digits.end()
        if found and (end := _end_of_number(low, found)):
            if len(text) - end < _LOOK_AHEAD:
                yield Span(found.start(), len(text), UNDECIDED)
            if _is_card(text, found, end, field):
                yield Span(found.start(), end, NUMBER)
                position = end
                codes += filter(None, [_CODE_AFTER().match(low, end)])
    for code in codes:
        start, end = code.span("code")
        if len(text) - end < len(" digit"):
            yield Span(start, len(text), UNDECIDED)
        if end - start >= 3 and not _CODE_GOES_ON().match(low, end):
            yield Span(start, end, CODE)
    if is_code(text, field):
        yield Span(0, len(text), CODE)


def kind_of_number(digits: str, field: str) -> str:
    """The kind of secret that a JSON number is, or an empty string."""
    if len(digits) <= 4:
        return CODE if is_code(digits, field) else ""
    spans = find(digits, digits, digits, field) if 13 <= len(digits) <= 19 else ()
    return next((span.kind for span in spans if span.kind != UNDECIDED), "")


def name_of(holder: dict[str, Any], field: str) -> str:
    """What to call an object: the field that it stands in, unless its own fields show it to be a card."""
    names = _spaced(" ".join(holder))
    if not ("card" in field.lower() or _DETAIL_FIELD().search(names)):
        return field
    has_number = any(_is_usual_number(str(item)) for item in holder.values() if isinstance(item, str | int))
    return _WITH_NUMBER if has_number else "card"


def lead_in(holder: str, field: str, *, is_text: bool) -> str:
    """What would stand before a field's value in JSON. `holder` is what `name_of` calls the object."""
    if holder == _WITH_NUMBER:
        holder, field = "card", "cvc" if field.lower() in ("code", "cid") else field
    return f'"{holder[-40:]}": {{"{field[-64:]}": ' + ('"' if is_text else "")


def is_code(text: str, field: str) -> bool:
    """Whether a field's whole value is a security code."""
    return 3 <= len(text) <= 4 and text.isdecimal() and bool(_named_codes(_spaced(field) + text))


def _named_codes(low: str) -> list[re.Match[str]]:
    return [found for word in _CODE_CUE().finditer(low) if (found := _CODE_AFTER_NAME().match(low, word.start()))]


def _is_usual_number(text: str) -> bool:
    return len(text) < 24 and bool(_COMMON().match(digits := _digits(text))) and _passes_check(digits)


def _spaced(text: str) -> str:
    """In lower case, with the words of a name such as `orderId` set apart."""
    return _CAPITAL().sub(lambda capital: "_" + capital[0], text).lower()


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _passes_check(digits: str) -> bool:
    """Luhn's check: every second digit from the right is doubled, and the sum of all digits ends in 0."""
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def _end_of_number(low: str, found: re.Match[str]) -> int | None:
    """None unless it passes the check. A fifth group is the end of a long number, or a code after a usual one."""
    ends = (found.start("fifth"), found.end()) if found["fifth"] else (found.end(),)
    return next((end for end in ends if _passes_check(_digits(low[found.start() : end]))), None)


def _is_card(text: str, found: re.Match[str], end: int, field: str) -> bool:
    start, gap = found.start(), found["gap"]
    digits = _digits(text[start:end])
    is_common = _COMMON().match(digits)
    if not (is_common or _RARE().match(digits)):
        return False
    before = _spaced((field + text[max(0, start - _LOOK_BACK) : start])[-_LOOK_BACK:])
    after = text[end : end + _LOOK_AHEAD].lower()
    labels = list(_LABEL().finditer(before))
    label = labels[-1].lastgroup if labels else None
    is_named = bool(labels and _FILLER().match(before, labels[-1].end()))
    if is_named and label != "paying":
        return label == "card"
    if _DETAILS_AFTER().match(after):
        return True
    if not is_common or _NAMED_AFTER().match(after) or (label != "card" and _is_part_of_more(before, after, gap)):
        return False
    if gap:
        return gap != "." or label == "card"
    if any(len(other) == len(digits) and not _passes_check(other) for other in _LONG_NUMBER().findall(before)):
        return label == "card"  # One of a list of ids, unless it is a card typed again.
    if _FIELD().search(before) and not is_named:
        is_in_name = bool(labels and _REST_OF_NAME().match(before, labels[-1].end()))
        return label != "id" and (is_in_name or bool(_PROSE_FIELD().search(before)))
    return label != "id" if label else not _OPERAND().search(before) and not after.startswith((".0", " *", " +", '":'))


def _is_part_of_more(before: str, after: str, gap: str | None) -> bool:
    """Such as an IBAN, a postal tracking number or a decimal."""
    if not gap:
        return bool(_SUFFIX().match(after))
    return bool(_GROUP_BEFORE().search(before[-9:]) or _GROUP_AFTER().match(after))
