"""A run's predictors by name, and predicting for a user, who is told what covers that."""

import csv
import io
import sys
from typing import Any

from esbounds.bounds.checked import arguments as check
from esbounds.certificates import remarks
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.entries import Entry
from esbounds.certificates.loss import ZERO_ONE
from esbounds.certificates.results import Certification
from esbounds.certificates.tested import refutation
from esbounds.common.files import public_name
from esbounds.common.text import inert, printable
from esbounds.core.gaussian import Gaussian, Params
from esbounds.errors import InputError
from esbounds.runs.certifications import declared_tries, saved_certifications
from esbounds.runs.networks import NETWORKS, weights_hash
from esbounds.runs.predictions.inputs import InputReader
from esbounds.runs.predictions.predictor import LoadedPredictor, Predictions
from esbounds.runs.run import Run, check_own_code

_OF_ANY_NETWORK = ("single-draw", "prior", "prior-mean", "mean")
_NAMES = {
    "classifier": ("stochastic", "smoothed", "majority-vote", "margin-head", *_OF_ANY_NETWORK),
    "regressor": ("stochastic", "clipped", *_OF_ANY_NETWORK),
    "policy": ("policy", "prior", "mean"),
}


def checked_name(run: Run, name: str | None) -> str:
    """The predictor of that name, if this run has one; by default, its stochastic network."""
    if run.status == "training":
        raise InputError(f"{run.path} has not finished training; continue it with train --resume")
    is_ranged = run.config.data.target_range is not None
    if run.kind == "policy" and name in (None, "stochastic"):
        return "policy"
    if name is None:
        return "clipped" if is_ranged else "stochastic"
    check.one_of("predictor", name, _NAMES[run.kind])
    if name == "clipped" and not is_ranged:
        raise InputError(f"{run.path} has no data.target_range to clip to; use stochastic")
    if name == "margin-head" and not run.model.has_envelope:
        others = ", single-draw or prior-mean" if run.has_learnt_prior else " or single-draw"
        raise InputError(f"{run.path} has no bounded head; use --predictor stochastic{others}")
    if name in ("prior", "prior-mean") and not run.has_learnt_prior:
        kind = "an imported" if run.is_imported else "a data-free"
        what = "which" if name == "prior" else "whose mean"
        raise InputError(f"{run.path} has {kind} prior, {what} has no certificate")
    return name


def predictor_of(run: Run, name: str, certification: Certification | None) -> LoadedPredictor:
    """A predictor with a checked name, and with its own part of the run's `certification`."""
    check_own_code(run)
    weights = _weights(run, name)
    own = certification and _part_about(certification, name)
    if own and {c.weights_hash for c in own} != {weights_hash(weights)}:
        raise InputError(f"the run's {name} is not the one that was certified; certify again")
    if name == "smoothed" and not own:
        raise InputError(
            f"certifying sets the smoothed predictor's alpha; run certify --all on {run.path} first"
        )
    reader = InputReader(run.manifest.network, run.backbone_at)
    return LoadedPredictor(name, run.model, weights, run.scaling, reader, own)


def latest_certification(run: Run, name: str) -> Certification | None:
    """The last to have this predictor, unless it is refuted or more tries have been declared."""
    tries = {key.split(".")[1]: count for key, count in declared_tries(run).items()}
    for saved in reversed(saved_certifications(run)):
        if certificates := [c for c in saved if c.predictor == name]:
            stated = [{"adaptive_search": False} | c.inputs for c in certificates]
            paid = all(own.get(key, n) >= n for own in stated for key, n in tries.items())
            return saved if paid and not any(refutation(saved, c) for c in saved) else None
    return None


def _weights(run: Run, name: str) -> Gaussian | Params:
    if name in NETWORKS:
        return NETWORKS[name](run)
    if name == "mean":
        return run.posterior.mean
    return run.prior if name == "prior" else run.posterior


def _part_about(whole: Certification, name: str) -> Certification | None:
    def is_about(c: Certificate) -> bool:  # smoothing changes no label
        shares = name == "smoothed" and (c.predictor, c.loss) == ("stochastic", ZERO_ONE)
        return c.predictor == name or shares

    if not any(c.predictor == name for c in whole):
        return None
    run = whole.run
    errors = {key: error for key, error in (whole.test_errors or {}).items() if key == name}
    return whole.model_copy(
        update={
            "certificates": list(filter(is_about, whole)),
            "run": run and run.model_copy(update={"data_source": public_name(run.data_source)}),
            "omitted": {},
            "test_errors": errors or None,
            "selection": whole.selection if name == "policy" else None,
        }
    )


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


def as_csv(predictor: LoadedPredictor, found: Predictions) -> str:
    """A column `prediction`, and then a column `probability_LABEL` for each class or action.

    Several targets have a column each, under their own names.
    """
    text = io.StringIO()
    writer, values = csv.writer(text, lineterminator="\n"), map(inert, found.values.tolist())
    if found.probabilities is None:
        writer.writerow(map(inert, predictor.labels or ["prediction"]))
        writer.writerows(found.values.reshape(len(found.values), -1).tolist())
        return text.getvalue()
    writer.writerow(["prediction", *(printable(f"probability_{c}") for c in predictor.classes)])
    for value, chances in zip(values, found.probabilities.tolist(), strict=True):
        writer.writerow([value, *(f"{chance:.9g}" for chance in chances)])
    return text.getvalue()
