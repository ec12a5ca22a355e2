"""`compare`: several models on the same rows, through the same loop."""

from __future__ import annotations

import gc
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from din_plugin.data import FeatureSpec, Samples, prepare
from din_plugin.errors import DinError
from din_plugin.experiments import choices
from din_plugin.experiments.breakdown import break_down
from din_plugin.experiments.catalogue import BUILT_IN, Entry, find_model, find_models
from din_plugin.experiments.devices import Placement, choose_devices
from din_plugin.experiments.folders import RunFolder, identify, open_folder
from din_plugin.experiments.progress import Progress
from din_plugin.experiments.report import REPORT, render_report
from din_plugin.experiments.results import (
    RESULTS,
    RESULTS_FORMAT,
    Comparison,
    checked_results,
    load_results,
)
from din_plugin.experiments.runs import RESULT, SCORES, ModelRuns, model_folder, run_folder
from din_plugin.experiments.scores import require_gauc
from din_plugin.experiments.settings import Settings, require_count
from din_plugin.experiments.significance import differences

from tensorflow import keras

_USUAL_BASELINES = ("base", "wdl")


def compare(
    samples: Samples | FeatureSpec | str | Path = "shop",
    models: str | Iterable[Any] | Mapping[str, Any] = ("din", "wdl", "deepfm"),
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    seeds: int = 1,
    tune: int = 0,
    carry: Comparison | str | Path | None = None,
    baseline: str | None = None,
    device: str | Placement = "auto",
    strategy: Any = None,
    verbose: bool = True,
    **settings: Any,
) -> Comparison:
    """Trains each model with early stopping on validation GAUC, then measures it on the test rows.

    The same call resumes in the same `out`. More models or seeds can be added there later, and
    the result covers all that the folder holds.

    Args:
        samples: Prepared samples, a spec, its file, or the name of a shipped one.
        models: Names and factories, or a mapping from your own names to those. A factory is
            `f(columns, history_features)`, and gets `seed` and `samples` if it has such arguments.
        data: The folder with a spec's data files.
        out: The folder for results and checkpoints. By default a temporary one.
        seeds: How many times to train each model, with seeds 0, 1 and so on.
        tune: The number of trials for each model, on validation rows.
        carry: A tuned comparison, or its folder, whose options to use.
        baseline: The model for RelaImpr. By default `base`, `wdl` or the first.
        device: "auto", "cpu", "gpu", or the result of `choose_devices`.
        strategy: A `tf.distribute` strategy.
        verbose: Whether to show progress.
        **settings: The fields of `Settings`, such as `epochs` and `batch_size`.
    """
    loop = Settings.from_keywords(settings)
    seeds, tune = require_count("seeds", seeds), require_count("tune", tune, 0)
    if tune and carry is not None:
        raise DinError("Use either `--tune` or `--carry`: each of them decides the options.")
    earlier = load_results(carry) if isinstance(carry, str | Path) else carry
    placement = choose_devices(device, strategy=strategy) if isinstance(device, str) else device
    entries = find_models(models)
    if out is not None:
        begun = RunFolder(Path(out).expanduser(), placement)
        stored = [model_folder(begun, entry.name).read_json(choices.CHOICE) for entry in entries]
        entries = list(map(Entry.as_stamped, entries, stored))
    asked = {entry.name: choices.request(entry, loop, tune, earlier) for entry in entries}
    if not isinstance(samples, Samples):
        samples = prepare(samples, data)
    _check(samples, entries)
    progress = Progress(visible=verbose and placement.is_writer)
    path = Path(tempfile.mkdtemp(prefix="din-") if out is None else out).expanduser().absolute()
    load = _Loader(entries, samples, loop, RunFolder(path, Placement(placement.kind)))
    if out is None:
        weakref.finalize(load, shutil.rmtree, path, ignore_errors=True)

    with open_folder(path, identify(samples, loop, placement), placement) as root:
        before = root.read_json(RESULTS)
        names = [*(checked_results(before, path / RESULTS)["models"] if before else []), *asked]
        names = list(dict.fromkeys(names))
        if baseline is not None and baseline not in names:
            raise DinError(f"The baseline {baseline!r} is not among the models {names}. Add it.")
        jobs = [ModelRuns(e, samples, loop, model_folder(root, e.name), progress) for e in entries]
        for job in jobs:
            choices.require_same(job, asked[job.entry.name])
        progress.say(f"Training on {placement}, with {len(samples.train):,} rows an epoch.")
        for job in jobs:
            options = choices.choose(job, asked[job.entry.name])["options"]
            for seed in range(seeds):
                job.finish(options, seed)
                gc.collect()  # A Keras model is a cycle, and holds its tables until this runs.
        results = _gather(root, names, samples, loop, baseline)
        root.write_json(RESULTS, results)
        comparison = Comparison(results, path, load)
        root.write_text(REPORT, render_report(comparison, samples) if placement.is_writer else "")
    return comparison


def _check(samples: Samples, entries: list[Entry]) -> None:
    """Finds, before any training, what would otherwise stop the comparison halfway."""
    require_gauc(samples.validation, "validation")
    require_gauc(samples.test, "test")
    for entry in entries:
        if entry is not BUILT_IN.get(entry.name) or not samples.history_features:
            entry.build(samples)


def _gather(
    root: RunFolder, names: list[str], samples: Samples, settings: Settings, baseline: str | None
) -> dict[str, Any]:
    """The content of `results.json`, from every finished run in the folder."""
    models, runs = {}, []
    scores: dict[str, list[np.ndarray]] = {}
    for name in names:
        folder = model_folder(root, name)
        choice = folder.read_json(choices.CHOICE)
        for seed in count() if choice else ():
            place = run_folder(folder, choice, seed)
            if (record := place.read_json(RESULT)) is None:
                break
            models[name] = choice
            runs.append(record)
            if record["status"] == "finished":
                if (arrays := place.read_arrays(SCORES)) is None:
                    raise DinError(f"{place.path} has no {SCORES}. Delete it, and run again.")
                scores.setdefault(name, []).append(arrays["test"])
    usual = [name for name in _USUAL_BASELINES if name in scores]
    return {
        "format": RESULTS_FORMAT,
        "spec": samples.spec.to_dict(),
        "data": samples.summary,
        "fingerprint": samples.fingerprint,
        "settings": asdict(settings),
        "baseline": baseline or [*usual, *scores, *models][0],
        "models": models,
        "runs": runs,
        "differences": differences(samples.test.labels, samples.test.users, scores),
        "breakdown": break_down(samples, scores),
    }


class _Loader:
    """Rebuilds a trained model from its checkpoint, so that a comparison holds none in memory."""

    def __init__(
        self, entries: list[Entry], samples: Samples, settings: Settings, root: RunFolder
    ) -> None:
        self._entries = {entry.name: entry for entry in entries}
        self._samples, self._settings, self._root = samples, settings, root

    def __call__(self, name: str, seed: int) -> keras.Model:
        folder = model_folder(self._root, name)
        choice = folder.read_json(choices.CHOICE)
        if choice is None:
            raise DinError(f"{folder.path} is gone, or is on the first worker's disk.")
        if name not in self._entries and choice["source"]:
            raise DinError(f"Pass {name!r} to `compare` again, so that it can be rebuilt.")
        entry = self._entries.get(name) or find_model(name).as_stamped(choice)
        runs = ModelRuns(entry, self._samples, self._settings, folder, Progress(visible=False))
        return runs.train(choice["options"], seed).model
