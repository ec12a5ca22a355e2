"""The report's charts, drawn from the content of `results.json`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from din_plugin.errors import require_one_of
from din_plugin.serving.picture import printable

Line = tuple[Sequence[float], Sequence[float]]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers extend them.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv"
_AXIS_NAMES = {
    "epoch": "epoch",
    "seconds": "training seconds",
    "loss": "training loss, with penalty",
    "val_gauc": "validation GAUC",
    "val_logloss": "validation log loss",
}


def learning_curves(results: dict[str, Any], x: str = "epoch", y: str = "val_gauc") -> Figure:
    """One key of each run's `history` against another. Seeds after the first are faint."""
    require_one_of("x", x, list(_AXIS_NAMES))
    require_one_of("y", y, list(_AXIS_NAMES))
    lines: dict[str, list[Line]] = {name: [] for name in results["models"]}
    for run in results["runs"]:
        history = run["history"]
        lines[run["model"]].append(([e[x] for e in history], [e[y] for e in history]))
    figure = _chart(lines, _AXIS_NAMES[x], _AXIS_NAMES[y])
    if x == "epoch":
        figure.axes[0].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def slices(results: dict[str, Any], key: str, label: str) -> Figure:
    """Test GAUC in the slices of "history_length" or "item_frequency"."""
    found = results["breakdown"][key]
    lines: dict[str, list[Line]] = {name: [] for name in results["models"]}
    for name in found[0]["gauc"] if found else ():
        lines[name].append((range(len(found)), [part["gauc"][name] for part in found]))
    figure = _chart(lines, label, "test GAUC")
    ticks = [
        "–".join(dict.fromkeys(f"{part[end]:,}" for end in ("from", "to")))
        + f"\n{part['users']:,} users"
        for part in found
    ]
    figure.axes[0].set_xticks(range(len(found)), ticks, size=8)
    return figure


def calibration(results: dict[str, Any]) -> Figure:
    """Observed against predicted rates, with the diagonal of a calibrated model."""
    lines: dict[str, list[Line]] = {name: [] for name in results["models"]}
    for name, bins in results["breakdown"]["calibration"].items():
        lines[name].append((bins["predicted"], bins["observed"]))
    figure = _chart(lines, "mean predicted probability", "observed share of positives")
    figure.axes[0].axline((0, 0), slope=1, color="0.6", linestyle=":", zorder=0)
    return figure


def _chart(lines: Mapping[str, list[Line]], x_label: str, y_label: str) -> Figure:
    """A model's colour follows its place in `lines`, and so is the same in every chart."""
    figure = Figure((5.4, 3.6 + 0.2 * (len(lines) // 3)), dpi=150, layout="constrained")
    axes, handles = figure.subplots(), {}
    for number, (name, seeds) in enumerate(lines.items()):
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        for line in seeds[1:]:
            axes.plot(*line, color=colour, alpha=0.3, linewidth=1)
        if seeds:
            (handles[name],) = axes.plot(*seeds[0], color=colour, marker=marker, markersize=3.5)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    # Names are users' text: a leading `_` must not hide one, nor a `$` start a formula.
    legend = figure.legend(
        handles.values(), ["-"] * len(handles), loc="outside upper center", ncols=3, frameon=False
    )
    for text, name in zip(legend.get_texts(), handles, strict=True):
        text.set(text=printable(name)[:24], parse_math=False, size=9)
    return figure
