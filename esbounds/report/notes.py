"""The sentences under the table: what is guaranteed, on what conditions, and what is not."""

from esbounds.claims.certificate import Certificate
from esbounds.claims.kinds import conditions
from esbounds.claims.results import Certification
from esbounds.report.text import confidence, places_for, printable, rounded_up

_PREDICTORS = {
    "stochastic": "the stochastic network (which draws fresh weights for each prediction)",
    "prior": "the prior (which draws fresh weights for each prediction)",
    "prior-mean": "the network at the prior's mean",
    "margin-head": "the network with the prior's mean hidden layers and a last layer of its own",
    "single-draw": "the network at this run's one draw from the posterior",
    "majority-vote": "the plurality vote of the whole posterior",
}
_DETERMINISTIC = ("margin-head", "single-draw", "prior-mean")


def notes(certification: Certification) -> list[str]:
    headline = _headline(certification)
    paragraphs = [
        _test_errors(certification),
        _guarantee(headline) if headline else "",
        *map(printable, conditions(certification)),
        _networks(certification),
        omitted_rows(certification.omitted),
        " ".join(_caveats(certification)),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _test_errors(certification: Certification) -> str:
    if "stochastic" not in (errors := certification.test_errors or {}):
        return ""
    places, what = 4, "Test error"
    if "target_range" in certification[0].inputs:
        places, what = places_for(errors["stochastic"]), "Mean squared test error"
    return (
        f"{what} on {certification.test_examples:,} examples (measured, not guaranteed): "
        f"{errors['stochastic']:.{places}f} for the stochastic network, "
        f"{errors['mean']:.{places}f} for its mean weights."
    )


def _networks(certification: Certification) -> str:
    """Which network each row is about, where it is not the stochastic one."""
    errors, sentences = certification.test_errors or {}, []
    present = dict.fromkeys(c.predictor for c in certification)
    for name in present:
        if name not in ("stochastic", "prior"):
            tested = f" (test error {errors[name]:.4f})" if name in errors else ""
            sentences.append(f"{name} is {_PREDICTORS[name]}{tested}.")
    fixed = [name for name in present if name in _DETERMINISTIC]
    if fixed and "stochastic" in present:
        sentences.append(f"esbounds export writes the weights of {' or '.join(fixed)}.")
    return " ".join(sentences)


def omitted_rows(omitted: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, reason in omitted.items():
        by_reason.setdefault(reason, []).append(name)
    return " ".join(f"No row for {', '.join(names)}: {why}." for why, names in by_reason.items())


def _caveats(certification: Certification) -> list[str]:
    statuses = [
        s for s in ("certified", "conditional") if any(c.status == s for c in certification)
    ]
    caveats = []
    if statuses:
        caveats.append(
            f"Each {' or '.join(statuses)} row holds at that confidence on its own; "
            "the least of them need not."
        )
    if any(
        c.inputs.get("sample_second_moment", 0) > c.inputs.get("second_moment", 0)
        for c in certification
    ):
        caveats.append("The sample's own second moment is above the declared one.")
    if any(c.method == "best" for c in certification):
        caveats.append("A best row is the least of the methods in certify.best_of, and does hold.")
    if any(c.method == "single-draw" for c in certification):
        caveats.append("If you try several posteriors, single-draw needs --posteriors-tried.")
    if any(c.side == "lower" for c in certification):
        caveats.append("The two ends of an interval hold together.")
    if any(c.status == "estimate" for c in certification):
        caveats.append("An estimate guarantees nothing.")
    if any(c.vacuous for c in certification):
        caveats.append("A vacuous bound is no better than guessing.")
    return [*caveats, *filter(None, [repeated_certification(certification)])]


def repeated_certification(certification: Certification) -> str:
    if certification.number <= 1:
        return ""
    return (
        f"This run has been certified {certification.number} times, "
        "and the best of several tries is not a certificate."
    )


def _headline(certification: Certification) -> Certificate | None:
    """Picked by name and never by value, which would be an unpaid choice."""
    return min(
        (c for c in certification if c.status != "estimate" and c.side == "upper"),
        key=lambda c: (
            not {"second_moment", "loss_bound"} & c.inputs.keys(),
            c.predictor != "stochastic",
            c.loss != "zero-one",
            c.method != "best",
            c.method != ("efron-stein" if c.loss == "squared" else "pac-bayes-kl"),
        ),
        default=None,
    )


def _guarantee(c: Certificate) -> str:
    if c.loss == "zero-one":
        claim = f"error rate of at most {rounded_up(c.bound) * 100:.2f}%"
    else:
        loss = c.loss if c.loss.endswith("cross-entropy") else f"{printable(c.loss)} loss"
        claim = f"{loss} of at most {rounded_up(c.bound, places_of(c)):f}"
    given = ", given what is declared below" if c.status == "conditional" else ""
    if not given and conditions([c]):
        given = ", given what is assumed below"
    return (
        f"Guarantee{given}: with {confidence(c.delta)} confidence, {_PREDICTORS[c.predictor]} "
        f"has an expected {claim} on new examples from the same distribution"
        + (", which is vacuous." if c.vacuous else ".")
    )


def places_of(c: Certificate) -> int:
    """A conditional row is in the user's units, which can be of any size."""
    own_units = {"target_range", "second_moment", "loss_bound"} & c.inputs.keys()
    return places_for(c.empirical or c.bound) if own_units else 4
