"""Where a model's options come from: its defaults, tuning, or an earlier comparison."""

from __future__ import annotations

from typing import Any

from din_plugin.errors import DinError
from din_plugin.experiments.catalogue import BUILT_IN, Entry
from din_plugin.experiments.results import Comparison
from din_plugin.experiments.runs import ModelRuns
from din_plugin.experiments.settings import Settings
from din_plugin.experiments.tuning import rounded, tune

CHOICE = "choice.json"


def request(
    entry: Entry, settings: Settings, budget: int, earlier: Comparison | None
) -> dict[str, Any]:
    """What is asked for. Its `options` are None while tuning has yet to find them."""
    asked = entry.stamp | {"budget": budget}
    if budget:
        return asked | {"origin": "tuned", "options": None}
    carried = earlier and _carried(entry, settings, earlier.results)
    return asked | (carried or {"origin": "default", "options": {}})


def require_same(runs: ModelRuns, asked: dict[str, Any]) -> None:
    """Raises if the folder has this model with other options, whose runs would be mixed in."""
    found = runs.folder.read_json(CHOICE)
    if found is None:
        return
    key = "budget" if asked["budget"] else "options"
    if any(found.get(part) != asked.get(part) for part in ("source", "revision")):
        problem = "from other code"
    elif found[key] != asked[key] and not _extends(found, asked):
        problem = {
            "default": "at its defaults",
            "tuned": f"tuned with {found['budget']} trials",
            "carried": f"with the carried options {found['options']}",
        }[found["origin"]]
    else:
        return
    raise DinError(
        f"The output folder already has {runs.entry.name!r} {problem}. Repeat that command, "
        f"choose another --out, or delete {runs.folder.path} to train the model afresh."
    )


def choose(runs: ModelRuns, asked: dict[str, Any]) -> dict[str, Any]:
    """Settles the model's options, tuning them if asked, and records them for later runs."""
    choice = runs.folder.read_json(CHOICE)
    if choice is None or _extends(choice, asked):
        choice = asked
        if asked["budget"]:
            choice = asked | tune(runs.entry, runs.settings, asked["budget"], runs.trial)
        runs.folder.write_json(CHOICE, choice)
    return choice


def _extends(found: dict[str, Any], asked: dict[str, Any]) -> bool:
    """A larger budget begins with the same trials, and those are already in the folder."""
    return 0 < found["budget"] < asked["budget"]


def _carried(entry: Entry, settings: Settings, results: dict[str, Any]) -> dict[str, Any] | None:
    """The model's own tuned options, or else those of its nearest tuned relative."""
    tuned = {name: c for name, c in results["models"].items() if c["origin"] == "tuned"}
    if not tuned:
        raise DinError("`--carry` needs a comparison that was run with `--tune`. That one was not.")
    relative = BUILT_IN.get(entry.relative or "")
    names = (entry.name, entry.relative, relative and relative.relative)
    donor = next((name for name in names if name in tuned), None)
    if donor is None:
        return None
    usable = ("learning_rate", entry.penalty, *entry.switches)
    options = {key: value for key, value in tuned[donor]["options"].items() if key in usable}
    if "strength" in options:  # The pull on an id goes as strength × batch size.
        scale = results["settings"]["batch_size"] / settings.batch_size
        options["strength"] = rounded(options["strength"] * scale)
    origin = f"{donor} on {results['data']['name']}"
    return {"origin": "carried", "options": options, "carried_from": origin}
