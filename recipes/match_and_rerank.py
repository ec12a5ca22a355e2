"""A two-tower matcher proposes candidates, and DIN re-ranks them. Prints recall and NDCG.

python recipes/match_and_rerank.py                  # the simulated shop
python recipes/match_and_rerank.py amazon-beauty --data DIR
"""

import argparse

import numpy as np
import pandas as pd

import din_plugin
from din_plugin.experiments import Progress, Settings, train
from din_plugin.models.adapt import with_counts
from din_plugin.serving.matching import Matcher
from din_plugin.serving.shortlists import Shortlists

from tensorflow import keras

TOP = 10
SHARES = np.linspace(0, 1, 11)


def best_blend(matched: Shortlists, reranked: Shortlists) -> tuple[float, float]:
    """The highest NDCG of any blend of the two scores, and the ranker's share in that blend."""
    return max((matched.blended(reranked, s).quality(TOP)["ndcg"], s) for s in SHARES)


def train_on_candidates(
    ranker: keras.Model, training: Shortlists, validation: Shortlists, epochs: int
) -> None:
    """Goes on training on the matcher's lists, until validation NDCG stops rising."""
    ranker.compile(din_plugin.LazyAdam(), "binary_crossentropy")
    best, weights = -1.0, ranker.get_weights()
    for epoch in range(epochs):
        pairs = training.pairs(negatives=3, seed=epoch)
        ranker.fit(pairs.dataset(512, shuffle=True, epoch=epoch), verbose=0)
        ndcg, _ = best_blend(validation, validation.reranked(ranker, only_hits=True))
        Progress("on candidates").say(f"epoch {epoch + 1}, best validation NDCG {ndcg:.4f}")
        if ndcg <= best:
            break
        best, weights = ndcg, ranker.get_weights()
    ranker.set_weights(weights)


def report(orders: dict[str, list[Shortlists]], k: int) -> pd.DataFrame:
    """A row for each order of the validation and test shortlists. The matcher's comes first."""
    before, rows = next(iter(orders.values()))[1].gains(TOP), {}
    for name, (validation, test) in orders.items():
        change = test.gains(TOP) - before
        rows[name] = {
            f"validation ndcg@{TOP}": validation.quality(TOP)["ndcg"],
            f"recall@{k}": test.quality(k)["recall"],
            **{f"{measure}@{TOP}": value for measure, value in test.quality(TOP).items()},
            "ndcg change": change.mean(),
            "± (95%)": 1.96 * change.std() / np.sqrt(len(change)),
        }
    return pd.DataFrame(rows).T


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    """Trains both stages, and prints and returns the table. Test rows decide nothing."""
    parser = argparse.ArgumentParser(description="Match with two towers, and re-rank with DIN.")
    parser.add_argument("spec", nargs="?", default="shop")
    parser.add_argument("--data", help="the folder with the data files")
    parser.add_argument("--k", type=int, default=100, help="candidates for each event")
    parser.add_argument("--epochs", type=int, default=8, help="the most for each stage")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    samples, epochs = din_plugin.prepare(options.spec, options.data), options.epochs

    matcher = Matcher(samples, seed=options.seed)
    recalls = matcher.train(epochs, options.k)
    Progress("matcher").say(f"validation recall by epoch {np.round(recalls, 3)}")
    matched = [matcher.shortlists(split, options.k) for split in (samples.validation, samples.test)]
    orders = {"matcher": matched}

    # The default strength was chosen against random negatives, and these are near misses.
    columns = with_counts(samples.columns(), samples.counts(), strength=0.5)
    ranker = din_plugin.DIN(
        columns,
        samples.history_features,
        att_weighting="softmax",
        att_recency=True,
        seed=options.seed,
    )
    train(ranker, samples, Settings(epochs), seed=options.seed, progress=Progress("uniform"))
    orders["DIN, uniform negatives"] = [m.reranked(ranker, only_hits=True) for m in matched]
    train_on_candidates(ranker, matcher.shortlists(samples.train, options.k), matched[0], epochs)
    orders["DIN, matcher's lists"] = [m.reranked(ranker, only_hits=True) for m in matched]

    for name, reranked in list(orders.items())[1:]:
        _, share = best_blend(matched[0], reranked[0])
        blends = [m.blended(r, share) for m, r in zip(matched, reranked, strict=True)]
        orders[f"{1 - share:.1f} matcher + {share:.1f} {name}"] = blends

    table = report(orders, options.k)
    simulated = " (simulated)" if samples.spec.simulated else ""
    print(f"{samples.spec.name}{simulated}: {len(matched[1].rows):,} test events")
    print(table.to_string(float_format="%.4f"))
    return table


if __name__ == "__main__":
    main()
