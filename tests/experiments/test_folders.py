import numpy as np
import pytest

from din_plugin import DinError
from din_plugin.experiments import open_folder
from din_plugin.experiments.devices import Placement
from din_plugin.experiments.runs import model_folder


def opened(path, **identity):
    return open_folder(path, identity, Placement())


def test_two_runs_cannot_share_a_folder(tmp_path):
    with opened(tmp_path), pytest.raises(DinError, match="Another run"), opened(tmp_path):
        pass
    with opened(tmp_path) as folder:
        assert folder.path == tmp_path


def test_other_settings_are_refused_and_named(tmp_path):
    with opened(tmp_path, epochs=2) as folder:
        folder.write_json("results.json", [1])
    with pytest.raises(DinError, match="epochs is 2, not 3"), opened(tmp_path, epochs=3):
        pass
    with opened(tmp_path, epochs=2) as folder:
        assert folder.read_json("results.json") == [1]


def test_results_of_unknown_origin_are_left_alone(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(DinError, match="unknown origin"), opened(tmp_path):
        pass
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DinError, match="as the output folder"), opened(tmp_path / "file"):
        pass


@pytest.mark.parametrize("kept", [0, 3, 200, -10])
def test_a_cut_off_file_is_reported(tmp_path, kept):
    with opened(tmp_path) as folder:
        folder.write_arrays("a.npz", {"a": np.arange(99)})
        file = tmp_path / "a.npz"
        file.write_bytes(file.read_bytes()[:kept])
        with pytest.raises(DinError, match=r"a\.npz is damaged"):
            folder.read_arrays("a.npz")


def test_every_model_name_gets_its_own_folder_inside(tmp_path):
    names = ["din", "DIN", "../din", "a/b", "a:b", "..", "", "x" * 300]
    with opened(tmp_path) as folder:
        paths = {model_folder(folder, name).path.resolve() for name in names}
    assert len(paths) == len(names)
    assert {path.parent for path in paths} == {tmp_path / "models"}
