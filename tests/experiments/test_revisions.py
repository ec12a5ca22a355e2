"""Runs that an earlier release began with its own `din-plus` open, and go on with that model."""

import numpy as np
import pytest

from din_plugin.experiments import Settings, bundling, catalogue, compare
from din_plugin.experiments.runs import digest

QUICK = {"epochs": 1, "jit": False}


@pytest.fixture
def first_release(monkeypatch):
    monkeypatch.setitem(
        catalogue.BUILT_IN, "din-plus", catalogue.BUILT_IN["din-plus"].as_stamped({})
    )
    return monkeypatch


def layer_names(model):
    return {layer.name for layer in model.layers}


def test_a_comparison_keeps_the_revision_it_began_with(first_release, samples, tmp_path):
    old = compare(samples, ["din-plus"], out=tmp_path, verbose=False, **QUICK)
    weights = old.model("din-plus").get_weights()
    assert "revision" not in old.results["models"]["din-plus"]
    assert (tmp_path / "models" / "din-plus" / f"seed0-{digest([{}, ''])}").is_dir()
    first_release.undo()

    beside = compare(samples, ["lr"], out=tmp_path, verbose=False, **QUICK)
    for ours, theirs in zip(beside.model("din-plus").get_weights(), weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    more = compare(samples, ["din-plus"], out=tmp_path, seeds=2, verbose=False, **QUICK)
    assert "affinity_0" in layer_names(more.model("din-plus", seed=1))
    assert "next_event_0" in layer_names(catalogue.find_model("din-plus").build(samples))


@pytest.mark.slow
def test_a_bundle_keeps_the_revision_it_began_with(first_release, shop_folder, tmp_path):
    def train():
        options = {"settings": Settings(**QUICK), "data": shop_folder}
        return bundling.train_bundle("shop", tmp_path / "bundle", **options)

    def crash(*arguments):
        raise KeyboardInterrupt

    first_release.setattr(bundling, "_save", crash)
    with pytest.raises(KeyboardInterrupt):
        train()
    first_release.undo()
    details = train()
    assert "affinity_0" in layer_names(bundling.Bundle.load(tmp_path / "bundle").model)
    assert train() == details
