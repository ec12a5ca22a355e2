"""An output folder: held by one run at a time, and only ever for one spec and its settings."""

from __future__ import annotations

import glob
import io
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from din_plugin.atomic import atomic_file
from din_plugin.data import Samples
from din_plugin.errors import DinError
from din_plugin.experiments.devices import Placement
from din_plugin.experiments.settings import Settings
from din_plugin.experiments.sharing import from_writer

FOLDER_FORMAT = 1
MANIFEST = "run.json"
_OUR_NAMES = ("results.json", "report.html", "checkpoint.npz", "models")


@dataclass(frozen=True)
class RunFolder:
    """Files that appear whole or not at all. With several workers, all make the same calls, and
    only the writer's disk is used."""

    path: Path
    placement: Placement

    def __truediv__(self, name: str) -> RunFolder:
        return RunFolder(self.path / name, self.placement)

    def read_json(self, name: str) -> Any:
        """The file's content, or None if there is no such file."""
        return self._read(name, json.loads)

    def read_arrays(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays of an `.npz` file, or None if there is no such file."""
        return self._read(name, lambda content: dict(np.load(io.BytesIO(content))))

    def write_json(self, name: str, content: Any) -> None:
        self.write_text(name, json.dumps(content, indent=1, allow_nan=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        self._write(name, lambda file: file.write(text.encode()))

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        def fill(file: BinaryIO) -> None:
            # NumPy 1's `savez` leaves its archive open on a full disk, and complains at exit.
            with zipfile.ZipFile(file, "w") as archive:
                for key, array in arrays.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

        self._write(name, fill)

    def _read(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        path = self.path / name

        def load() -> bytes | None:
            try:
                return path.read_bytes() if path.exists() else None
            except OSError as error:
                raise DinError(f"Could not read {path}: {error.strerror}.") from error

        content = from_writer(self.placement, load)
        try:
            return None if content is None else parse(content)
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise DinError(f"{path} is damaged. Delete it, and run again to remake it.") from None

    def _write(self, name: str, fill: Callable[[BinaryIO], Any]) -> None:
        def save() -> None:
            # A killed run leaves its draft, and the lock says that no other run is writing.
            for stale in self.path.glob(f".{glob.escape(name)}.*.partial"):
                shutil.rmtree(stale, ignore_errors=True)
            with atomic_file(self.path / name) as draft, draft.open("wb") as file:
                fill(file)

        from_writer(self.placement, save)


def identify(
    samples: Samples, settings: Settings, placement: Placement, **more: Any
) -> dict[str, Any]:
    """Whatever decides a run's result, for `open_folder`. `more` adds plain values of your own."""
    return {
        "spec": samples.spec.to_dict(),
        "data": samples.fingerprint,
        **asdict(settings),
        "replicas": placement.replicas,
        **more,
    }


@contextmanager
def open_folder(
    path: str | Path, identity: Mapping[str, Any], placement: Placement
) -> Iterator[RunFolder]:
    """Locks a folder, which must be new or have been opened with the same `identity` before."""
    folder = RunFolder(Path(path).expanduser(), placement)
    wanted = json.loads(json.dumps({"format": FOLDER_FORMAT, **identity}))
    with ExitStack() as held:
        from_writer(placement, lambda: _lock(folder.path, held))
        if (found := folder.read_json(MANIFEST)) is None:
            folder.write_json(MANIFEST, wanted)
        elif found != wanted:
            raise DinError(
                f"{path} holds another run: {_difference(found, wanted)}. "
                "Choose another --out, or delete that folder."
            )
        # A worker on other data would train on without any error, so the check is for all.
        if placement.workers > 1 and folder.read_json(MANIFEST) != wanted:
            raise DinError("This worker's data or settings differ from the first worker's.")
        yield folder


def _lock(path: Path, held: ExitStack) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
        held.enter_context(FileLock(path / ".lock", timeout=0))
    except Timeout:
        raise DinError(
            f"Another run is using {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise DinError(
            f"Could not use {path} as the output folder: {error.strerror}. Choose another --out."
        ) from error
    foreign = [name for name in _OUR_NAMES if (path / name).exists()]
    if foreign and not (path / MANIFEST).exists():
        raise DinError(
            f"{path} already has a {foreign[0]!r} of unknown origin. Choose another --out."
        )


def _difference(found: Any, wanted: dict[str, Any]) -> str:
    found = found if isinstance(found, dict) else {}
    key = next(k for k in [*wanted, *found] if found.get(k, ...) != wanted.get(k, ...))
    if key in ("spec", "data"):
        return f"its {key} is different"
    return f"its {key} is {found.get(key)!r}, not {wanted.get(key)!r}"
