"""`prepare`: from a spec and its data to samples, through a cache keyed by content."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import FileLock

from din_plugin.atomic import atomic_folder
from din_plugin.data.build import build
from din_plugin.data.database import Database, connect
from din_plugin.data.encoder import Encoder
from din_plugin.data.files import File, Tabular, cache_folder, find, given, locate
from din_plugin.data.samples import Samples
from din_plugin.data.shop import simulate_shop
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.spec_files import load_spec
from din_plugin.data.store import Store
from din_plugin.data.summary import describe
from din_plugin.data.timeline import TEST, VALIDATION
from din_plugin.errors import DinError

_WORK = ".work-"


def prepare(
    spec: FeatureSpec | str | Path,
    data: str | Path | None = None,
    *,
    events: Tabular | None = None,
    items: Tabular | None = None,
    users: Tabular | None = None,
    encoder: Encoder | None = None,
    extend: bool = False,
    download: bool = False,
) -> Samples:
    """Builds a spec's samples, or reopens them from `$DIN_CACHE_DIR`.

    Args:
        spec: A spec, its file, or the name of a shipped one.
        data: The folder with the files. By default, the spec file's folder or the current one.
        events, items, users: DataFrames or files to use in place of the spec's paths.
        encoder: An earlier encoder to use instead of fitting one, so that its model still fits.
        extend: Adds new training ids to the end of `encoder`'s vocabularies. Old ids keep their
            rows, and the model's tables must grow to match.
        download: Allows fetching missing files from the addresses in the spec.

    >>> inputs, labels = next(prepare("shop").train.batches(4))
    >>> inputs["hist_item"].shape, labels.tolist()
    ((4, 30), [1.0, 0.0, 1.0, 0.0])
    """
    spec = load_spec(spec)
    tables = {"events": events, "items": items, "users": users}
    if spec.simulated and data is None:
        shop = simulate_shop()
        tables = {key: getattr(shop, key) if own is None else own for key, own in tables.items()}
    folder = Path(data).expanduser() if data is not None else spec._folder or Path()
    root = cache_folder().absolute() / "samples"
    try:
        root.mkdir(parents=True, exist_ok=True)
        _sweep(root)
        with tempfile.TemporaryDirectory(dir=root, prefix=_WORK) as work, connect(Path(work)) as db:
            files = _files(db, spec, tables, folder, download)
            entry = root / _key(spec, files, encoder, extend)
            with FileLock(f"{entry}.lock"):
                try:
                    return _open(entry, spec)
                except (OSError, ValueError, KeyError):
                    # Absent or damaged: either way it can be built again.
                    for stale in [entry, *root.glob(f".{entry.name}.*")]:
                        shutil.rmtree(stale, ignore_errors=True)
                with atomic_folder(entry) as draft:
                    _write(db, spec, files, draft, encoder, extend)
                return _open(entry, spec)
    except OSError as error:
        raise DinError(
            f"Could not use the cache in {root}: {error.strerror or error}. "
            "Set DIN_CACHE_DIR to a writable folder with free space."
        ) from error


def _sweep(root: Path) -> None:
    """Removes the scratch files of runs that were killed over a day ago."""
    for work in root.glob(f"{_WORK}*"):
        with suppress(OSError):
            if time.time() - work.stat().st_mtime > 86_400:
                shutil.rmtree(work)


def _files(
    db: Database, spec: FeatureSpec, tables: dict[str, Tabular | None], folder: Path, download: bool
) -> dict[str, list[File]]:
    files = {}
    for key, source in (("events", spec.log), ("items", spec.items), ("users", spec.users)):
        table = tables[key]
        if source and table is None:
            files[key] = locate(
                source, "samples" if source is spec.samples else key, folder, download
            )
        elif source and table is not None:
            files[key] = given(db, table, key)
        elif table is not None and not spec.simulated:
            raise DinError(f"`{key}=` was given, but the spec has no `{key}` section. Add one.")
    if spec.samples:
        for part, paths in ((VALIDATION, spec.samples.validation), (TEST, spec.samples.test)):
            found = find(paths, folder) if paths else []
            for file in found:
                if file.path in (other.path for other in files["events"]):
                    raise DinError(f"{file.label} is in two splits. Narrow the paths in `samples`.")
            files["events"] += [file._replace(part=part) for file in found]
    return files


@cache
def _code_digest() -> str:
    """Changes with this package's source, so that no release reads another's cache."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _key(
    spec: FeatureSpec, files: dict[str, list[File]], encoder: Encoder | None, extend: bool
) -> str:
    paths = {key: {"path"} for key in ("events", "samples", "items", "users")}
    content = [
        _code_digest(),
        spec.model_dump(mode="json", exclude={"name": True, "width": True, **paths}),
        [[(f.digest(), f.part, f.path.suffix) for f in found] for found in files.values()],
        encoder and [encoder.digest(), extend],
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def _write(
    db: Database,
    spec: FeatureSpec,
    files: dict[str, list[File]],
    folder: Path,
    earlier: Encoder | None,
    extend: bool,
) -> None:
    store = Store(folder)
    encoder, account = build(db, spec, files, store, earlier, extend)
    encoder.save(folder / "encoder")
    manifest = {"arrays": store.shapes, "summary": account | describe(store, encoder)}
    (folder / "samples.json").write_text(json.dumps(manifest), "utf-8")


def _open(folder: Path, spec: FeatureSpec) -> Samples:
    manifest = json.loads((folder / "samples.json").read_text("utf-8"))
    store = Store(folder, manifest["arrays"])
    # Mapping every array now finds a cut-off file, and survives a later clearing of the cache.
    for name in store.shapes:
        store[name]
    summary = {"name": spec.name, "simulated": bool(spec.simulated), **manifest["summary"]}
    return Samples(store, replace(Encoder.load(folder / "encoder"), spec=spec), summary)
