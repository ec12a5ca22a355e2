"""From a spec to a bundle, through the training loop and its checkpoints."""

from __future__ import annotations

import glob
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from din_plugin.data import FeatureSpec, Samples, prepare
from din_plugin.errors import DinError
from din_plugin.experiments.catalogue import Entry, find_model
from din_plugin.experiments.checkpoints import CHECKPOINT
from din_plugin.experiments.devices import Placement, choose_devices
from din_plugin.experiments.folders import MANIFEST, RunFolder, identify, open_folder
from din_plugin.experiments.pipelines import predict
from din_plugin.experiments.progress import Progress
from din_plugin.experiments.scores import measure, require_gauc
from din_plugin.experiments.settings import Settings
from din_plugin.experiments.sharing import from_writer
from din_plugin.experiments.training import Builder, Diverged, Trained, train
from din_plugin.serving.blueprint import describe
from din_plugin.serving.bundle import Bundle
from din_plugin.serving.growth import grown_model
from din_plugin.serving.manifest import BUNDLE_MANIFEST, read_manifest

from tensorflow import keras

DEFAULT_MODEL = "din-plus"


def train_bundle(
    spec: FeatureSpec | str | Path,
    out: str | Path,
    *,
    model: str | None = None,
    strength: float | None = None,
    start: str | Path | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    placement: Placement | None = None,
    progress: Progress | None = None,
    **sources: Any,
) -> dict[str, Any]:
    """Trains a model, writes it as the bundle `out`, and returns the bundle's details.

    Until then its checkpoints are in `<out>.unfinished`, and the same call goes on from them. A
    finished bundle is never overwritten.

    Args:
        spec: As for `prepare`, to which `sources` (`data`, `events` and so on) also go.
        out: A new or empty folder.
        model: "din-plus" (the default), another of the plugin's own, or `module:function`.
        strength: λ of the penalty, in place of the model's default.
        start: A bundle to go on from. Its ids keep their rows, and new ids get new ones.
        settings, seed, placement, progress: As for `train`.
    """
    out = Path(out).expanduser().resolve()
    settings, placement = settings or Settings(), placement or choose_devices()
    if start is None:
        entry = find_model(model or DEFAULT_MODEL).as_stamped(_run_begun(out, placement))
        samples, build, origin = _afresh(spec, sources, entry, strength, seed)
    elif model is None and strength is None:
        samples, build, origin = _continued(spec, sources, Path(start))
    else:
        raise DinError(
            "A bundle keeps its own model. With --from, leave out --model and --strength."
        )
    require_gauc(samples.test, "test")
    run = json.loads(json.dumps(identify(samples, settings, placement, seed=seed, **origin)))

    def finished() -> bytes | None:
        return _finished_details(out, run)

    # Before the lock too, so that a refusal leaves no folder behind.
    from_writer(placement, finished)
    with open_folder(_unfinished(out), run, placement) as folder:
        try:
            if (details := from_writer(placement, finished)) is None:
                options: dict[str, Any] = {"seed": seed, "folder": folder, "progress": progress}
                trained = train(build, samples, settings, **options)
                details = from_writer(placement, lambda: _save(trained, samples, run, out, folder))
        except DinError as error:
            # With nothing to resume, the folder would only bar a run with mended settings.
            if isinstance(error, Diverged) or not (folder.path / CHECKPOINT).exists():
                _clear(folder)
            raise
        _clear(folder)
    return dict(json.loads(details or ""))


def _unfinished(out: Path) -> Path:
    return out.with_name(f"{out.name}.unfinished")


def _run_begun(out: Path, placement: Placement) -> dict[str, Any] | None:
    """What an earlier call, finished or not, recorded of its run."""

    def finished() -> bytes | None:
        exists = (out / BUNDLE_MANIFEST).exists()
        return json.dumps(read_manifest(out).details.get("run")).encode() if exists else None

    if run := from_writer(placement, finished):
        return json.loads(run)
    return RunFolder(_unfinished(out), placement).read_json(MANIFEST)


def _afresh(
    spec: Any, sources: dict[str, Any], entry: Entry, strength: float | None, seed: int
) -> tuple[Samples, Builder, dict[str, Any]]:
    if strength is not None and entry.penalty != "strength":
        raise DinError(f"The model {entry.name!r} has no adaptive penalty. Leave out --strength.")
    samples = prepare(spec, **sources)
    options = {} if strength is None else {"strength": strength}

    def build() -> keras.Model:
        # A model that no bundle can hold is refused now, and not after it has trained.
        model = Bundle(entry.build(samples, seed, options), samples.encoder).model
        describe(model)
        return model

    return samples, build, {"model": entry.name, **entry.stamp, "strength": strength}


def _continued(
    spec: Any, sources: dict[str, Any], start: Path
) -> tuple[Samples, Builder, dict[str, Any]]:
    earlier = Bundle.load(start)
    samples = prepare(spec, encoder=earlier.encoder, extend=True, **sources)
    name = earlier.details.get("run", {}).get("model", earlier.model.name)
    origin = {"model": name, "start": read_manifest(start).digest}
    return samples, lambda: grown_model(earlier, samples), origin


def _finished_details(out: Path, run: dict[str, Any]) -> bytes | None:
    """The details of this very run's bundle, or None if `out` is free. Anything else is refused."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return None
    if not (out / BUNDLE_MANIFEST).exists():
        raise DinError(f"{out} already exists, and is not a bundle. Choose another --out.")
    details = read_manifest(out).details
    if (found := details.get("run", {})) != run:
        key = next(key for key in [*run, *found] if found.get(key, ...) != run.get(key, ...))
        raise DinError(
            f"{out} is a finished bundle that differs in its {key}. Choose another --out; to go "
            f"on from it, add --from {out}."
        )
    return json.dumps(details).encode()


def _save(
    trained: Trained, samples: Samples, run: dict[str, Any], out: Path, folder: RunFolder
) -> bytes:
    with folder.placement.local():
        test = measure(samples.test, predict(trained.model, samples.test))
    details = {
        "run": run,
        "best_epoch": trained.best_epoch,
        "val_gauc": trained.val_gauc,
        "test": test,
        "history": trained.history,
    }
    # A killed run leaves its draft, and the lock says that no other run is writing.
    for stale in out.parent.glob(f".{glob.escape(out.name)}.????????.partial"):
        shutil.rmtree(stale, ignore_errors=True)
    Bundle(trained.model, samples.encoder, details).save(out)
    return json.dumps(details).encode()


def _clear(folder: RunFolder) -> None:
    """Removes the loop's own files, and then the folder unless someone put more there."""
    if folder.placement.is_writer:
        with suppress(OSError):
            for name in (CHECKPOINT, MANIFEST, ".lock"):
                (folder.path / name).unlink(missing_ok=True)
            folder.path.rmdir()
