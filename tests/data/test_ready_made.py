import pandas as pd
import pytest

from din_plugin import DinError
from din_plugin.data import FeatureSpec, prepare

from tests.data.logs import assert_same_inputs

ROWS = pd.DataFrame(
    {
        "user": ["a", "b", "c"],
        "item": ["x", "y", "z"],
        "shelf": ["s", "t", "s"],
        "click": [1, 0, 1],
        "seen": [["w", "y", "z"], [], ["x"]],
        "shelves": [["q", "t", "s"], [], ["s"]],
        "paid": [[9.0, 1.0, 3.0], [], [2.0]],
    }
)
SPEC = FeatureSpec.from_dict(
    {
        "samples": {"path": "train.*", "validation": "valid.*", "test": "test.*"}
        | {"user": "user", "item": "item"},
        "label": "click",
        "candidate": {"item": {}, "shelf": {}},
        "behaviour": {
            "history": {
                "column": "seen",
                "maxlen": 2,
                "lists": {"shelf": "shelves"},
                "extra": {"paid": {"kind": "bucket", "boundaries": [2.5]}},
            }
        },
    }
)
LISTS = ["seen", "shelves", "paid"]


def joined(rows, mark):
    return rows.assign(**{c: [mark.join(map(str, each)) for each in rows[c]] for c in LISTS})


WRITERS = {
    "parquet": lambda rows, path: rows.to_parquet(path),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "csv": lambda rows, path: rows.to_csv(path),
    "txt": lambda rows, path: joined(rows[::-1], "|").to_csv(path),
}


def saved(folder, suffix="parquet", rows=ROWS):
    later = rows.assign(seen=[["new", "new", "x"], [], ["new"]])
    for name, part in (("train", rows), ("valid", later[:1]), ("test", later[1:])):
        WRITERS[suffix](part, folder / f"{name}.{suffix}")
    return folder


@pytest.mark.parametrize("suffix", WRITERS)
def test_histories_come_from_lists_or_text(tmp_path, suffix):
    samples = prepare(SPEC, saved(tmp_path, suffix))
    x, y = samples.train.arrays()
    assert y.tolist() == [1, 0, 1]
    assert x["hist_item"].tolist() == [[3, 4], [0, 0], [2, 0]]
    assert x["hist_shelf"].tolist() == [[3, 2], [0, 0], [2, 0]]
    assert x["hist_paid"].tolist() == [[2, 3], [0, 0], [2, 0]]
    assert samples.validation.arrays()[0]["hist_item"].tolist() == [[1, 2]]
    assert len(samples.test) == 2
    assert_same_inputs(samples.encoder.encode(ROWS), x)


def test_validation_is_taken_from_training_when_only_a_test_file_is_given(tmp_path):
    spec = SPEC.updated({"samples": {"validation": None}, "split": {"validation": 0.3}})
    samples = prepare(spec, saved(tmp_path))
    assert (len(samples.train), len(samples.validation), len(samples.test)) == (2, 1, 2)


def test_padded_lists_with_the_newest_first(tmp_path):
    rows = ROWS.assign(seen=["z y w", "0 0 0", "x 0 0"])
    behaviour = {"separator": " ", "padding": 0, "newest_first": True, "lists": None, "extra": None}
    spec = SPEC.updated({"behaviour": {"history": behaviour}})
    x, _ = prepare(spec, saved(tmp_path), events=rows).train.arrays()
    assert x["hist_item"].tolist() == [[3, 4], [0, 0], [2, 0]]


def test_sampled_negatives_avoid_the_history(tmp_path):
    spec = SPEC.updated({"label": None, "negatives": {"train": 20}})
    samples = prepare(spec, saved(tmp_path))
    drawn = samples.train.candidates()[(samples.train.users == 4) & (samples.train.labels == 0)]
    assert set(samples.encoder.items.raw_ids(drawn)) == {"y"}


def test_mistakes_are_refused(tmp_path):
    folder = saved(tmp_path)
    with pytest.raises(DinError, match=r"data row 3, column 'shelves'.*one value for each id"):
        prepare(SPEC, folder, events=ROWS.assign(shelves=[["q", "t", "s"], [], []]))
    with pytest.raises(DinError, match="two splits"):
        prepare(SPEC.updated({"samples": {"path": "t*"}}), folder)
    whole = SPEC.updated({"samples": {"validation": None, "test": None}})
    with pytest.raises(DinError, match="Set the behaviour's `separator`"):
        prepare(whole, events=joined(ROWS, "^"))
