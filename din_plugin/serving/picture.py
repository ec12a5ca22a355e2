"""Draws attention weights: the history down the side, and a column of bars for each candidate."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
MAX_DRAWN_EVENTS = 30

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
# Titles are users' text, so a `$` is no formula. SVG keeps them as text, in the viewer's fonts.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "din",
}


def draw(
    history: Sequence[str], headings: Sequence[tuple[str, str]], weights: np.ndarray
) -> Figure:
    """`headings` has a title and a caption for each row of `weights`, `(candidates, events)`.

    Of a long history it draws the events that weigh most, in their order.
    """
    shown = np.sort(np.argsort(-np.abs(weights).max(axis=0), kind="stable")[:MAX_DRAWN_EVENTS])
    labels = [_fitted(history[event], 52, lines=1) for event in shown]
    width = 0.8 + 0.068 * max(map(len, labels)) + 2.3 * len(headings)
    with rc_context(_STYLE):
        figure = Figure((width, 1.6 + 0.23 * len(shown)), dpi=150, layout="constrained")
        columns = figure.subplots(1, len(headings), sharex=True, sharey=True, squeeze=False)[0]
        for number, (axes, (title, caption)) in enumerate(zip(columns, headings, strict=True)):
            colour = _COLOURS[number % len(_COLOURS)]
            axes.barh(range(len(shown)), weights[number, shown], height=0.7, color=colour)
            axes.set_title(f"{_fitted(title, 28, lines=3)}\n{caption}", loc="left", size=9)
            axes.set_xlabel("attention weight")
            axes.axvline(0, color="0.3", linewidth=0.8)
            axes.grid(axis="y", color="0.92")
            axes.set_axisbelow(True)
            axes.tick_params(axis="y", length=0)
            axes.locator_params(axis="x", nbins=4)
            axes.spines[["top", "right", "left"]].set_visible(False)
        columns[0].set_yticks(range(len(shown)), labels)
        columns[0].set_ylim(len(shown) - 0.4, -0.6)
        part = f"\n(top {len(shown)} of {len(history)} events)" if len(shown) < len(history) else ""
        columns[0].set_ylabel(f"history, oldest first{part}")
    return figure


def render(figure: Figure, kind: str) -> bytes:
    """The figure as a file in one of `FORMATS`."""
    stream = io.BytesIO()
    with rc_context(_STYLE):
        figure.savefig(stream, format=kind, bbox_inches="tight")
    return stream.getvalue()


def printable(text: str) -> str:
    r"""Text on one line, without control characters, which SVG forbids and terminals obey.

    >>> printable("two\nlines\x1b")
    'two lines'
    """
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _fitted(text: str, width: int, lines: int) -> str:
    # Not `max_lines`, which would drop the whole of a title that has no spaces.
    wrapped = textwrap.wrap(printable(text[:1000]), width)
    return "\n".join(wrapped[:lines]) + "…" * (len(wrapped) > lines)
