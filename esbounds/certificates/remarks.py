"""The sentences that go with a result's numbers. `outline` puts them in order."""

import math
from collections.abc import Iterable, Mapping

from esbounds.bounds.efron_stein import declared_tail
from esbounds.certificates.entries import SELECTION, Entry
from esbounds.certificates.kinds import conditions
from esbounds.certificates.loss import (
    ABSOLUTE,
    BOUNDED_CROSS_ENTROPY,
    CROSS_ENTROPY,
    OUTSIDE_TOLERANCE,
    REWARD,
    SQUARED,
    ZERO_ONE,
)
from esbounds.certificates.results import Certification, Selection
from esbounds.common.text import confidence, places_for, rounded_up

ON_ITS_OWN = (
    "Each certificate holds on its own, at its own delta. The best of several is not a certificate."
)
ROUNDING = "Bounds are rounded outward. A test error is measured, and not guaranteed."
OF_PARTS = (
    "Each bound is the mean on the certification examples (empirical), a margin for having "
    "sampled the weights (Monte Carlo) and the price of generalising (complexity). A lower bound "
    "takes the last two off the first."
)
MARKS = {
    "certified": "A certified bound rests only on its assumptions, such as independent examples.",
    "conditional": "A conditional bound rests on a declaration, which nothing here can confirm.",
    "estimate": "An estimate guarantees nothing.",
    "vacuous": "A vacuous bound is no better than what holds with no data.",
}
_PREDICTORS = {
    "prior-mean": "the network at the prior's mean",
    "margin-head": "the network with the prior's mean hidden layers and a last layer of its own",
    "single-draw": "the network at this run's one draw from the posterior",
    "majority-vote": "the plurality vote of the whole posterior",
    "deterministic": "the model that gave these losses",
    "linear": "the given linear classifier",
    "gibbs-posterior": "a hypothesis drawn from that bound's own Gibbs posterior",
    "logger": "the policy that made the log",
}
_TERMS = {
    "stochastic": "A line that names no predictor is about the stochastic network, which draws "
    "fresh weights for each prediction.",
    "prior": "The prior never saw these examples, so it can simply be tested on them.",
    **{name: f"{name} is {what}." for name, what in _PREDICTORS.items()},
    "smoothed": "smoothed is the stochastic network with probabilities (1 - alpha)p + alpha/K.",
    "clipped": "clipped is the stochastic network, with fresh weights for each prediction, and "
    "that prediction clipped to the declared range.",
    "theorem-5": "theorem-5 is the Efron-Stein bound for a loss in [0, 1].",
    "occam": "occam pays for the length of the model's code, so it may have seen the examples.",
    "best": "best shares delta among methods that were named beforehand, so it holds.",
}
_LOSSES = {
    ZERO_ONE: "error rate",
    CROSS_ENTROPY: "cross-entropy",
    BOUNDED_CROSS_ENTROPY: "bounded cross-entropy",
    SQUARED: "squared error",
    ABSOLUTE: "absolute error",
    OUTSIDE_TOLERANCE: "share outside the tolerance",
    "custom": "loss",
}
_FIXED = ("margin-head", "single-draw", "prior-mean")


def guarantees(headline: list[Entry]) -> list[str]:
    """The headline in words: one sentence for each group of bounds that hold together."""
    if not headline:
        return ["Nothing is guaranteed, since these are all estimates."]
    if headline[0].certificate.loss == REWARD:
        return [_guarantee(headline, ", and ".join(map(_value_claim, headline)))]
    return [_guarantee([entry], _risk_claim(entry)) for entry in headline]


def _guarantee(entries: list[Entry], claim: str) -> str:
    first, given = entries[0], ""
    if conditions_of(entries):
        how = "declared" if first.certificate.status == "conditional" else "assumed"
        given = f", given what is {how} below"
    level = confidence(first.certificate.delta)
    return f"Guarantee{given}: with {level} confidence, by {first.method}, {claim}."


