import numpy as np
import pytest

from din_plugin import gauc
from din_plugin.experiments.breakdown import calibration, slice_gaucs
from din_plugin.experiments.significance import differences

USERS = np.repeat(np.arange(400), 4)
LABELS = np.tile([1, 0, 0, 0], 400)


def scores(skill, seed):
    return skill * LABELS + np.random.default_rng(seed).normal(size=len(LABELS))


def test_the_interval_agrees_with_the_paired_standard_error():
    good, poor = scores(1.5, 0), scores(0.5, 0)
    (pair,) = differences(LABELS, USERS, {"poor": [poor], "good": [good]})
    wins = [(s.reshape(-1, 4)[:, :1] > s.reshape(-1, 4)[:, 1:]).mean(1) for s in (good, poor)]
    gaps = wins[0] - wins[1]
    margin = 1.96 * gaps.std() / np.sqrt(len(gaps))
    assert (pair["model"], pair["versus"], pair["noise"]) == ("good", "poor", False)
    assert pair["difference"] == pytest.approx(gaps.mean())
    assert pair["low"] == pytest.approx(gaps.mean() - margin, abs=margin / 8)
    assert pair["high"] == pytest.approx(gaps.mean() + margin, abs=margin / 8)


def test_equally_good_models_are_mostly_called_noise():
    pairs = differences(LABELS, USERS, {str(seed): [scores(1, seed)] for seed in range(12)})
    assert len(pairs) == 66
    assert np.mean([pair["noise"] for pair in pairs]) > 0.85


def test_a_gap_smaller_than_the_spread_over_seeds_is_noise():
    erratic = [scores(4, 0), scores(0.3, 0)]
    (pair,) = differences(LABELS, USERS, {"erratic": erratic, "steady": [scores(0.6, 0)] * 2})
    assert pair["low"] > 0
    assert pair["noise"]


def test_slices_cover_every_user_once(samples):
    test = samples.test
    guesses = np.random.default_rng(0).random(len(test))
    parts = slice_gaucs(test, test.history_lengths, {"model": [guesses]})
    assert sum(part["users"] for part in parts) == len(np.unique(test.users))
    for part in parts:
        rows = (part["from"] <= test.history_lengths) & (test.history_lengths <= part["to"])
        assert part["gauc"]["model"] == gauc(test.labels[rows], guesses[rows], test.users[rows])


def test_calibration_undoes_the_sampling_of_negatives():
    labels = np.tile([1] + [0] * 10, 10)
    bins = calibration(labels, np.full(110, 0.5, np.float32), odds=1 / 10)
    assert bins["predicted"] == pytest.approx(bins["observed"])
