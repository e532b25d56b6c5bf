"""Count how often each off-policy bound fails, on logs from bandits whose values are known.

    python -m experiments.coverage.off_policy [--repetitions N] [--out FILE]

It judges the counts as `python -m experiments.coverage` does.
"""

import functools
import logging
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.stats import binom

from esbounds import Certificate, bounds, offpolicy
from experiments.coverage.rules import Claim, Table, around
from experiments.coverage.trials import DELTA
from experiments.coverage.violations import RESULTS, Problem, main
from experiments.policies.bandits import Bandit, faulty_logger, good_target, sampled_actions

RESULT = RESULTS / "coverage-off-policy.json"
METHODS = ("betting", "log-smoothing", "efron-stein", "theorem-7", "efron-stein, sharp")
INTERVALS = tuple(f"{method}, interval" for method in METHODS)
UNSHUFFLED = "sequential betting on the sorted rows"
ONE_SHUFFLE = "sequential betting after one fixed shuffle"
BEATS = "beats the logger"

Rounds = dict[str, Any]  # the arguments of `Log`


@dataclass(frozen=True, eq=False)
class Outcome:
    """A log's true value, and every claim made of it. One call gives many, so they are kept."""

    truth: float
    claims: dict[str, Claim]


def _claim_named(name: str, outcome: Outcome) -> Claim:
    return outcome.claims[name]


def problem_of(text: str, draw: Callable[[Generator], Outcome], **rows: Iterable[str]) -> Problem:
    """A problem whose `rows` name, for each status, the claims to take from an `Outcome`."""
    tables: dict[str, Table] = {
        status: {name: partial(_claim_named, name) for name in names}
        for status, names in rows.items()
    }
    return Problem(text, draw, tables, vacuous_from=1)


def _evaluate(rounds: Rounds, **options: Any) -> offpolicy.Evaluation:
    """`evaluate` without its warnings, which some problems earn on every log."""
    logging.disable(logging.WARNING)
    try:
        return offpolicy.evaluate(offpolicy.Log(**rounds), delta=DELTA, **options)
    finally:
        logging.disable(logging.NOTSET)


def _at_least(certificate: Certificate) -> Claim:
    return Claim(certificate.empirical, math.inf, certificate.bound)


def _name(certificate: Certificate) -> str:
    return certificate.method + ", sharp" * (certificate.form == "sharp")


def _lower_bounds(rounds: Rounds, **options: Any) -> dict[str, Claim]:
    return {_name(c): _at_least(c) for c in _evaluate(rounds, **options)}


def _betting(rounds: Rounds, **options: Any) -> Claim:
    return _lower_bounds(rounds, methods="betting", **options)["betting"]


def _intervals(rounds: Rounds, **options: Any) -> dict[str, Claim]:
    ends = {(_name(c), c.side): c for c in _evaluate(rounds, two_sided=True, **options)}
    return {
        f"{method}, interval": Claim(c.empirical, c.bound, ends[method, "lower"].bound)
        for (method, side), c in ends.items()
        if side == "upper"
    }


def _beats(found: offpolicy.Evaluation, value: float) -> Claim:
    """A claim that is false just when the verdict is yes, since the logger has `value` too."""
    selection = found.selection
    lead = abs(selection.policy.bound - selection.logger.bound)
    centre = value + selection.policy.empirical - selection.logger.empirical
    return Claim(centre, math.inf, value + lead if selection.beats_logger else value - lead)


def _rounds(rng: Generator, bandit: Bandit, target: np.ndarray, n: int, by: str = "") -> Rounds:
    """A log of n rounds with its target, sorted on the column `by` if one is named."""
    context, rounds = bandit.rounds(rng, n)
    rounds["target"] = target[context]
    if by:
        order = np.argsort(rounds[by], kind="stable")
        rounds = {name: column[order] for name, column in rounds.items()}
    if len(target) == 1:
        rounds |= {"behaviour": bandit.behaviour[0], "target": target[0]}
    return rounds


def fixed_target(
    rng: Generator, *, bandit: Bandit, target: np.ndarray, n: int, rows: tuple[str, ...], by: str
) -> Outcome:
    rounds, found = _rounds(rng, bandit, target, n, by), {}
    if methods := [method for method in METHODS[:4] if method in rows]:
        found |= _lower_bounds(rounds, methods=methods)
    if INTERVALS[0] in rows:
        found |= _intervals(rounds)
    if ONE_SHUFFLE in rows:
        order = np.random.RandomState([12, 0, 0]).permutation(n)
        shuffled = rounds | {name: rounds[name][order] for name in ("action", "reward")}
        found[ONE_SHUFFLE] = _betting(shuffled, adaptive=True)
    if UNSHUFFLED in rows:
        found[UNSHUFFLED] = _betting(rounds, adaptive=True)
    return Outcome(bandit.value(target), found)


