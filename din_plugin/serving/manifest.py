"""A bundle's `bundle.json`: its format, its details and a checksum for each of its files."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import pooch

from din_plugin import __version__
from din_plugin.errors import DinError

BUNDLE_FORMAT = 1
BUNDLE_MANIFEST = "bundle.json"
MAX_MANIFEST_BYTES = 16 << 20


class Manifest(NamedTuple):
    """`digest` identifies the bundle's model and encoder, wherever the folder is."""

    details: dict[str, Any]
    digest: str


def write_manifest(folder: Path, details: dict[str, Any]) -> None:
    """Describes the files that are in `folder`."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): pooch.file_hash(str(path)) for path in paths}
    record = {"format": BUNDLE_FORMAT, "release": __version__, "details": details, "files": files}
    try:
        text = json.dumps(record, indent=1)
    except TypeError as error:
        raise DinError(f"A bundle's `details` must be plain JSON values: {error}.") from None
    (folder / BUNDLE_MANIFEST).write_text(text, "utf-8")


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a bundle that this release can read, and whose files are all intact."""
    path = folder / BUNDLE_MANIFEST
    if not path.is_file():
        raise DinError(
            f"{folder} is not a bundle: it has no {BUNDLE_MANIFEST}. Give the folder that "
            "`din train` wrote, or run that again if it did not finish."
        )
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise _damaged(folder, f"{BUNDLE_MANIFEST} is over 16 MB")
        record = json.loads(path.read_text("utf-8"))
        if record["format"] > BUNDLE_FORMAT:
            raise DinError(
                f"The bundle {folder} has format {record['format']}, and this release reads up "
                f"to format {BUNDLE_FORMAT}. Upgrade din-plugin."
            )
        for name, checksum in record["files"].items():
            _verify(folder, name, checksum)
        digest = hashlib.sha256(json.dumps(record["files"]).encode()).hexdigest()
        return Manifest(dict(record["details"]), digest)
    except DinError:
        raise
    except OSError as error:
        raise DinError(f"Could not read {error.filename}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _damaged(folder, f"{BUNDLE_MANIFEST} cannot be read") from None


def _verify(folder: Path, name: str, checksum: str) -> None:
    inside = not Path(name).is_absolute() and ".." not in Path(name).parts
    if not inside or not (folder / name).is_file():
        raise _damaged(folder, f"{name!r} is missing")
    if pooch.file_hash(str(folder / name)) != checksum:
        raise _damaged(folder, f"{name!r} has changed since it was written")


def _damaged(folder: Path, problem: str) -> DinError:
    return DinError(
        f"The bundle {folder} is damaged: {problem}. Restore it from a copy, or train again."
    )
