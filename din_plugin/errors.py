"""The error raised for anything a user can mend."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class DinError(ValueError):
    """Bad input or settings. The message names the cause and the way out."""


def require_one_of(argument: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise DinError(f"`{argument}` must be one of {listed}. Received: {value!r}.")
    return value


def near_match(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name most like `name`, or nothing."""
    matches = get_close_matches(name, list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
