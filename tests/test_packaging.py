import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import din_plugin

ROOT = Path(__file__).parents[1]


def test_every_public_name_resolves_and_is_documented():
    for name in set(din_plugin.__all__) - {"layers"}:
        assert getattr(din_plugin, name).__doc__, name


@pytest.mark.slow
def test_the_wheel_adds_one_name_and_runs_the_main_job_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "runs", "build")
    )
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["din_plugin"]
    shipped = {path.name for path in (site / "din_plugin/feature_specs").glob("*.yaml")}
    assert shipped == {path.name for path in (ROOT / "feature_specs").glob("*.yaml")}

    code = "import din_plugin.cli as cli; print(cli.__file__); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "compare", "--epochs", "1", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert str(site) in done.stdout
    assert (tmp_path / "out/report.html").stat().st_size
