"""A simulated log with every kind of feature, and raw rows written out the slow, plain way."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from din_plugin.cli import app

from tests.data.logs import item_table, random_log, rich_spec

_rng = np.random.default_rng(1)
LOG = random_log()
LOG["time"] += _rng.permutation(86_400)[: len(LOG)]
LOG["device"] = _rng.choice(["phone", "désk", "7", None], len(LOG))
LOG["path"] = _rng.choice(["a>b", "a> c >", "b", None], len(LOG))
LOG["words"] = _rng.choice(["x|y|z", "|y", "7.0", None], len(LOG))
LOG["basket"] = _rng.choice([1.0, 20.0, 300.0, np.nan], len(LOG))
ITEMS = item_table()
USERS = pd.DataFrame({"user": [f"u{n}" for n in range(7)], "age": range(20, 62, 6)})
SPEC = rich_spec(
    users={"key": "user"},
    user={"age": {"kind": "bucket", "step": 10}},
    context={
        "device": {"known_before": True, "hash_buckets": 50},
        "path": {"known_before": True, "pick": "last", "separator": ">"},
        "words": {"known_before": True, "kind": "multi", "max_values": 2},
        "basket": {"known_before": True, "kind": "bucket", "quantiles": 3},
        "spent": {"known_before": True, "kind": "number", "log": True, "column": "basket"},
    },
)


def scrambled(model):
    """Large random weights, so that every input moves the score."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))
    return model


def raw_rows(samples, split):
    """A split's rows as a user would send them, without histories."""
    users = samples.encoder.users.raw_ids(split.users)
    keys = pd.DataFrame({"user": users, "time": split.times.astype(int)})
    rows = keys.merge(LOG, how="left").drop(columns=["rating", "type"])
    return rows.assign(item=samples.encoder.items.raw_ids(split.candidates()))


def with_histories(rows):
    """Adds each row's earlier events, uncut, as lists."""
    log = LOG.sort_values("time")
    pasts = [log[(log.user == row.user) & (log.time < row.time)] for row in rows.itertuples()]
    return rows.assign(
        history=[past["item"].tolist() for past in pasts],
        hist_rating=[past.rating.tolist() for past in pasts],
        hist_day=[past.time.tolist() for past in pasts],
        carts=[past["item"][past.type != "view"].tolist() for past in pasts],
    )


def din(*arguments):
    """Runs the command line in this process, and returns what it printed."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
