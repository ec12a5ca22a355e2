"""The published study: every model on five public data sets.

    python recipes/study.py --data DIR                      # all of it; run again to resume
    python recipes/study.py --data DIR --sets amazon-beauty --models din,wdl
    python recipes/study.py --tables                        # Markdown, from what has finished

DIR has a folder for each data set. Four models are tuned on three sets, and their options are
carried to the other models and sets. `din-plus` always runs at its defaults.
"""

from pathlib import Path

import typer

from din_plugin import prepare
from din_plugin.experiments import Comparison, Table, compare, load_results

SETS = "amazon-beauty,amazon-sports,ml-latest-small,amazon-grocery,movietweetings"
MODELS = "din,wdl,deepfm,deepctr-din,din-plus,lr,base,pnn,din-paper,din-dice,din-mba"
# Where an untuned set takes its options from.
TUNED_ON = {"amazon-grocery": "amazon-beauty", "movietweetings": "ml-latest-small"}
# The tuned model that `carry` takes each model's options from.
TUNED_AS = {
    **dict.fromkeys(["din", "base", "din-mba"], "din"),
    **dict.fromkeys(["wdl", "lr"], "wdl"),
    **dict.fromkeys(["deepfm", "pnn"], "deepfm"),
    **dict.fromkeys(["deepctr-din", "din-paper", "din-dice"], "deepctr-din"),
}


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
    """Test GAUC on every set, then each set in full."""
    cells = {name: dict(row[:2] for row in c.main_table().rows) for name, c in comparisons.items()}
    models = dict.fromkeys(model for column in cells.values() for model in column)
    rows = [[model, *(column.get(model, "-") for column in cells.values())] for model in models]
    parts = ["## Test GAUC", Table(["Model", *cells], rows).markdown()]
    for name, comparison in comparisons.items():
        parts += [f"## {name}", comparison.to_markdown(), comparison.options_table().markdown()]
        if comparison.table["seeds"].get("deepctr-din"):
            parts.append(catching_up(comparison).markdown())
    return "\n\n".join(parts)


def catching_up(comparison: Comparison) -> Table:
    """How long each model's first seed trains to reach stock DIN's best validation GAUC."""
    firsts: dict[str, dict] = {}
    for run in comparison.runs:
        if run["status"] == "finished":
            firsts.setdefault(run["model"], run)
    target, rows = firsts["deepctr-din"]["val_gauc"], []
    for model, run in firsts.items():
        reached = [f"{e['seconds']:,.0f} s" for e in run["history"] if e["val_gauc"] >= target]
        rows.append([model, reached[0] if reached else "never"])
    return Table(["Model", f"Training time to validation GAUC {target:.4f}"], rows)


if __name__ == "__main__":
    typer.run(main)