def _fixed(
    text: str,
    bandit: Bandit,
    target: Any,
    n: int,
    *,
    by: str = "",
    certified: tuple[str, ...] = METHODS + INTERVALS,
    control: tuple[str, ...] = (),
) -> Problem:
    rows, target = certified + control, np.atleast_2d(target)
    draw = partial(fixed_target, bandit=bandit, target=target, n=n, rows=rows, by=by)
    return problem_of(f"{text}, n = {n:,}", draw, certified=certified, control=control)


def _bandit(behaviour: Any, rates: Any) -> Bandit:
    return Bandit(*np.broadcast_arrays(np.atleast_2d(behaviour), np.atleast_2d(rates)))


def all_equal(contexts: int, rate: float) -> Bandit:
    """A bandit of two actions in which every policy has the same value."""
    return _bandit([0.5, 0.5], np.full((contexts, 2), rate))


def advantages(context: np.ndarray, rounds: Rounds, contexts: int) -> np.ndarray:
    """In each context, how much more action 1 was paid than action 0."""
    return np.bincount(context, rounds["reward"] * (2 * rounds["action"] - 1), contexts)


def selected(rng: Generator, *, policies: np.ndarray, n: int) -> Outcome:
    """The winner of one call on equal policies, each given as its action in each context."""
    context, rounds = all_equal(policies.shape[1], 0.5).rounds(rng, n)
    targets = {str(j): actions[context] for j, actions in enumerate(policies)}
    found = _evaluate(rounds | {"target_action": targets}, methods="betting")
    best = max(found, key=lambda certificate: certificate.bound)
    return Outcome(
        0.5,
        {
            "betting": _at_least(best),
            "winner": _at_least(found.selection.policy),
            BEATS: _beats(found, 0.5),
        },
    )


def luckiest(rng: Generator, *, policies: np.ndarray, n: int) -> Outcome:
    context, rounds = all_equal(policies.shape[1], 0.5).rounds(rng, n)
    best = np.argmax(policies @ advantages(context, rounds, policies.shape[1]))
    rounds["target_action"] = policies[best, context].astype(int)
    paid = _lower_bounds(rounds, policies_tried=len(policies))
    return Outcome(0.5, paid | {"betting without paying J": _betting(rounds)})


def fitted(rng: Generator, *, contexts: int, n: int) -> Outcome:
    context, rounds = all_equal(contexts, 0.5).rounds(rng, n)
    leads = advantages(context, rounds | {"reward": rounds["reward"] - 0.5}, contexts)
    found = _evaluate(rounds | {"target_action": (leads > 0).astype(int)[context]})
    rows = {_name(c): _at_least(c) for c in found}
    return Outcome(0.5, rows | {BEATS: _beats(found, 0.5)})


def greedy_logger(rng: Generator, *, batches: int, size: int) -> Outcome:
    """The bounds on an ε-greedy logger's log. It moves after each batch, and explores less."""
    rates, target = np.array([0.3, 0.5, 0.6]), np.array([0.2, 0.3, 0.5])
    paid, taken, parts = np.zeros(3), np.ones(3), []
    for batch in range(batches):
        explored = 1 / math.sqrt(1 + batch)
        policy = explored / 3 + (1 - explored) * np.eye(3)[np.argmax(paid / taken)]
        action = sampled_actions(rng, np.tile(policy, (size, 1)))
        reward = (rng.random(size) < rates[action]).astype(float)
        paid, taken = paid + np.bincount(action, reward, 3), taken + np.bincount(action, None, 3)
        parts.append((reward, policy[action], target[action]))
    rounds = dict(zip(("reward", "propensity", "target_propensity"), np.hstack(parts), strict=True))
    found = _lower_bounds(rounds, adaptive=True) | _intervals(rounds, adaptive=True)
    return Outcome(float(target @ rates), found)


@dataclass(frozen=True)
class TwoWeights:
    """A law of n weights, each `weights[1]` with probability `share`, and their reward rates."""

    weights: tuple[float, float]
    rates: tuple[float, float]
    share: float
    n: int

    @functools.cached_property
    def mean_of_the_average(self) -> float:
        """E[ΣWR/ΣW], summed exactly over the number of second weights. 0/0 is 0."""
        count = np.arange(self.n + 1)
        sums = np.column_stack([self.n - count, count]) * self.weights
        averages = sums @ self.rates / np.maximum(sums.sum(axis=1), 1e-300)
        return float(binom.pmf(count, self.n, self.share) @ averages)

    @property
    def value(self) -> float:
        return float(np.average(self.rates, weights=self.masses * self.weights))

    @property
    def masses(self) -> np.ndarray:
        return np.array([1 - self.share, self.share])

    def moment(self, power: int) -> float:
        return float(self.masses @ np.power(self.weights, power))


