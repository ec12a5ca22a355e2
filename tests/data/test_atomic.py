import errno
import subprocess
import sys

import pytest

from din_plugin import DinError
from din_plugin.atomic import atomic_file, atomic_folder, write_text


def test_a_full_disk_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(DinError, match="No space left"), atomic_file(tmp_path / "a.txt") as draft:
        draft.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_a_folder_is_replaced_only_on_request(tmp_path):
    write_text(tmp_path / "out" / "old", "")
    with pytest.raises(DinError, match="already exists"), atomic_folder(tmp_path / "out"):
        pass
    with atomic_folder(tmp_path / "out", replace=True) as draft:
        (draft / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "out"]


def test_a_killed_writer_leaves_no_folder(tmp_path):
    script = (
        "import os, sys; from din_plugin.atomic import atomic_folder\n"
        "with atomic_folder(sys.argv[1]) as draft:\n"
        "    (draft / 'half').touch(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -9
    assert not (tmp_path / "out").exists()
