"""Validation GAUC of `DINPlus` with one part changed at a time. Test rows are never read.

python -m benchmarks.defaults amazon-beauty --data DIR
python -m benchmarks.defaults ml-latest-small --data DIR --strengths 128 8192
"""

import argparse
from statistics import fmean

import din_plugin
from din_plugin.data import Samples
from din_plugin.experiments import Settings, train
from din_plugin.models.adapt import with_counts

from benchmarks import timing

CHANGES = {
    "The defaults": {},
    "No `next_event`": {"next_event": None},
    "Its term in the logit, without its loss": {"next_event": 0},
    "No L2 on the network": {"l2_reg_dnn": 0},
    "No embedding dropout": {"embedding_dropout": 0},
    "No recency in the attention": {"att_recency": False},
    "`DIN`'s initial scale": {"embedding_scale": None},
    "The last three together": {
        "embedding_dropout": 0,
        "att_recency": False,
        "embedding_scale": None,
    },
    "`DIN`'s larger networks": {"dnn_hidden_units": (256, 128, 64), "att_hidden_size": (80, 40)},
}


def best_gauc(
    samples: Samples, seed: int, batch: int = 512, strength: float | None = None, **options
) -> float:
    columns = with_counts(samples.columns(), samples.counts(), strength)
    model = din_plugin.DINPlus(columns, samples.history_features, seed=seed, **options)
    return train(model, samples, Settings(batch_size=batch), seed=seed).val_gauc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("--data")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--strengths", type=int, nargs="+", metavar="BATCH", help="batch sizes")
    options = parser.parse_args()
    spec = din_plugin.load_spec(options.spec)
    spec = spec.updated({"negatives": {"fresh": False}}) if spec.sampling else spec
    samples = din_plugin.prepare(spec, options.data)

    def mean(**change) -> str:
        return f"{fmean(best_gauc(samples, seed, **change) for seed in range(options.seeds)):.4f}"

    if options.strengths:
        rows = (
            (size, mean(batch=size, strength=0), mean(batch=size)) for size in options.strengths
        )
        timing.print_table(["Batch size", "No penalty", "Default strength"], rows)
    else:
        rows = ((name, mean(**change)) for name, change in CHANGES.items())
        timing.print_table(["`DINPlus`", "Validation GAUC"], rows)


if __name__ == "__main__":
    main()