def _risk_claim(entry: Entry) -> str:
    c, bound = entry.certificate, entry.bound
    who = _PREDICTORS.get(c.predictor, f"the {c.predictor}")
    if c.predictor in ("stochastic", "smoothed", "clipped"):
        who = "the stochastic network"
    if c.predictor == "smoothed":
        who += f", smoothed by alpha = {c.inputs['smoothing']:.6g},"
    elif "predictions_clipped" in c.inputs:
        who += ", clipped to [{:.15g}, {:.15g}],".format(*c.inputs["targets_within"])
    labelled, group = "labelled " * ("unlabelled_rows" in c.inputs), c.inputs.get("group")
    which = f"the {labelled}rows of a new {group}" if group else f"new {labelled}examples"
    where = f"on {which} from the same distribution"
    if "classes_from_prior" in c.inputs:
        where += " whose label occurs in the prior's part"
    elif "classes_counted_in" in c.inputs and "positive_classes" not in c.inputs:
        where += f" whose label is one of its {c.inputs['classes']:,} classes"
    if others := c.inputs.get("rows_of_other_labels"):
        among = "rows" if group else f"of {others + c.n:,}"
        where += f" (here {others:,} {among} had another)"
    where += ", which is vacuous" * c.vacuous
    targets = c.inputs.get("targets")
    if c.loss == OUTSIDE_TOLERANCE:
        where = f"of every target at once, {where}" if targets else where
        return (
            f"at least {(1 - bound) * 100:.2f}% of the predictions of "
            f"{who} are within ±{c.inputs['tolerance']:,.15g} {where}"
        )
    loss = _LOSSES.get(c.loss, f"{c.loss} loss")
    if c.loss in (CROSS_ENTROPY, SQUARED) and c.predictor in ("stochastic", "prior"):
        loss += " (unclipped)"
    if targets and c.loss in (SQUARED, ABSOLUTE):
        loss += f", averaged over the {targets:,} targets,"
    most = f"{bound * 100:.2f}%" if c.loss == ZERO_ONE else f"{bound:f}"
    if c.loss == SQUARED:
        root = math.nextafter(math.sqrt(c.bound), math.inf)
        whose = "targets'" if targets else "target's"
        most += f" (a root of {rounded_up(root, places_for(root)):f}, in the {whose} units)"
    return f"{who} has an expected {loss} of at most {most} {where}"


def against_a_constant(result: Certification, headline: list[Entry]) -> list[str]:
    """The best constant predictor's losses, and which bounds of the headline do not beat them."""
    known = result.constant_loss or {}
    pairs = [(e, known[e.certificate.loss]) for e in headline if e.certificate.loss in known]
    if not pairs:
        return []

    def score(entry: Entry, value: float) -> str:
        return (
            f"{value:.2%}" if "binary" in entry.certificate.inputs else f"{entry.nearest(value):f}"
        )

    scores = " and ".join(f"{_LOSSES[e.certificate.loss]} {score(e, v)}" for e, v in pairs)
    beaten = [_LOSSES[e.certificate.loss] for e, value in pairs if e.certificate.bound >= value]
    verdict = "".join(f" The bound on the {loss} does not beat it." for loss in beaten)
    return [f"The best constant predictor has {scores} on these examples.{verdict}"]


def _value_claim(entry: Entry) -> str:
    c = entry.certificate
    who = f"the policy {entry.whose}" if c.id.startswith("policy:") else f"the {c.predictor}"
    who += "'s policy" * (c.predictor == "prior")
    is_stochastic = c.draws or c.predictor == "prior"
    drawn = " (which draws fresh weights for each decision)" if is_stochastic else ""
    cost = f" (a cost of at most {entry.bound.copy_negate():zf})" if c.inputs["from_costs"] else ""
    claim = f"{who}{drawn} has an expected reward of at least {entry.bound:f}{cost}"
    return claim + ", which is vacuous" * c.vacuous


def verdict(selection: Selection, is_among_several: bool) -> str:
    """Whether the selected policy is certified to beat the logger."""
    opening = (
        f"{selection.winner} has the best lower bound. It" if is_among_several else "The policy"
    )
    if selection.logger is None:
        return f"{opening} cannot be compared with a logger that adapts, which has no one value."
    policy, logger = (Entry(c, SELECTION).bound for c in selection.certificates)
    given = ", given what is declared" * (selection.policy.status == "conditional")
    return (
        f"{opening} is {'' if selection.beats_logger else 'not '}certified to beat the logger"
        f"{given}: with delta shared between them, its value is at least {policy:f} and the "
        f"logger's is at most {logger:f}."
    )


def measured_errors(result: Certification, entries: list[Entry]) -> list[str]:
    """The measured errors of the predictors that these entries are about."""
    errors = result.test_errors or {}
    names = {"stochastic": "the stochastic network", "mean": "its mean weights"}
    names |= {entry.whose: entry.whose for entry in entries if entry.whose not in names}
    is_squared = "classes" not in result[0].inputs
    measured = [
        f"{errors[key]:.{places_for(errors[key]) if is_squared else 4}f} for {name}"
        for key, name in names.items()
        if key in errors
    ]
    if not (measured and result.test_examples):
        return []
    what = "Mean squared test error, unclipped," if is_squared else "Test error"
    examples = f"{result.test_examples:,} {'groups' if 'group' in result[0].inputs else 'examples'}"
    return [f"{what} on {examples} (measured, not guaranteed): {', '.join(measured)}."]


