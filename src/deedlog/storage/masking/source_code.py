"""Judging whether an unquoted value is a piece of a program, by its shape and by what surrounds it.

In a program a secret is always a literal, so `password: Kettle` in a class holds none. In YAML the same line does.
Nothing here depends on how a line begins, since a diff or a listing puts its own marks there.
"""

from deedlog.storage.masking.lookalikes import (
    could_be_identifier,
    is_compound,
    is_plain_identifier,
    is_random,
    is_strong,
    is_technical,
    is_variable_for_secret,
    is_words,
)
from deedlog.storage.masking.policy import lazy

LOOK_BACK = 300
LOOK_AHEAD = 8
_LONGEST_EXPRESSION = 200

_ESCAPED_BREAK = lazy(r"(?:\\+r)?\\+n")
_ESCAPED_TAB = lazy(r"\\+t")

# The beginning of an expression: names joined by dots, and the bracket of a call or subscript if there is one.
_EXPRESSION = lazy(r"[!(\[{*&~+-]{0,4}(?P<names>[\w$]+(?:(?:[?!)]?\.#?|::|->)[A-Za-z_$][\w$]*)*)(?P<bracket>[(\[<])?")
_JOINT = lazy(r"[^\w$]+")
_NOT_IN_CODE = lazy(r"[^/]*[@#^~]")
_ENDS_IN_NUMBER = lazy(r".*\d{3}\Z")
# Functions, pointers, parameters of a query, and an item of code that is written without spaces.
_IDIOM = lazy(
    r"(?:async|function)?\([\w,]*\)(?:=>|\{)|[*&]{1,2}[a-z_]+\Z|[a-z_]+\*+\Z|\$[a-z_]+\d?\[|:[a-z_]+\d?\Z"
    r"|@(?i:[a-z_]*(?:pass|pw|secret|token|key)[a-z_]*)\Z|[A-Z][a-z]+<[A-Z]\w*[>,]"
    r"|(?:![01]|\d{1,3}|[a-zA-Z]|[a-z]{2}|[a-z_$]+(?:\.[A-Za-z_]+)+(?:\|\|[\w.]+)*),[A-Za-z_]+[:=]"
    r"|(?:![01]|\w|\{)\}[);=]"
)
_FIRST_NAME = lazy(r"[\w$]+")
_MINIFIED = lazy(
    r"\)[{;?][\w{(!]|=>\S|\}[,;)=]?[a-z(]|(?:&&|\|\||===)[\w(!\"]|[;{}](?:return|const|let|var|case|if\()|[:=]![01]"
    r"|[=,;({](?:this|exports)\."
)
_PUNCTUATION = lazy(r".*[,;=(){}\[\]]")
_CHOSEN = lazy(r"\w.*(?:\d\d\Z|[!@#%^&])")
_OPERAND = r"(?:[a-z]{1,3}|\d\.\d{1,3})"
_NUMBER = lazy(
    rf"(?:0[xX][0-9a-fA-F]{{1,4}}|0[ob][0-7]+|[(\[]\d+|-\d{{1,3}}|\d\.\d{{1,3}}|\(?{_OPERAND}(?:[*/]{_OPERAND})+)\Z"
)
# The name of an event or a scope, such as "password:reset".
_IN_EVENT = lazy(r"[\"'][\w:.-]+:\Z")
_EVENT_END = lazy(r"[a-z][A-Za-z:_-]{0,64}\\*[\"']")
_REGEX = lazy(r"/(?:\^|\(\?|\[|.*/[gimsuy]{0,4}[,;)]*\Z(?<![A-Za-z0-9]/))")

# Up to the value: what only a program has.
_STATEMENT = lazy(
    r"(?:(?:\bconst|(?<![a-z] )\b(?:let|var|val)) +(?:mut +)?[\w$]+(?:(?: *:[^=\n]{1,40})? =|:)"
    r"|(?:\b(?:self|this|cls|exports)\.|\$this->)[\w.#]+(?:(?: *:[^=\n]{1,40})? *=|:)"
    r"|\w\.[A-Z_]+ =|[ !=]==|!=|: ?(?i:(?:secret)?str\w*) =) *\Z"
)
_PARAMETER = lazy(r"(?:def|function|fn|func|fun)\b\*? ?\w*\((?:[^()'\"]|\"[^\"]*\"|'[^']*'|\([^()]*\))*[:=] *\Z")
_IMPORT = lazy(r"\bimport (?:\{ ?)?(?:\w+, )*[\w.]+ as \Z")
_SIGN = lazy(r" as \Z|b[\"']\Z|[\W_]")
_SPEAKS_OF_SECRETS = lazy(r"pass|pwd|secret|token|key|auth|credential")
# In the lines before it: the head of a class or type, or a field with a type.
_DECLARATIONS = lazy(
    r"\b(?:class|interface|struct|type|enum|input) +[A-Z_]\w*(?: *[({<\[=]|:\s| extends | implements )"
    r"|\w\??: (?:str|int|bool|float|bytes|Any|[A-Z]\w+ [|=]|[\w.]+\[|(?:string|number|boolean);)(?![a-z])"
    r"|\"\"\"\n[^\n]{0,40}\n[^\n]*\Z"
)
_STATEMENTS = lazy(
    r"\b(?:def|function) \w+\(|\bimport [\w{(*]|\b(?:self|this)\.\w|\b(?:const|let|var) \w+ =|\w = \w+[.(]"
)
_OPEN_CALL = lazy(r"\((?<=\w.)(?:[^()]|\([^()]*\))*+\Z")
_AFTER_TYPE = lazy(r" = | \| (?:None|null|undef)")
_ENDS_ITEM = lazy(r"\)|,(?:[\r\n\\]|\Z)| ?\}")
_OPERATOR = lazy(r" (?:[|=?+&]|or |if |as )")
# What a listing or a search puts before a line.
_LINE_NUMBER = lazy(
    r"(?:[\w./-]+\.\w{1,6}[:-])?\d{1,6}(?:[:\t|\N{RIGHTWARDS ARROW}]|\\+t|- | [ |]|-\w+\W)|[\w./-]+\.\w{1,6}-\d+-"
)


