"""The published study: every model on five public data sets.

    python recipes/study.py --data DIR                      # all of it; run again to resume
    python recipes/study.py --data DIR --sets amazon-beauty --models din,wdl
    python recipes/study.py --tables                        # Markdown, from what has finished

DIR has a folder for each data set. Five models are tuned on three sets, and their options are
carried to the other models and sets. `din-plus` always runs at its defaults.
"""

from pathlib import Path

import typer

from din_plugin import prepare
from din_plugin.experiments import Comparison, Table, compare, load_results

SETS = "amazon-beauty,amazon-sports,ml-latest-small,amazon-grocery,movietweetings"
MODELS = "lr,base,wdl,pnn,deepfm,deepctr-din,din-paper,din-dice,din-mba,din,din-plus"
# Where an untuned set takes its options from.
TUNED_ON = {"amazon-grocery": "amazon-beauty", "movietweetings": "ml-latest-small"}
# The tuned model that `carry` takes each model's options from.
TUNED_AS = {
    **dict.fromkeys(["din", "base", "din-mba"], "din"),
    **{model: model for model in ("lr", "wdl")},
    **dict.fromkeys(["deepfm", "pnn"], "deepfm"),
    **dict.fromkeys(["deepctr-din", "din-paper", "din-dice"], "deepctr-din"),
}
TUNED = set(TUNED_AS.values())


def main(
    data: Path = Path("data"),
    out: Path = Path("runs/study"),
    sets: str = SETS,
    models: str = MODELS,
    trials: int = 6,
    seeds: int = 3,
    epochs: int = 20,
    tables: bool = False,
) -> None:
    """Runs what is missing from the study, then prints its tables."""

    def run(name: str, model: str, **how: object) -> None:
        compare(prepare(name, data / name), [model], out=out / name, epochs=epochs, **how)

    for name in [] if tables else sets.split(","):
        source = TUNED_ON.get(name, name)
        for model in models.split(","):
            donor = TUNED_AS.get(model)
            if (source, donor) == (name, model):
                run(name, model, seeds=seeds, tune=trials)
                continue
            if donor and donor not in finished_models(out / source):
                run(source, donor, tune=trials)
            run(name, model, seeds=seeds, carry=out / source if donor else None)
    found = {
        name: load_results(out / name) for name in sets.split(",") if finished_models(out / name)
    }
    print(markdown(found) if found else f"Nothing has finished in {out} yet.")


def finished_models(folder: Path) -> list[str]:
    exists = (folder / "results.json").exists()
    return list(load_results(folder).results["models"]) if exists else []


def markdown(comparisons: dict[str, Comparison]) -> str:
    """Tables with a column for each set. Its folder's `report.html` has the rest."""
    parts = []
    for title, cells_of in TABLES.items():
        cells = {name: cells_of(comparison) for name, comparison in comparisons.items()}
        cells = {name: column for name, column in cells.items() if column}
        models = [m for m in MODELS.split(",") if any(m in column for column in cells.values())]
        models += sorted({m for column in cells.values() for m in column} - {*models})
        rows = [[model, *(column.get(model, "-") for column in cells.values())] for model in models]
        parts += [f"## {title}", Table(["Model", *cells], rows).markdown()] if rows else []
    return "\n\n".join(parts)


def gaucs(comparison: Comparison) -> dict[str, str]:
    return {model: gauc for model, gauc, *_ in comparison.main_table().rows}


def leads(comparison: Comparison) -> dict[str, str]:
    finished = [model for model, seeds in comparison.table["seeds"].items() if seeds]
    rivals = [model for model in finished if model != "din-plus" and "din-plus" in finished]
    pairs = {model: comparison.difference("din-plus", model) for model in rivals}
    return {
        model: "{difference:+.4f} ({low:+.4f} to {high:+.4f})".format(**pair)
        + (", could be noise" if pair["noise"] else "")
        for model, pair in pairs.items()
    }


def tuned_options(comparison: Comparison) -> dict[str, str]:
    choices = comparison.results["models"]
    return {
        model: options + (", at an edge" if choices[model]["edges"] else "")
        for model, origin, options in comparison.options_table().rows
        if origin == "tuned"
    }


def catching_up(comparison: Comparison) -> dict[str, str]:
    firsts = {run["model"]: run for run in reversed(comparison.runs) if run["val_gauc"]}
    if "deepctr-din" not in firsts:
        return {}
    target, cells = firsts["deepctr-din"]["val_gauc"], {}
    for model in firsts.keys() & {*TUNED, "din-plus"}:
        times = [e["cpu_seconds"] for e in firsts[model]["history"] if e["val_gauc"] >= target]
        cells[model] = f"{times[0]:,.0f}" if times else "never"
    return cells


TABLES = {
    "Test GAUC": gaucs,
    "Lead of din-plus, with its 95% interval": leads,
    "Tuned options": tuned_options,
    "CPU seconds of training to reach stock DIN's best validation GAUC": catching_up,
}


if __name__ == "__main__":
    typer.run(main)
