"""Files and folders that appear whole or not at all, even on a full disk or after `kill -9`."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from din_plugin.errors import DinError


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yields a path to write, with the same suffix, which replaces `path` if the block ends well.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_file(Path(folder, "note.txt")) as draft:
    ...         _ = draft.write_text("whole")
    ...     os.listdir(folder)
    ['note.txt']
    """
    target = Path(path)
    with _workspace(target) as workspace:
        draft = workspace / target.name
        yield draft
        _flush(draft)
        os.replace(draft, target)


@contextmanager
def atomic_folder(path: str | Path, *, replace: bool = False) -> Iterator[Path]:
    """Yields an empty folder to fill, which becomes `path` if the block ends well.

    A folder with files in it is refused unless `replace` is set. Replacing takes two renames: a
    kill between them leaves `path` absent, and the old folder in a hidden one beside it.
    """
    target = Path(path).absolute()
    if target.is_file() or (not replace and target.is_dir() and any(target.iterdir())):
        raise DinError(f"{path} already exists. Remove it or choose another place.")
    with _workspace(target) as workspace:
        draft, old = workspace / "new", workspace / "old"
        draft.mkdir()
        yield draft
        for entry in [*draft.rglob("*"), draft]:
            _flush(entry)
        if replace and target.exists():
            os.rename(target, old)
        try:
            os.replace(draft, target)
        except BaseException:
            if old.exists():
                os.rename(old, target)
            raise


def write_text(path: str | Path, text: str) -> None:
    """Writes UTF-8 text through `atomic_file`."""
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def _workspace(target: Path) -> Iterator[Path]:
    # Beside the target, because a rename is atomic only within one file system.
    workspace = target.parent / f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial"
    try:
        workspace.mkdir(parents=True)
        yield workspace
        _flush(target.parent)
    except OSError as error:
        raise DinError(
            f"Could not write {target}: {error.strerror or error}. "
            "Check the free space and the permissions there, then run again."
        ) from error
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _flush(path: Path) -> None:
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
