"""Predicting for a user, who is told which certificate covers the predictions."""

import sys
from typing import Any

from esbounds.errors import InputError
from esbounds.predictions.catalogue import checked_name, latest_certification, predictor_of
from esbounds.predictions.predictor import LoadedPredictor
from esbounds.report import remarks
from esbounds.report.entries import Entry
from esbounds.report.text import printable
from esbounds.runs.run import Run


def certified_predictor(run: Run, name: str | None) -> LoadedPredictor:
    name = checked_name(run, name)
    return predictor_of(run, name, latest_certification(run, name))


def predict(
    predictor: LoadedPredictor, x: Any, seed: int | None, *, probabilities: bool, quiet: bool
) -> Any:
    """What `Run.predict` returns."""
    found = predictor(x, seed)
    if probabilities and found.probabilities is None:
        raise InputError("a regression predicts values, and has no probabilities")
    if not quiet:
        print(notice(predictor, seed), file=sys.stderr)
    return (found.values, found.probabilities) if probabilities else found.values


def notice(predictor: LoadedPredictor, seed: int | None) -> str:
    """Which certificates cover its predictions, and what they guarantee."""
    name, result = predictor.name, predictor.certification
    if name == "mean":
        return "The predictor is the posterior's mean, which has no certificate."
    if result is None or result.run is None or not result.headline:
        return (
            f"The predictor is {name}. No certificate covers these predictions yet; "
            "esbounds certify --all gives those that it can have."
        )
    if seed is not None and predictor.is_drawn:
        return (
            f"The predictor is {name}, with a seed. No certificate covers these predictions: an "
            "input that comes again gets the same weights, and the bounds are about fresh ones. "
            "Leave out the seed, or use a fixed network."
        )
    headline = [Entry(result[own], "") for own in result.headline]
    lines = [
        f"The predictor is {name}. These predictions are covered by "
        f"{' and '.join(entry.certificate.id for entry in headline)}, in certification "
        f"{result.number} of the run {result.run.name}.",
        *remarks.guarantees(headline),
        *remarks.conditions_of(headline),
    ]
    return "\n".join(map(printable, lines))
