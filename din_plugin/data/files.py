"""Finding a source's files: on disk, at their makers on request, or from a DataFrame."""

from __future__ import annotations

import glob
import hashlib
import os
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd
import pooch
import pyarrow as pa
import pyarrow.parquet as pq

from din_plugin.atomic import atomic_file
from din_plugin.data.database import Database
from din_plugin.data.sections import Download, Source
from din_plugin.errors import DinError

Tabular: TypeAlias = pd.DataFrame | str | Path


class File(NamedTuple):
    """A file to read. `label` names it in errors; `part` is its split, if it has one."""

    path: Path
    label: str
    part: int = 0
    from_frame: bool = False

    def digest(self) -> str:
        try:
            return pooch.file_hash(str(self.path))
        except OSError as error:
            raise DinError(f"Could not read {self.label}: {error.strerror}.") from None


def cache_folder() -> Path:
    """Where prepared samples and downloads are kept."""
    return Path(os.environ.get("DIN_CACHE_DIR") or pooch.os_cache("din-plugin")).expanduser()


def find(patterns: str | list[str], folder: Path) -> list[File]:
    """The files that paths or globs name, in order. Each must match something."""
    paths: list[Path] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        pattern = os.path.expanduser(pattern)
        exact = folder / pattern
        names = [pattern] if exact.is_file() else glob.glob(pattern, root_dir=folder)
        matches = [folder / name for name in sorted(names) if (folder / name).is_file()]
        if not matches:
            raise DinError(
                f"There is no file {exact}. Check the path, or name the folder that holds "
                "the files with --data (`data=` in Python)."
            )
        paths += matches
    return [File(path.absolute(), str(path)) for path in dict.fromkeys(paths)]


def locate(source: Source, key: str, folder: Path, download: bool) -> list[File]:
    """A source's files in `folder`, or else its earlier or newly requested download."""
    if source.path is None:
        raise DinError(f"`{key}.path` is missing. Add it, or pass a DataFrame to `prepare`.")
    try:
        return find(source.path, folder)
    except DinError as error:
        if source.download is None:
            raise
        path = _download_path(source.download)
        if not path.is_file():
            if not download:
                hint = f"Or pass --download (`download=True`) to fetch {source.download.url}."
                raise DinError(f"{error} {hint}") from None
            _fetch(source.download, path)
        return [File(path, str(path))]


def given(db: Database, table: Tabular, name: str) -> list[File]:
    """A DataFrame, path or glob from the caller as files, so that one reader serves them all."""
    if isinstance(table, str | Path):
        return find(str(table), Path())
    if not isinstance(table, pd.DataFrame):
        raise DinError(f"`{name}` is a {type(table).__name__}. Pass a pandas DataFrame or a path.")
    label, path = f"The {name} DataFrame", db.folder / f"{uuid.uuid4().hex}.parquet"
    frame = table.reset_index() if set(table.index.names) - {None, *table.columns} else table
    names = [str(column) for column in frame.columns]
    if not names or len({name.lower() for name in names}) < len(names):
        raise DinError(f"{label} needs columns with distinct names; it has {names}.")
    arrays = [_as_arrow(frame.iloc[:, i]) for i in range(len(names))]
    with path.open("wb") as stream:
        pq.write_table(pa.table(arrays, names), stream)
    return [File(path, label, from_frame=True)]


def _as_arrow(column: pd.Series) -> pa.Array:
    """A column in its own type, or as text if its values are mixed or of an unusual type."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(column, from_pandas=True)
        kind = getattr(array.type, "value_type", array.type)
        if not isinstance(kind, pa.BaseExtensionType | pa.StructType):
            return array
    return pa.array([str(value) for value in column], pa.string(), column.isna().to_numpy())


def _download_path(download: Download, whole: bool = False) -> Path:
    key = hashlib.sha256(f"{download.url} {download.checksum}".encode()).hexdigest()[:16]
    name = Path(download.url if whole or not download.member else download.member).name
    return cache_folder().absolute() / "downloads" / key / name


def _fetch(download: Download, path: Path) -> None:
    whole = _download_path(download, whole=True)
    try:
        pooch.retrieve(download.url, download.checksum, whole.name, whole.parent)
        if download.member:
            with zipfile.ZipFile(whole) as archive:
                member = archive.getinfo(download.member)
                with atomic_file(path) as draft:
                    member.filename = draft.name
                    archive.extract(member, draft.parent)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        whole.unlink(missing_ok=True)
        raise DinError(
            f"Could not download {download.url}: {error}. "
            "Try again, or fetch it yourself and name its folder with --data."
        ) from None
