"""Pieces of error messages."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """Points from a wrong name to the right ones.

    >>> suggestion("maxlenn", ["maxlen", "keep"])
    "Did you mean 'maxlen'? The choices are: maxlen, keep."
    """
    names = [name[:60] for name in choices if name]
    close = get_close_matches(wrong[:60], names, n=1)
    listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
    return (f"Did you mean {close[0]!r}? " if close else "") + f"The choices are: {listed}."