def conditions_of(entries: Iterable[Entry]) -> list[str]:
    """What these bounds take on the user's word, each once. It is shown wherever they are."""
    found: list[str] = []
    for entry in entries:
        found += [*conditions([entry.certificate]), *unchecked(entry)]
    return list(dict.fromkeys(found))


def unchecked(entry: Entry) -> list[str]:
    """What `verify` could not do for this entry."""
    if not entry.has_own_method:
        return []
    return [f"verify checks the ledger of {entry.method}, but cannot recompute its bound."]


def readings(entries: list[Entry]) -> list[str]:
    """What else a reader of one section needs to know."""
    found, whose = [], dict.fromkeys(entry.whose for entry in entries)
    if any(entry.end for entry in entries):
        found.append("The two ends of an interval hold together.")
    if entries[0].section == SELECTION and len(entries) > 1:
        found.append("The two bounds against the logger hold together.")
    if entries[0].certificate.loss == REWARD:
        acting = "To act on the prior, give predict --predictor prior."
        return found + [acting] * any(e.certificate.predictor == "prior" for e in entries)
    inputs = {key: value for entry in entries for key, value in entry.certificate.inputs.items()}
    if "smoothing" in inputs:
        found.append(f"Here alpha is {inputs['smoothing']:.6g}.")
    if "tolerance" in inputs:
        any_target = ", and an example is outside it if any target is" * ("targets" in inputs)
        found.append(f"The tolerance is ±{inputs['tolerance']:,.15g}{any_target}.")
    elif "target_range" in inputs and {"prior-mean", "single-draw"} & whose.keys():
        found.append("A deterministic network's predictions are clipped too.")
    if "single-draw" in whose:
        found.append("If you try several posteriors, single-draw needs --posteriors-tried.")
    fixed = [name for name in whose if name in _FIXED]
    if "stochastic" in whose and fixed:
        found.append(f"esbounds export writes the weights of {' or '.join(fixed)}.")
    return found


def sampling(result: Certification) -> list[str]:
    """What the weight draws cost the bound on losses that were measured elsewhere."""
    c, found = result[result.headline[0]] if result.headline else result[0], []
    if not c.draws:
        return []
    clip, moment = c.inputs.get("clip", {}).get("value"), c.inputs.get("second_moment")
    # Few draws also force a low clip, whose tail is counted in the complexity.
    tail = declared_tail(moment, clip) if clip and moment else 0.0
    if c.monte_carlo_slack + tail > max(0.0, c.complexity - tail):
        cure = "make more passes over the examples"
        if c.inputs["block_size"] > 1:
            cure = "draw fresh weights for each smaller batch, or make more passes"
        found.append(
            f"Most of the gap above the empirical loss is due to the few weight draws "
            f"({c.draws:,}): losses that share one count as one value. To tighten the bound, "
            f"{cure}."
        )
    return found + ([f"The empirical loss is clipped at {clip:g}; no bound is."] if clip else [])


def omissions(reasons: Mapping[str, str]) -> list[str]:
    """Why each of these methods has no certificate."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [f"No bound for {', '.join(own)}: {reason}." for reason, own in names.items()]


def glossary(entries: list[Entry]) -> dict[str, str]:
    """A sentence on each mark, predictor and method here whose name does not explain it."""
    used = {name for e in entries for name in (e.certificate.predictor, e.certificate.method)}
    used |= {mark for entry in entries for mark in entry.marks}
    return {term: sentence for term, sentence in (_TERMS | MARKS).items() if term in used}


def assumptions(entries: list[Entry]) -> list[str]:
    """Each assumption once, with the entries that rest on it if those are not all."""
    found = []
    for sentence in dict.fromkeys(s for entry in entries for s in entry.certificate.assumptions):
        own = [entry for entry in entries if sentence in entry.certificate.assumptions]
        found.append(sentence if own == entries else f"{sentence} ({_scope(own, entries)})")
    return found


def _scope(own: list[Entry], entries: list[Entry]) -> str:
    scopes = []
    for section in dict.fromkeys(entry.section for entry in own):
        labels = [entry.label for entry in own if entry.section == section]
        is_whole = len(labels) == sum(entry.section == section for entry in entries)
        scopes.append(f"{section}: {'all' if is_whole else '; '.join(labels)}.")
    return " ".join(scopes)
