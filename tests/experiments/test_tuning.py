import math

import pytest

from din_plugin.experiments import Settings
from din_plugin.experiments.catalogue import find_model
from din_plugin.experiments.tuning import tune


def peak_at(option, best):
    return lambda options: 0.8 - 0.001 * math.log10(options[option] / best) ** 2


@pytest.mark.parametrize("best", [2e-5, 1e-4, 3e-4, 3e-3, 1e-2, 5e-2])
def test_six_trials_come_within_a_factor_of_three(best):
    found = tune(find_model("wdl"), Settings(), 6, peak_at("l2", best))
    assert 1 / 3 < found["options"]["l2"] / best < 3
    assert len({str(trial["options"]) for trial in found["trials"]}) == 6


@pytest.mark.parametrize(("best", "edges"), [(1e-3, []), (10, ["l2"]), (1e-9, ["l2"])])
def test_a_best_value_at_an_edge_is_flagged(best, edges):
    assert tune(find_model("wdl"), Settings(), 6, peak_at("l2", best))["edges"] == edges


def test_the_first_strength_is_the_default_for_the_batch_size():
    def first(batch_size):
        found = tune(find_model("din"), Settings(batch_size=batch_size), 1, lambda _: 0.5)
        return found["options"]["strength"]

    assert first(128) == pytest.approx(8 * first(1024), rel=0.01)


def test_a_longer_search_repeats_and_tries_stock_softmax_first():
    searches = [tune(find_model("deepctr-din"), Settings(), 9, peak_at("l2", 1e-2)) for _ in "ab"]
    assert searches[0] == searches[1]
    assert searches[0]["trials"][0]["options"]["att_weight_normalization"] is True


def test_a_diverged_trial_never_wins():
    found = tune(find_model("wdl"), Settings(), 6, lambda o: None if o["l2"] < 0.01 else 0.4)
    assert found["options"]["l2"] >= 0.01