def is_code_in_context(text: str, start: int, whole: str, value: str) -> bool:
    """Whether the word at `start` is code. `whole` is that word, and `value` lacks its final punctuation."""
    if is_expression(whole) or is_expression(value) or is_technical(value):
        return True
    if _REGEX().match(whole) or _IDIOM().match(whole) or _NUMBER().match(value):
        return True
    before = text[max(0, start - LOOK_BACK) : start]
    if "\\" in before:
        before = _ESCAPED_TAB().sub("\t", _ESCAPED_BREAK().sub("\n", before)).replace("\\", "")
    before = before.rpartition("```")[2]
    line = before.rpartition("\n")[2]
    if not line.strip():
        return bool(_LINE_NUMBER().match(text, start)) or (value[0] in "+-" and is_plain_identifier(value[1:]))
    if _is_minified(line + whole, value) or (_IN_EVENT().search(line[-64:]) and _EVENT_END().match(text, start)):
        return True
    if _IMPORT().search(line) or repeats_name(text, start, value):
        return True
    if _STATEMENT().search(line[-100:]) or ("(" in before and _PARAMETER().search(before)):
        is_chosen = is_strong(value) and _CHOSEN().match(value)
        return not (value.isdigit() or is_chosen or is_random(value.strip("!(["), 20))
    if line.endswith(": ") and could_be_identifier(value) and _AFTER_TYPE().match(text, start + len(value)):
        return True
    if is_variable_for_secret(value):
        ends_item = _ENDS_ITEM().match(text, start + len(value))
        return line.endswith(" = ") or bool(ends_item or _OPEN_CALL().search(before))
    if not is_plain_identifier(value) or (len(value) >= 15 and value.isalpha() and value.islower()):
        return False
    if (line.endswith(" ") or is_compound(value)) and _OPERATOR().match(text, start + len(value)):
        return True
    if line.endswith(": "):
        is_listed = whole.endswith((",", ";")) and is_compound(value)
        return is_listed or (not (value.isalpha() and value.islower()) and bool(_DECLARATIONS().search(before)))
    if line.endswith(" = "):
        return is_compound(value) or bool(_STATEMENTS().search(before) or _DECLARATIONS().search(before))
    is_argument = line.endswith("=") and whole.endswith((",", ")"))
    return is_argument and (is_compound(value) or bool(_OPEN_CALL().search(before)))


def _is_minified(line: str, value: str) -> bool:
    """Whether the line is minified code. There one word spans many statements, so only its first name is judged."""
    first = _FIRST_NAME().search(value)
    is_name = not first or len(first[0]) <= 3 or is_plain_identifier(first[0])
    is_chosen = is_strong(value) and not _PUNCTUATION().match(value)
    return is_name and not is_chosen and len(_MINIFIED().findall(line)) >= 3


def repeats_name(text: str, start: int, value: str) -> bool:
    """Whether the value only repeats its own name, as in `RESET_PASSWORD = "resetPassword"`."""
    letters = _SIGN().sub("", value).lower()
    name = text[max(0, start - 2 * len(value) - 24) : start]
    return bool(_SPEAKS_OF_SECRETS().search(letters)) and _SIGN().sub("", name).lower().endswith(letters)


def is_expression(word: str) -> bool:
    """A call, a subscript or an attribute, such as `env.OAUTH2_SECRET` or `Column(String(128))`."""
    found = _EXPRESSION().match(word)
    if not found or len(found[0]) > _LONGEST_EXPRESSION or _NOT_IN_CODE().match(word.replace(".#", ".")):
        return False
    names, rest = _JOINT().split(found["names"]), word[found.end() :]
    if not (found["bracket"] or len(names) > 1 or word[0] in "[(") or not all(map(could_be_identifier, names)):
        return False
    if not any(is_words(name) or name.islower() or "_" in name for name in names if len(name) > 1):
        return False
    if word.startswith(("[", "(")) and len(names) == 1 and is_compound(names[0]):
        return True
    if found["bracket"] and not (names[0].istitle() and rest[:4].isdigit()):
        return len(names) > 1 or is_words(names[0]) or "_" in names[0]
    is_numbered = _ENDS_IN_NUMBER().match(names[-1]) and not names[-1].islower() and not names[-1].isupper()
    return len(names) > 1 and not is_numbered and not rest.strip("!?,;:)]}")
