import numpy as np
import pytest

from din_plugin import DinError
from din_plugin.data import batching

import tensorflow as tf
from deepctr import models

from tests.data.logs import assert_same_inputs


def joined(batches):
    inputs, labels = zip(*batches, strict=True)
    return np.column_stack(
        [np.concatenate([np.hstack(list(x.values())) for x in inputs]), np.concatenate(labels)]
    )


def test_batches_are_a_function_of_their_arguments(rich, monkeypatch):
    def run(**options):
        return joined(rich.train.batches(16, **options))

    np.testing.assert_array_equal(run(epoch=2), joined([rich.train.arrays(2)]))
    shuffled = run(shuffle=True, seed=1, epoch=2)
    assert sorted(map(tuple, shuffled)) == sorted(map(tuple, run(epoch=2)))
    assert (shuffled != run(shuffle=True, seed=2, epoch=2)).any()
    monkeypatch.setattr(batching, "_CHUNK_CELLS", 2000)
    np.testing.assert_array_equal(shuffled, run(shuffle=True, seed=1, epoch=2))


def test_shards_get_every_row_once_in_equally_many_batches(rich):
    shards = [list(rich.train.batches(7, True, shard=(i, 3))) for i in range(3)]
    together = joined(batch for shard in shards for batch in shard)
    assert sorted(map(tuple, together)) == sorted(map(tuple, joined([rich.train.arrays()])))
    for rows in range(3, 40):
        sizes = [batching.batch_sizes(rows, 4, (i, 3)) for i in range(3)]
        assert len({len(each) for each in sizes}) == 1
        assert sum(map(sum, sizes)) == rows
        assert all(1 <= size <= 4 for each in sizes for size in each)
    with pytest.raises(DinError, match="0 <= index < count"):
        rich.train.batches(4, shard=(2, 2))


def test_the_dataset_gives_the_same_batches(rich):
    options = {"shuffle": True, "seed": 3, "epoch": 1, "shard": (1, 2)}
    expected, dataset = list(rich.train.batches(25, **options)), rich.train.dataset(25, **options)
    assert len(dataset) == len(expected)
    assert dataset.element_spec[0]["hist_tags"] == tf.TensorSpec((None, 12), tf.int32)
    for (x, y), (inputs, labels) in zip(dataset.as_numpy_iterator(), expected, strict=True):
        assert_same_inputs({name: x[name] for name in inputs}, inputs)
        np.testing.assert_array_equal(y, labels)


def test_counts_match_the_rows(rich):
    x, expected = rich.train.arrays()[0], {}
    for column in rich.columns():
        if x[column.name].dtype == np.int32:
            ids = x[column.name][x[column.name] > 0]
            found = np.bincount(ids, minlength=column.vocabulary_size)
            expected[column.embedding_name] = expected.get(column.embedding_name, 0) + found
    assert_same_inputs(rich.counts(), expected)


@pytest.mark.parametrize("name", ["DIN", "WDL", "DeepFM", "PNN"])
def test_stock_models_take_the_columns_and_batches(rich, name):
    columns = rich.columns(4)
    assert rich.history_features == ["item", "category"]
    second = {"DIN": [rich.history_features], "PNN": []}.get(name, [columns])
    x, y = next(rich.train.batches(8))
    scores = getattr(models, name)(columns, *second)(x).numpy()
    assert scores.shape == (len(y), 1)
    assert np.isfinite(scores).all()