@functools.cache
def _radii(law: TwoWeights, places: tuple[int, ...], exact: bool) -> dict[str, float]:
    """Each method's radius, with the second weight at `places`. Cached: Theorem 6 is slow."""
    weights = np.full(law.n, law.weights[0])
    weights[list(places)] = law.weights[1]
    finite = {"support": law.weights, "probabilities": law.masses}
    moments = {"mean": law.moment(1), "second_moment": law.moment(2)}
    y = law.moment(2) / law.moment(1) ** 2 / (4 * law.n)
    radii = {
        name: bounds.efron_stein_radius(
            variance_proxy=offpolicy.proposition_1_proxy(weights, **given), kl=0, delta=DELTA, y=y
        )
        for name, given in zip(_PROPOSITION_1, (finite, moments), strict=True)
    }
    if exact:
        radii["Theorem 6"] = offpolicy.weighted_average_radius(weights, **finite, delta=DELTA)
        radii["Theorem 6, sharp"] = offpolicy.weighted_average_radius(
            weights, **finite, delta=DELTA, form="sharp"
        )
    return radii


def weighted_average(
    rng: Generator, *, law: TwoWeights, exact: bool = True, of_the_value: bool = False
) -> Outcome:
    kind = (rng.random(law.n) < law.share).astype(int)
    weights, rewards = np.take(law.weights, kind), rng.random(law.n) < np.take(law.rates, kind)
    average = float(weights @ rewards / (weights.sum() or 1))
    radii = _radii(law, tuple(np.flatnonzero(kind).tolist()), exact)
    truth = law.value if of_the_value else law.mean_of_the_average
    return Outcome(truth, {name: around(average, radius) for name, radius in radii.items()})


def weight_sum(rng: Generator, *, share: float, n: int) -> Outcome:
    """Lemma 4 on a sum of weights that are 0 or 1/share, where it is closest."""
    bound = partial(offpolicy.weight_sum_bound, mean=1, n=n, delta=DELTA)
    moments = {"Lemma 4": 1 / share, "Lemma 4 with (E W)² for E W²": 1}
    return Outcome(
        rng.binomial(n, share) / share,
        {name: Claim(n, math.inf, bound(second_moment=m)) for name, m in moments.items()},
    )


def mixture(bandit: Bandit, chances: Any, targets: Any, n: int) -> Callable[[Generator], Outcome]:
    """A sampler of `certify_mixture`'s claim, where the contexts have these `chances`.

    Theorem 8 is slow, but sorted logs of few cells recur, so it is cached.
    """
    targets = np.array(targets)
    values = (targets * bandit.rates).sum(axis=2) @ chances
    outcomes = np.stack([1 - bandit.rates, bandit.rates], axis=2)
    cells = (np.array(chances)[:, None] * bandit.behaviour)[..., None] * outcomes

    @functools.cache
    def certified(counts: tuple[int, ...]) -> Outcome:
        cell = np.repeat(np.arange(cells.size), counts)
        context, action, reward = np.unravel_index(cell, cells.shape)
        rows = context if len(chances) > 1 else 0
        log = offpolicy.Log(
            reward=reward,
            action=action,
            behaviour=bandit.behaviour[rows],
            target={str(j): target[rows] for j, target in enumerate(targets)},
        )
        found = offpolicy.certify_mixture(log, delta=DELTA, seed=hash(counts) % 2**32)[0]
        return Outcome(values @ found.inputs["probabilities"], {"Theorem 8": _at_least(found)})

    return lambda rng: certified(tuple(rng.multinomial(n, cells.ravel()).tolist()))


def _coin_flips(policies: int, contexts: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(policies, contexts))


_PROPOSITION_1 = ("Proposition 1", "Proposition 1, moments only")
_BLIND = [[0.7, 0.3, 0.0], [0.2, 0.8, 0.0]]
_PAST_THE_LOGGER = [[0.3, 0.5, 0.2], [0.5, 0.3, 0.2]]

