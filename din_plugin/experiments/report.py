"""A comparison as one web page, with no scripts and nothing to fetch."""

from __future__ import annotations

import base64
from contextlib import suppress
from importlib import resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from din_plugin.data import Samples
from din_plugin.errors import DinError
from din_plugin.experiments import charts
from din_plugin.experiments.results import Comparison, describe_options
from din_plugin.experiments.tables import Table
from din_plugin.serving import picture
from din_plugin.serving.explain import explain

REPORT = "report.html"


def render_report(comparison: Comparison, samples: Samples) -> str:
    """The page's text. The attention example needs the trained models, and so the samples."""
    results = comparison.results
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["image"] = _data_address
    template = resources.files(__package__).joinpath("report.html.j2").read_text("utf-8")
    return environment.from_string(template).render(
        comparison=comparison,
        results=results,
        charts=charts,
        attention=_attention(comparison, samples),
        options=comparison.options_table(),
        trials=_trials(results),
        spec=samples.spec.to_yaml(),
        versions=dict.fromkeys(describe_options(run["versions"]) for run in comparison.runs),
        settings=describe_options(results["settings"]),
    )


def _data_address(figure: Figure) -> str:
    # As an image, an SVG can run nothing, and its ids cannot clash with another's.
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.render(figure, 'svg')).decode()}"


def _attention(comparison: Comparison, samples: Samples) -> dict[str, Any] | None:
    """From the best of the built-in DINs, if the spec has a history that can be shown."""
    ranked = comparison.table["gauc"].dropna().sort_values(ascending=False).index
    for name in ranked:
        if name.partition("-")[0] == "din":
            with suppress(DinError):
                return {"model": name, "example": explain(comparison.model(name), samples)}
    return None


def _trials(results: dict[str, Any]) -> Table:
    rows = [
        [
            name,
            describe_options(trial["options"]),
            "diverged" if trial["val_gauc"] is None else f"{trial['val_gauc']:.4f}",
        ]
        for name, choice in results["models"].items()
        for trial in choice.get("trials", [])
    ]
    return Table(["Model", "Options", "Validation GAUC"], rows, labels=2)
