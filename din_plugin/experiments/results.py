"""A finished comparison, and its tables. Reading one does not load TensorFlow."""

from __future__ import annotations

import html
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from din_plugin.errors import DinError, near_match
from din_plugin.experiments import charts
from din_plugin.experiments.tables import Table, markdown_text
from din_plugin.metrics import rela_impr
from din_plugin.serving.picture import printable

RESULTS, RESULTS_FORMAT = "results.json", 1
_MEANS = ["gauc", "auc", "logloss", "seconds"]


class Comparison:
    """What `compare` returns. It prints as a table, and shows as one in a notebook.

    Attributes:
        results: The content of `results.json`.
        folder: Where that file, the report and the checkpoints are.
    """

    def __init__(
        self, results: dict[str, Any], folder: Path, load: Callable[[str, int], Any] | None = None
    ) -> None:
        self.results, self.folder, self._load = results, folder, load

    @property
    def runs(self) -> list[dict[str, Any]]:
        """A record for each model and seed."""
        return self.results["runs"]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, with means over the seeds that did not diverge."""
        runs = pd.DataFrame(self.runs).astype(dict.fromkeys(_MEANS, float))
        models = runs.groupby("model", sort=False)
        table = models[_MEANS].mean()
        table["gauc_sd"], table["seeds"] = models["gauc"].std(), models["gauc"].count()
        base = table["gauc"].get(self.results["baseline"], 0.5)
        # Against a base that is no better than chance, the ratio would have the wrong sign.
        table["rela_impr"] = [rela_impr(g, base) if base > 0.5 else math.nan for g in table["gauc"]]
        return table

    def difference(self, model: str, versus: str) -> dict[str, Any]:
        """The gain in GAUC of `model` over `versus`: `difference`, `low`, `high` and `noise`."""
        for pair in self.results["differences"]:
            if (pair["model"], pair["versus"]) == (model, versus):
                return pair
            if (pair["model"], pair["versus"]) == (versus, model):
                turned = {"difference": -pair["difference"], "low": -pair["high"]}
                return pair | turned | {"high": -pair["low"], "model": model, "versus": versus}
        raise DinError(f"{model!r} and {versus!r} are not two finished models of this comparison.")

    def model(self, name: str, seed: int = 0) -> Any:
        """The trained Keras model, with the weights of its best epoch."""
        finished = {(run["model"], run["seed"]) for run in self.runs if run["gauc"] is not None}
        if (name, seed) not in finished:
            hint = (
                "" if name in self.results["models"] else near_match(name, self.results["models"])
            )
            raise DinError(f"There is no finished run of {name!r} with seed {seed}.{hint}")
        if self._load is None:
            raise DinError("Call `compare` again with the same `out` to get the trained models.")
        return self._load(name, seed)

    def curves(self, y: str = "val_gauc", x: str = "epoch") -> Figure:
        """Learning curves. Each axis is "epoch", "seconds", "loss", "val_logloss" or "val_gauc"."""
        return charts.learning_curves(self.results, x, y)

    @property
    def title(self) -> str:
        """The data and the device."""
        data, devices = self.results["data"], dict.fromkeys(run["device"] for run in self.runs)
        return (
            f"{data['name']}{' (simulated)' if data['simulated'] else ''}: "
            f"{data['splits']['test']['rows']:,} test rows, trained on {' and '.join(devices)}"
        )

    def main_table(self) -> Table:
        """The measures of each model, as text."""
        rows = []
        for name, row in self.table.iterrows():
            spread = f" ± {row.gauc_sd:.4f}" if row.seeds > 1 else ""
            gain = "-" if pd.isna(row.rela_impr) else f"{row.rela_impr:+.1%}"
            cells = [f"{row.gauc:.4f}{spread}", f"{row.auc:.4f}", f"{row.logloss:.4f}", gain]
            cells += [f"{row.seconds:,.0f} s"]
            rows.append(
                [str(name), *(cells if row.seeds else ["diverged", *"----"]), f"{row.seeds:.0f}"]
            )
        return Table(["Model", "GAUC", "AUC", "Log loss", "RelaImpr", "Time", "Seeds"], rows)

    def difference_table(self, every_pair: bool = False) -> Table:
        """The best model against each of the others, or every pair, as text."""
        pairs = self.results["differences"]
        rows = [
            [
                f"{pair['model']} over {pair['versus']}",
                "could be noise" if pair["noise"] else "beyond noise",
                f"{pair['difference']:+.4f}",
                f"{pair['low']:+.4f} to {pair['high']:+.4f}",
            ]
            for pair in pairs
            if every_pair or pair["model"] == pairs[0]["model"]
        ]
        return Table(["Difference", "Verdict", "GAUC", "95% interval"], rows, labels=2)

    def options_table(self) -> Table:
        """Each model's options and where they came from, as text."""
        rows = [
            [name, c.get("carried_from", c["origin"]), describe_options(c["options"]) or "-"]
            for name, c in self.results["models"].items()
        ]
        return Table(["Model", "Origin", "Options"], rows, labels=3)

    def notes(self) -> list[str]:
        """What a reader must know before trusting the tables."""
        models, seeds = self.results["models"], self.table["seeds"]
        notes = [f"RelaImpr is against {self.results['baseline']}. Time is training alone."]
        if self.results["breakdown"]["odds_correction"] != 1:
            notes.append("Training has another share of negatives than test, which skews log loss.")
        if seeds.max() > 1:
            notes.append("± is the standard deviation over seeds.")
        if len(models) > 1 and (seeds == 1).any():
            notes.append("With one seed, a verdict misses luck in training. Use --seeds 3.")
        untuned = [name for name, choice in models.items() if choice["origin"] == "default"]
        if untuned and len(models) > 1:
            notes.append(
                f"Not tuned: {', '.join(untuned)}. Tuning (--tune 6) can change the order."
            )
        for name, choice in models.items():
            for option in choice.get("edges", []):
                notes.append(
                    f"{name}: the best {option}, {choice['options'][option]:g}, is at an edge of "
                    "the values tried. More trials may do better."
                )
        last = self.results["settings"]["epochs"]
        if rising := dict.fromkeys(r["model"] for r in self.runs if r.get("best_epoch") == last):
            notes.append(f"Best in the last epoch, so more may help: {', '.join(rising)}.")
        full = dict.fromkeys(r["model"] for r in self.runs if r.get("precision") == "float32")
        if full and self.results["settings"]["precision"] == "mixed":
            notes.append(f"Trained in float32, as stock layers need: {', '.join(full)}.")
        for run in self.runs:
            if run["status"] == "diverged":
                notes.append(f"{run['model']} diverged with seed {run['seed']}, which is left out.")
        return notes

    def to_markdown(self) -> str:
        """The title, the tables and the notes."""
        notes = "\n".join(f"- {markdown_text(note)}" for note in self.notes())
        tables = [table.markdown() for table in self._tables()]
        return "\n\n".join([markdown_text(self.title), *tables, notes])

    def __repr__(self) -> str:
        notes = "\n".join(map(printable, self.notes()))
        return "\n\n".join([printable(self.title), *(t.text() for t in self._tables()), notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes())
        tables = "".join(table.html() for table in self._tables())
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{html.escape(self.title)}</p>{tables}<ul>{notes}</ul></div>"
        )

    def _tables(self) -> list[Table]:
        return [table for table in (self.main_table(), self.difference_table()) if table.rows]


def load_results(path: str | Path) -> Comparison:
    """Reads a comparison from its folder or its `results.json`."""
    file = Path(path).expanduser()
    file = file / RESULTS if file.is_dir() else file
    try:
        content = json.loads(file.read_text("utf-8"))
    except (OSError, ValueError) as error:
        raise DinError(
            f"Could not read {file}: {getattr(error, 'strerror', None) or 'it is not JSON'}. "
            "Give the output folder of a finished `din compare`."
        ) from error
    return Comparison(checked_results(content, file), file.parent)


def checked_results(content: Any, file: Path) -> dict[str, Any]:
    """The content of a `results.json`, once this release is known to understand it."""
    version = content.get("format") if isinstance(content, dict) else None
    if version != RESULTS_FORMAT or "runs" not in content:
        raise DinError(
            f"{file} is not a comparison's results in format {RESULTS_FORMAT}. "
            "If a newer din-plugin wrote it, upgrade."
        )
    return content


def describe_options(options: dict[str, Any]) -> str:
    """Options as `name=value` pairs."""
    return ", ".join(f"{name}={value}" for name, value in options.items())
