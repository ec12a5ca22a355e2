"""The search for a model's penalty and learning rate, on validation GAUC."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from din_plugin.experiments.catalogue import Entry
from din_plugin.experiments.settings import Settings
from din_plugin.ops.penalty import DEFAULT_PULL

Options = dict[str, Any]
Trial = dict[str, Any]

_L2_RANGE = (1e-6, 1.0)
_STRENGTH_SPAN = 100
_RATE_SPAN = 10
_SPREAD = (0.5, 0.25, 0.75)
_PENALTY_TRIALS = 5


def tune(
    entry: Entry, settings: Settings, budget: int, evaluate: Callable[[Options], float | None]
) -> dict[str, Any]:
    """Runs `budget` trials, and returns the best `options`, the `trials`, and any `edges`.

    A sampler learns nothing from a handful of trials, so the first are planned: three spread over
    the penalty's range, two that close in on the best, and one at a higher rate. Optuna's TPE
    takes over from there. The search depends only on what `evaluate` returns, so it resumes when
    that is cached. `evaluate` returns None for a trial that diverged.
    """
    space = search_space(entry, settings)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    trials: list[Trial] = []
    for _ in range(budget):
        if planned := _plan(entry, settings, space, trials):
            study.enqueue_trial(planned)
        asked = study.ask(space)
        options = {key: rounded(value) for key, value in sorted(asked.params.items())}
        trials.append({"options": options, "val_gauc": evaluate(options)})
        study.tell(asked, _score(trials[-1]))
    best = max(trials, key=_score)["options"]
    return {"options": best, "trials": trials, "edges": _edges(best, trials, entry.penalty, space)}


def search_space(entry: Entry, settings: Settings) -> dict[str, BaseDistribution]:
    """The range of each option."""

    def around(centre: float, span: float) -> FloatDistribution:
        return FloatDistribution(centre / span, centre * span, log=True)

    space: dict[str, BaseDistribution] = {
        "learning_rate": around(settings.learning_rate, _RATE_SPAN)
    }
    if entry.penalty == "l2":
        space["l2"] = FloatDistribution(*_L2_RANGE, log=True)
    elif entry.penalty == "strength":
        space["strength"] = around(DEFAULT_PULL / settings.batch_size, _STRENGTH_SPAN)
    return space | {name: CategoricalDistribution([False, True]) for name in entry.switches}


def rounded(value: Any) -> Any:
    """Three digits are plenty for an option, and can be typed back."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _score(trial: Trial) -> float:
    return trial["val_gauc"] or 0.0


def _plan(
    entry: Entry, settings: Settings, space: dict[str, Any], trials: list[Trial]
) -> Options | None:
    first = {"learning_rate": settings.learning_rate, **entry.switches}
    count, rate = len(trials), settings.learning_rate
    if entry.penalty is None:
        return first | {"learning_rate": rate * (1, 3, 1 / 3)[count]} if count < 3 else None
    low, high = space[entry.penalty].low, space[entry.penalty].high
    if count < len(_SPREAD):
        return first | {entry.penalty: low * (high / low) ** _SPREAD[count]}
    if count < _PENALTY_TRIALS:
        tried = {trial["options"][entry.penalty]: _score(trial) for trial in trials}
        return first | {entry.penalty: _beside_best({low: -1.0, high: -1.0} | tried)}
    if count == _PENALTY_TRIALS:
        return max(trials, key=_score)["options"] | {"learning_rate": rate * 3}
    return None


def _beside_best(scores: dict[float, float]) -> float:
    """Halves the wider gap beside the best value, or of two equal gaps the more promising."""
    values = sorted(scores)
    place = values.index(best := max(values, key=scores.__getitem__))
    neighbour = max(
        (values[place - 1], values[place + 1]),
        key=lambda value: (round(abs(math.log10(value / best)), 1), scores[value]),
    )
    return math.sqrt(best * neighbour)


def _edges(
    best: Options, trials: list[Trial], penalty: str | None, space: dict[str, Any]
) -> list[str]:
    """The options whose best value may lie beyond those that were tried."""
    edges = []
    if penalty:
        tried = [trial["options"][penalty] for trial in trials]
        edges += [penalty] * (best[penalty] in (min(tried), max(tried)))
    rates = space["learning_rate"]
    return edges + ["learning_rate"] * (
        not rates.low * 1.2 < best["learning_rate"] < rates.high / 1.2
    )
