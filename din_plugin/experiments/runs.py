"""One model's runs in a comparison's folder. Whatever has finished there is never redone."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np

import din_plugin
from din_plugin.data import Samples
from din_plugin.experiments.catalogue import Entry
from din_plugin.experiments.folders import RunFolder
from din_plugin.experiments.pipelines import predict
from din_plugin.experiments.progress import Progress
from din_plugin.experiments.results import describe_options
from din_plugin.experiments.scores import measure
from din_plugin.experiments.settings import Settings
from din_plugin.experiments.training import Diverged, Trained, train

import tensorflow as tf

RESULT, SCORES, _TRIAL = "result.json", "scores.npz", "trial.json"


def digest(content: Any) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


def model_folder(root: RunFolder, name: str) -> RunFolder:
    """Any name gets a folder of its own inside `root`, on any file system."""
    plain = re.sub(r"[^a-z0-9-]", "_", name.lower())[:60]
    return root / "models" / (name if name and plain == name else f"{plain}.{digest(name)}")


def run_folder(folder: RunFolder, choice: dict[str, Any], seed: int) -> RunFolder:
    """Named by content, so that the winning trial is also the finished run of its seed."""
    content = [choice[key] for key in ("options", "source", "revision") if key in choice]
    return folder / f"seed{seed}-{digest(content)}"


@dataclass(frozen=True)
class ModelRuns:
    """Trains and tests one model in `folder`."""

    entry: Entry
    samples: Samples
    settings: Settings
    folder: RunFolder
    progress: Progress

    def trial(self, options: dict[str, Any]) -> float | None:
        """The best validation GAUC of seed 0, or None if it diverges. It reads no test rows."""
        folder = self._folder(options, 0)
        outcome = folder.read_json(_TRIAL)
        if outcome is None:
            label = f"{self.entry.name} trial ({describe_options(options)})"
            try:
                trained = self.train(options, 0, label)
                outcome = {"val_gauc": trained.val_gauc, "history": trained.history}
            except Diverged as error:
                self.progress.named(label).say(str(error))
                outcome = {"val_gauc": None, "history": error.history}
            folder.write_json(_TRIAL, outcome)
        return outcome["val_gauc"]

    def finish(self, options: dict[str, Any], seed: int) -> None:
        """Trains one seed, and only then scores the test rows."""
        folder, label = self._folder(options, seed), f"{self.entry.name} seed {seed}"
        if folder.read_json(RESULT) is not None:
            self.progress.named(label).say("finished in an earlier run")
            return
        record: dict[str, Any] = {"model": self.entry.name, "seed": seed, "options": options}
        try:
            trained = self.train(options, seed, label)
            with folder.placement.local():
                scores = predict(trained.model, self.samples.test)
            if not np.isfinite(scores).all():
                raise Diverged(trained.history)
        except Diverged as error:
            self.progress.named(label).say(str(error))
            record |= dict.fromkeys(("gauc", "auc", "logloss", "val_gauc", "seconds"))
            record |= {"status": "diverged", "history": error.history}
        else:
            folder.write_arrays(SCORES, {"test": scores})
            record |= measure(self.samples.test, scores) | _account(trained)
        setting = {"device": str(folder.placement), "cpus": os.cpu_count(), "versions": _versions()}
        folder.write_json(RESULT, record | setting)

    def train(self, options: dict[str, Any], seed: int, label: str = "") -> Trained:
        """Goes on from the run's checkpoint, which for a finished run only loads its weights."""
        rate = options.get("learning_rate", self.settings.learning_rate)
        return train(
            lambda: self.entry.build(self.samples, seed, options),
            self.samples,
            replace(self.settings, learning_rate=rate),
            seed=seed,
            folder=self._folder(options, seed),
            progress=self.progress.named(label),
        )

    def _folder(self, options: dict[str, Any], seed: int) -> RunFolder:
        return run_folder(self.folder, {"options": options, **self.entry.stamp}, seed)


def _account(trained: Trained) -> dict[str, Any]:
    return {
        "status": "finished",
        "val_gauc": trained.val_gauc,
        "seconds": trained.history[-1]["seconds"],
        "best_epoch": trained.best_epoch,
        "parameters": sum(int(np.prod(w.shape)) for w in trained.model.trainable_weights),
        "precision": trained.model.dtype_policy.name,
        "history": trained.history,
    }


def _versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "din-plugin": din_plugin.__version__,
        "tensorflow": tf.__version__,
        **{name: metadata.version(name) for name in ("deepctr", "numpy", "optuna")},
    }