PROBLEMS = {
    "mild-weights": _fixed(
        "No contexts, weights of 0.6 or 1.4", _bandit([0.5, 0.5], [0.3, 0.6]), [0.3, 0.7], 800
    ),
    "heavy-weights": _fixed(
        "No contexts, weights of 0.7, 7 or 50, and the heavy ones pay most",
        _bandit([0.97, 0.028, 0.002], [0.5, 0.8, 0.9]),
        [0.7, 0.2, 0.1],
        1000,
    ),
    "deterministic-target": _fixed(
        "5 contexts, a deterministic target, weights up to 11",
        faulty_logger(0.5),
        np.eye(5),
        400,
        certified=METHODS,
    ),
    # The bounds assume the worst of the unseen action, so each side is closest when that is true.
    "unsupported-worst": _fixed(
        "2 contexts, a fifth of the target is outside the logger's support and never pays",
        _bandit(_BLIND, [[0.6, 0.8, 0], [0.7, 0.5, 0]]),
        _PAST_THE_LOGGER,
        300,
        certified=METHODS,
    ),
    "unsupported-best": _fixed(
        "The same, and it always pays",
        _bandit(_BLIND, [[0.4, 0.2, 1], [0.3, 0.5, 1]]),
        _PAST_THE_LOGGER,
        300,
        certified=INTERVALS,
    ),
    "sorted-by-action": _fixed(
        "No contexts, sorted by action with the best first",
        _bandit([0.2, 0.4, 0.4], [0.9, 0.4, 0.2]),
        [0.5, 0.3, 0.2],
        400,
        by="action",
        certified=METHODS,
        control=(UNSHUFFLED,),
    ),
    "sorted-by-reward": _fixed(
        "5 contexts, sorted by reward",
        faulty_logger(1.0),
        good_target(),
        400,
        by="reward",
    ),
    # Of n = 100, 120, ..., 1,000, this is where that one shuffle does worst.
    "sorted-unlucky-size": _fixed(
        "The logger itself at a value of 0.3, sorted by reward",
        _bandit([0.5, 0.5], [0.3, 0.3]),
        [0.5, 0.5],
        280,
        by="reward",
        certified=("betting",),
        control=(ONE_SHUFFLE,),
    ),
    "eight-equal-policies": problem_of(
        "8 deterministic policies in one call, all as good as the logger, n = 200",
        partial(selected, policies=_coin_flips(8, 50), n=200),
        certified=("betting", "winner", BEATS),
    ),
    "best-of-2000": problem_of(
        "The luckiest of 2,000 such policies, with policies_tried, n = 300",
        partial(luckiest, policies=_coin_flips(2000, 60).astype(float), n=300),
        certified=METHODS,
        control=("betting without paying J",),
    ),
    "fitted-target": problem_of(
        "A target that memorises the log's 1,000 contexts, n = 500",
        partial(fitted, contexts=1000, n=500),
        control=(*METHODS[:3], BEATS),
    ),
    "adaptive-logger": problem_of(
        "An ε-greedy logger, declared adaptive, 10 batches of 30",
        partial(greedy_logger, batches=10, size=30),
        conditional=("betting", INTERVALS[0]),
    ),
    "rare-heavy-weight": problem_of(
        "The mean of a weighted average, a weight of 15 at rate 0.002 and else 1, n = 200",
        partial(weighted_average, law=TwoWeights((1.0, 15.0), (0.5, 1.0), 0.002, 200)),
        certified=("Theorem 6", "Theorem 6, sharp", *_PROPOSITION_1),
    ),
    "zero-weights": problem_of(
        "The same, a weight of 2 at rate 0.5 and else 0, n = 600",
        partial(weighted_average, law=TwoWeights((0.0, 2.0), (0.5, 0.5), 0.5, 600), exact=False),
        certified=_PROPOSITION_1,
    ),
    "unseen-weight": problem_of(
        "The value in place of that mean, a weight of 10⁶ at rate 10⁻⁵ and else 1, n = 200",
        partial(
            weighted_average, law=TwoWeights((1.0, 1e6), (0.9, 0.1), 1e-5, 200), of_the_value=True
        ),
        control=("Theorem 6",),
    ),
    "weight-sum": problem_of(
        "The sum of weights that are 50 at rate 0.02 and else 0, n = 5,000",
        partial(weight_sum, share=0.02, n=5000),
        certified=("Lemma 4",),
        control=("Lemma 4 with (E W)² for E W²",),
    ),
    "mixture": problem_of(
        "certify_mixture on 2 policies, no contexts, a sorted log, n = 600",
        mixture(_bandit([0.5, 0.5], [0, 0.995]), [1.0], [[[0.2, 0.8]], [[0.22, 0.78]]], 600),
        certified=("Theorem 8",),
    ),
    "mixture-contexts": problem_of(
        "The same, with a rare context that never pays",
        mixture(
            _bandit([0.5, 0.5], [[0, 1], [0, 0]]),
            [0.998, 0.002],
            [[[0.2, 0.8], [0.9, 0.1]], [[0.22, 0.78], [0.5, 0.5]]],
            600,
        ),
        certified=("Theorem 8",),
    ),
}

if __name__ == "__main__":
    sys.exit(main(PROBLEMS, RESULT))
