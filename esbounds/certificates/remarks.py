"""The sentences that go with a result's numbers. `outline` puts them in order."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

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
    "Each bound may fail with probability delta. If you pick the tightest of several, those "
    "chances add up. For example, at delta = 0.05, the tightest of 3 may fail with probability "
    "0.15. So choose your bound before you look at the numbers."
)
ROUNDING = (
    "Upper bounds are rounded up, and lower bounds are rounded down. A test error is only a "
    "measurement, so it guarantees nothing."
)
OF_PARTS = (
    'Each bound is the sum of three parts. The "empirical" part is the mean loss, or reward, on '
    'the n examples. The "Monte Carlo" part allows for having estimated that mean from random '
    'draws of the weights. The "complexity" part allows for the gap between these examples and '
    "new ones."
)
MARKS = {
    "certified": 'A "certified" bound needs only the standard assumptions, such as independent '
    "examples from one distribution.",
    "conditional": 'A "conditional" bound also needs a statement that you declared. esbounds '
    "cannot check that statement, and the bound may be wrong if it is false.",
    "estimate": 'An "estimate" is not backed by a theorem, so it guarantees nothing.',
    "vacuous": 'A "vacuous" bound is too loose to be of use: it is no better than one that needs '
    "no data, such as the error rate of guessing.",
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
    "stochastic": "A bound is about the stochastic network, unless its name gives another "
    "predictor. The stochastic network draws fresh weights from the posterior for each prediction.",
    "prior": '"prior" draws its weights from the prior, and not from the posterior. The prior '
    "never saw the n examples, so they serve as its test set.",
    "prior-mean": '"prior-mean" is the deterministic network whose weights are the prior\'s mean.',
    "margin-head": '"margin-head" is a deterministic network. Its hidden layers are the prior\'s '
    "mean, and its last layer is trained separately.",
    "single-draw": '"single-draw" is a deterministic network. Its weights were drawn once from the '
    "posterior.",
    "majority-vote": '"majority-vote" predicts the class that networks drawn from the posterior '
    "choose most often.",
    **{
        name: f'"{name}" is {_PREDICTORS[name]}.'
        for name in ("deterministic", "linear", "gibbs-posterior", "logger")
    },
    "smoothed": '"smoothed" is the stochastic network with a bounded cross-entropy. It replaces '
    "each probability p by (1 - alpha)p + alpha/K, where K is the number of classes. "
    "A bound on the cross-entropy without smoothing needs a bounded head.",
    "clipped": '"clipped" is the stochastic network with each prediction clipped to the declared '
    "range of the target. It draws fresh weights for each prediction.",
    "theorem-5": '"theorem-5" is the Efron-Stein bound for a loss in [0, 1].',
    "hold-out": '"hold-out" is a test-set bound. It has no KL term, since its predictor was fixed '
    "without the n examples.",
    "occam": '"occam" is Occam\'s bound, which grows with the number of bits that encode the '
    "model. It holds even if the model was trained on the n examples.",
    "best": '"best of k" is the tightest of k bounds that were named in advance. It is valid '
    "because they divide delta: at delta = 0.05, each of 2 bounds gets 0.025.",
}
_FORMS = (
    '"sharp", "tight" and "printed" are forms of one theorem. "printed" is the form that its paper '
    "states, and the others are refinements of it."
)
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


def scope_of(entry: Entry) -> list[str]:
    """What a bound is about, unless that is a plain network on any new example."""
    c, found = entry.certificate, []
    if (examples := _which_examples(c.inputs)) != _which_examples({}):
        found.append(f"The bounds are {examples}.")
    if "classes_from_prior" in c.inputs:
        found.append("The prior's part is the examples that the prior was learnt on.")
    if group := c.inputs.get("group"):
        found.append(f"Each {group} counts once in n and in the loss, however many rows it has.")
    if positive := c.inputs.get("positive_classes"):
        found.append(f"The label is 1 for the classes {positive}, and 0 for the others.")
    if "predictions_clipped" in c.inputs:
        found.append(
            "Predictions are clipped to [{:.15g}, {:.15g}].".format(*c.inputs["targets_within"])
        )
    if c.predictor == "smoothed":
        found.append(f"The smoothed network has alpha = {c.inputs['smoothing']:.6g}.")
    return found


def _which_examples(inputs: Mapping[str, Any]) -> str:
    labelled, group = "labelled " * ("unlabelled_rows" in inputs), inputs.get("group")
    which = f"the {labelled}rows of a new {group}" if group else f"new {labelled}examples"
    where = f"on {which} from the same distribution"
    if "classes_from_prior" in inputs:
        return f"{where} whose label occurs in the prior's part"
    if "classes_counted_in" in inputs and "positive_classes" not in inputs:
        return f"{where} whose label is one of its {inputs['classes']:,} classes"
    return where


def _risk_claim(entry: Entry) -> str:
    c, bound = entry.certificate, entry.bound
    who = _PREDICTORS.get(c.predictor, f"the {c.predictor}")
    if c.predictor in ("stochastic", "smoothed", "clipped"):
        who = "the stochastic network"
    if c.predictor == "smoothed":
        who += f", smoothed by alpha = {c.inputs['smoothing']:.6g},"
    elif "predictions_clipped" in c.inputs:
        who += ", clipped to [{:.15g}, {:.15g}],".format(*c.inputs["targets_within"])
    where = _which_examples(c.inputs)
    if others := c.inputs.get("rows_of_other_labels"):
        among = "rows" if c.inputs.get("group") else f"of {others + c.n:,}"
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
    verdict = "".join(f" The bound on the {loss} does not beat that baseline." for loss in beaten)
    baseline = "As a baseline, the best predictor that ignores its input"
    return [f"{baseline} has {scores} on these examples.{verdict}"]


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
    who = "The policy"
    if is_among_several:
        who = f"The policy {selection.winner} has the highest lower bound. It"
    if selection.logger is None:
        return (
            f"{who} cannot be compared with the logger. The logger changed while it made the log, "
            "so it has no single expected reward."
        )
    policy, logger = (Entry(c, SELECTION).bound for c in selection.certificates)
    given = ", given what is declared" * (selection.policy.status == "conditional")
    return (
        f"{who} is {'' if selection.beats_logger else 'not '}certified to beat the logger{given}. "
        f"The policy's expected reward is at least {policy:f}, and the logger's is at most "
        f"{logger:f}. These two bounds hold together with "
        f"{confidence(selection.policy.delta)} confidence."
    )


def measured_errors(result: Certification, entries: list[Entry]) -> list[str]:
    """The measured errors of the predictors that these entries are about."""
    errors = result.test_errors or {}
    names = {"stochastic": "the stochastic network", "mean": "the network at the posterior's mean"}
    names |= {entry.whose: entry.whose for entry in entries if entry.whose not in names}
    is_squared = "classes" not in result[0].inputs
    measured = [
        f"{errors[key]:.{places_for(errors[key]) if is_squared else 4}f} for {name}"
        for key, name in names.items()
        if key in errors
    ]
    if not (measured and result.test_examples):
        return []
    what = "mean squared test error, without clipping," if is_squared else "test error"
    examples = f"{result.test_examples:,} {'groups' if 'group' in result[0].inputs else 'examples'}"
    return [
        f"The {what} on {examples} is {', '.join(measured)}. "
        "A test error is only a measurement, so it guarantees nothing."
    ]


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
    return [
        f"esbounds verify cannot recompute the bound of {entry.method}. It checks only that the "
        "bound's chances of failure add up to at most delta."
    ]


def readings(entries: list[Entry]) -> list[str]:
    """What else a reader of one section needs to know."""
    found, whose = [], dict.fromkeys(entry.whose for entry in entries)
    if any(entry.end for entry in entries):
        found.append(
            "The lower end and the upper end of an interval hold together. At delta = 0.05, the "
            "chance that either end fails is at most 0.05."
        )
    if entries[0].section == SELECTION and len(entries) > 1:
        found.append(
            f'The two bounds under "{SELECTION}" divide delta, so they hold together. At delta = '
            "0.05, the policies get 0.04 and the logger gets 0.01."
        )
    if entries[0].certificate.loss == REWARD:
        acting = "To choose actions with the prior's policy, run predict with --predictor prior."
        return found + [acting] * any(e.certificate.predictor == "prior" for e in entries)
    inputs = {key: value for entry in entries for key, value in entry.certificate.inputs.items()}
    if "smoothing" in inputs:
        found.append(f'The "smoothed" network here has alpha = {inputs["smoothing"]:.6g}.')
    if "tolerance" in inputs:
        target = "any of its targets" if "targets" in inputs else "its target"
        found.append(
            f"An example is outside the tolerance if the prediction misses {target} by more than "
            f"{inputs['tolerance']:,.15g}."
        )
    elif "target_range" in inputs and {"prior-mean", "single-draw"} & whose.keys():
        found.append(
            "The deterministic networks also clip their predictions to the target's range."
        )
    if "single-draw" in whose:
        found.append(
            'The "single-draw" bound must count every posterior that you tried on these examples. '
            "If you tried 5, pass --posteriors-tried 5, and the bound will use delta/5."
        )
    fixed = [name for name in whose if name in _FIXED]
    if "stochastic" in whose and fixed:
        found.append(
            f"To save the weights of a deterministic network ({', '.join(fixed)}), run esbounds "
            "export."
        )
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
            "Most of the gap between the empirical loss and the bound comes from having few weight "
            f"draws ({c.draws:,}). Losses that were computed with the same draw count as a single "
            f"sample. To tighten the bound, {cure}."
        )
    if clip:
        found.append(
            f"The empirical part counts each loss as at most {clip:g}. The bound is still on the "
            "full, unclipped loss."
        )
    return found


def omissions(reasons: Mapping[str, str]) -> list[str]:
    """Why each of these methods has no certificate."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [f"There is no bound for {', '.join(own)}: {reason}." for reason, own in names.items()]


def glossary(entries: list[Entry]) -> dict[str, str]:
    """A sentence on each mark, predictor and method here whose name does not explain it."""
    used = {name for e in entries for name in (e.certificate.predictor, e.certificate.method)}
    used |= {mark for entry in entries for mark in entry.marks}
    used |= {"forms" for entry in entries if entry.certificate.form}
    terms = _TERMS | {"forms": _FORMS} | MARKS
    return {term: sentence for term, sentence in terms.items() if term in used}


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
