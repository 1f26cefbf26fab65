"""What to do about secrets, and the user's own rules for finding them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from deedlog.events.errors import InvalidInput

Action = Literal["mask", "destroy", "refuse", "off"]

KIND_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


@dataclass(frozen=True)
class SecretRule:
    """Text that matches is a secret of this kind. If the pattern has a group named `secret`, only that is."""

    kind: str
    pattern: str | re.Pattern[str]

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or not re.fullmatch(KIND_PATTERN, self.kind):
            raise InvalidInput(
                f"{self.kind!r:.80} cannot be a kind of secret. Use 1 to 64 ASCII letters, digits, '.', '_' or '-', "
                "starting with a letter or digit."
            )
        # The pattern is never quoted, because it may be a secret spelled out.
        what = f"The pattern of the secret rule {self.kind!r}"
        if not isinstance(self.pattern.pattern if isinstance(self.pattern, re.Pattern) else self.pattern, str):
            raise InvalidInput(f"{what} must be a string, or a regular expression compiled from one.")
        try:
            compiled = re.compile(self.pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise InvalidInput(f"{what} is not a regular expression: {error}.") from None
        if compiled.fullmatch(""):
            raise InvalidInput(f"{what} matches empty text. Make it need at least one character.")


@dataclass(frozen=True, init=False)
class Secrets:
    """The policy. `rules` and Kingfisher are used as well as the built-in rules, not instead of them."""

    action: Action
    rules: tuple[SecretRule, ...]
    kingfisher: bool

    def __init__(self, action: Action = "mask", *, rules: Iterable[SecretRule] = (), kingfisher: bool = False) -> None:
        if action not in ("mask", "destroy", "refuse", "off"):
            raise InvalidInput(f"The policy for secrets is 'mask', 'destroy', 'refuse' or 'off', not {action!r:.60}.")
        listed = tuple(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else None
        if listed is None or not all(isinstance(rule, SecretRule) for rule in listed):
            raise InvalidInput("rules must be a list of deedlog.SecretRule(kind, pattern).")
        if not isinstance(kingfisher, bool):
            raise InvalidInput(f"kingfisher must be True or False, not {kingfisher!r:.60}.")
        object.__setattr__(self, "action", action)
        object.__setattr__(self, "rules", listed)
        object.__setattr__(self, "kingfisher", kingfisher)
