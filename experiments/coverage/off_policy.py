"""The off-policy problems of the coverage experiment: logs from bandits whose values are known."""

import functools
import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from bandits import Bandit, faulty_logger, good_target, sampled_actions
from coverage_bounds import Claim, Table, around
from coverage_problems import Problem
from coverage_trials import DELTA
from numpy.random import Generator
from scipy.special import ndtr
from scipy.stats import binom

from esbounds import bounds, offpolicy
from esbounds.bounds.off_policy import clipped_proxy_ceilings, smoothing_grid
from esbounds.claims.certificate import Certificate, book
from esbounds.claims.policies import bounds as claims
from esbounds.claims.results import Selection

METHODS = ("betting", "log-smoothing", "efron-stein", "theorem-7")
INTERVALS = tuple(f"{method}, interval" for method in METHODS)
UNSHUFFLED = "sequential betting on the sorted rows"
ONE_SHUFFLE = "sequential betting after one fixed shuffle"
BEATS = "beats the logger"

Rounds = dict[str, Any]  # the arguments of `Log`


@dataclass(frozen=True, eq=False)
class Outcome:
    """One call gives many rows, so a trial keeps what was claimed and not its log."""

    truth: float
    claims: dict[str, Claim]


def _claim_named(name: str, outcome: Outcome) -> Claim:
    return outcome.claims[name]


def _problem(text: str, draw: Callable[[Generator], Outcome], **rows: Iterable[str]) -> Problem:
    tables: dict[str, Table] = {
        status: {name: partial(_claim_named, name) for name in names}
        for status, names in rows.items()
    }
    return Problem(text, draw, tables, vacuous_from=1)


def _evaluate(rounds: Rounds, **options: Any) -> offpolicy.Evaluation:
    """Some problems earn a warning on every log."""
    logging.disable(logging.WARNING)
    try:
        return offpolicy.evaluate(offpolicy.Log(**rounds), delta=DELTA, **options)
    finally:
        logging.disable(logging.NOTSET)


def _at_least(certificate: Certificate) -> Claim:
    return Claim(certificate.empirical, math.inf, certificate.bound)


def _lower_bounds(rounds: Rounds, **options: Any) -> dict[str, Claim]:
    return {c.method: _at_least(c) for c in _evaluate(rounds, **options)}


def _betting(rounds: Rounds, **options: Any) -> Claim:
    return _lower_bounds(rounds, methods="betting", **options)["betting"]


def _intervals(rounds: Rounds, **options: Any) -> dict[str, Claim]:
    ends = {(c.method, c.side): c for c in _evaluate(rounds, two_sided=True, **options)}
    return {
        f"{method}, interval": Claim(c.empirical, c.bound, ends[method, "lower"].bound)
        for (method, side), c in ends.items()
        if side == "upper"
    }


def _beats(selection: Selection, value: float) -> Claim:
    """The logger's value is `value` too, so this is false just when the verdict is yes."""
    lead = abs(selection.policy.bound - selection.logger.bound)
    centre = value + selection.policy.empirical - selection.logger.empirical
    return Claim(centre, math.inf, value + lead if selection.beats_logger else value - lead)


def _rounds(rng: Generator, bandit: Bandit, target: np.ndarray, n: int, by: str = "") -> Rounds:
    """`by` names the column to sort on. A bandit of one context gives tables that read none."""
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
    if methods := [method for method in METHODS if method in rows]:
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
    return _problem(f"{text}, n = {n:,}", draw, certified=certified, control=control)


def _bandit(behaviour: Any, rates: Any) -> Bandit:
    return Bandit(*np.broadcast_arrays(np.atleast_2d(behaviour), np.atleast_2d(rates)))


def _all_equal(contexts: int, rate: float) -> Bandit:
    """Two actions, and every policy has the same value."""
    return _bandit([0.5, 0.5], np.full((contexts, 2), rate))


def _advantages(context: np.ndarray, rounds: Rounds, contexts: int) -> np.ndarray:
    """In each context, how much more action 1 was paid than action 0."""
    return np.bincount(context, rounds["reward"] * (2 * rounds["action"] - 1), contexts)


def selected(rng: Generator, *, policies: np.ndarray, n: int) -> Outcome:
    """`policies` holds each one's action in each context."""
    context, rounds = _all_equal(policies.shape[1], 0.5).rounds(rng, n)
    targets = {str(j): actions[context] for j, actions in enumerate(policies)}
    found = _evaluate(rounds | {"target_action": targets}, methods="betting")
    best = max(found, key=lambda certificate: certificate.bound)
    winner = found.selection
    return Outcome(
        0.5,
        {
            "betting": _at_least(best),
            "winner": _at_least(winner.policy),
            BEATS: _beats(winner, 0.5),
        },
    )


def luckiest(rng: Generator, *, policies: np.ndarray, n: int) -> Outcome:
    context, rounds = _all_equal(policies.shape[1], 0.5).rounds(rng, n)
    best = np.argmax(policies @ _advantages(context, rounds, policies.shape[1]))
    rounds["target_action"] = policies[best, context].astype(int)
    paid = _lower_bounds(rounds, policies_tried=len(policies))
    return Outcome(0.5, paid | {"betting without paying J": _betting(rounds)})


def fitted(rng: Generator, *, contexts: int, n: int) -> Outcome:
    context, rounds = _all_equal(contexts, 0.5).rounds(rng, n)
    advantages = _advantages(context, rounds | {"reward": rounds["reward"] - 0.5}, contexts)
    found = _evaluate(rounds | {"target_action": (advantages > 0).astype(int)[context]})
    rows = {c.method: _at_least(c) for c in found}
    return Outcome(0.5, rows | {BEATS: _beats(found.selection, 0.5)})


def greedy_logger(rng: Generator, *, batches: int, size: int) -> Outcome:
    """After each batch it moves to the action that has paid best, and explores ever less."""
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
    """W is `weights[1]` with probability `share`, and each weight has its own rate of reward."""

    weights: tuple[float, float]
    rates: tuple[float, float]
    share: float
    n: int

    @functools.cached_property
    def mean_of_the_average(self) -> float:
        """Exactly, over the number of second weights. 0/0 is 0."""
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
    """The exact proxy is slow, but where the second weight is rare its `places` recur."""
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
    """Weights of 0 or 1/share, on which Lemma 4 is closest. The truth is their sum."""
    bound = partial(offpolicy.weight_sum_bound, mean=1, n=n, delta=DELTA)
    moments = {"Lemma 4": 1 / share, "Lemma 4 with (E W)² for E W²": 1}
    return Outcome(
        rng.binomial(n, share) / share,
        {name: Claim(n, math.inf, bound(second_moment=m)) for name, m in moments.items()},
    )


def mixture(bandit: Bandit, chances: Any, targets: Any, n: int) -> Callable[[Generator], Outcome]:
    """`chances` are the contexts'. Theorem 8 is slow, but sorted logs of few cells recur."""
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


def _from_claim(claim: claims.ValueBound) -> Claim:
    return Claim(claim.estimate, math.inf, claim.lower(book(DELTA, claim.shares)))


def _smoothing_claim(chosen: np.ndarray, rewards: np.ndarray, kl: float) -> Claim:
    """`chosen` is draws × rows, and the logger is a fair coin."""
    first, second, n = chosen.mean(axis=0), (chosen**2).mean(axis=0), len(rewards)
    smoothed = [
        claims.SampledMean(mean=first @ t / n, mean_square=second @ t**2 / n, ceiling=t.max())
        for t in np.log1p(np.outer(smoothing_grid(n, fine=True), 2 * rewards))
    ]
    estimate = 2 * first @ rewards / n
    return _from_claim(
        claims.PosteriorLogSmoothing(
            rows=n, estimate=estimate, kl=kl, draws=chosen.size, smoothed=smoothed
        )
    )


def _drawn_proxy(chosen: np.ndarray, draws: int) -> claims.SampledProxy:
    """With two actions, the copy of a weight W is W or 2 − W. Every row has the same ceiling."""
    weights, n = 2 * chosen, chosen.shape[1]
    mean = np.mean(weights**2 + (1 + np.abs(weights - 1)) ** 2) / (2 * n)
    ceiling = clipped_proxy_ceilings(np.full(n, 0.5), np.full((1, 2), 0.5)).sum()
    return claims.SampledProxy(mean=mean, ceiling=ceiling, draws=draws)


def _normaliser_claim(
    chosen: np.ndarray, for_each_row: np.ndarray, rewards: np.ndarray, kl: float
) -> Claim:
    weights, (draws, n) = 2 * chosen, chosen.shape
    estimates = np.minimum(1, weights @ rewards / np.maximum(weights.sum(axis=1), n))
    return _from_claim(
        claims.PosteriorClippedNormaliser(
            rows=n,
            estimate=estimates.mean(),
            kl=kl,
            draws=draws,
            estimate_square=np.mean(estimates**2),
            proxy_by_log=_drawn_proxy(chosen, draws),
            proxy_by_row=_drawn_proxy(for_each_row, for_each_row.size),
            y_grid_ratio=4.0,
        )
    )


def posterior(rng: Generator, *, bandit: Bandit, n: int, step: float, draws: int) -> Outcome:
    """π_θ takes action 1 in context c with probability Φ(θ_c). P is N(0, I), and Q is N(μ, I).

    μ follows the log's gradient, and the mean of Φ(θ_c) is Φ(μ_c/√2).
    """
    contexts = len(bandit.rates)
    context, rounds = bandit.rounds(rng, n)
    mean = step * _advantages(context, rounds, contexts)
    kl, rewards, sign = float(mean @ mean / 2), rounds["reward"], 2 * rounds["action"] - 1
    for_each_row = ndtr(sign * rng.normal(mean[context], size=(8, n)))
    found = {
        _POSTERIOR[0]: _smoothing_claim(for_each_row, rewards, kl),
        "log-smoothing without its KL": _smoothing_claim(for_each_row, rewards, 0.0),
    }
    if draws:
        second = ndtr(rng.normal(mean, size=(draws, contexts)))
        chosen = np.hstack([1 - second, second])[:, context + contexts * rounds["action"]]
        found[_POSTERIOR[1]] = _normaliser_claim(chosen, for_each_row, rewards, kl)
    return Outcome(bandit.value(ndtr(np.outer(mean, [-1, 1]) / math.sqrt(2))), found)


def _coin_flips(policies: int, contexts: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(policies, contexts))


_PROPOSITION_1 = ("Proposition 1", "Proposition 1, moments only")
_POSTERIOR = ("posterior log-smoothing", "posterior efron-stein")
_BLIND = [[0.7, 0.3, 0.0], [0.2, 0.8, 0.0]]
_PAST_THE_LOGGER = [[0.3, 0.5, 0.2], [0.5, 0.3, 0.2]]

OFF_POLICY_PROBLEMS = {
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
    "eight-equal-policies": _problem(
        "8 deterministic policies in one call, all as good as the logger, n = 200",
        partial(selected, policies=_coin_flips(8, 50), n=200),
        certified=("betting", "winner", BEATS),
    ),
    "best-of-2000": _problem(
        "The luckiest of 2,000 such policies, with policies_tried, n = 300",
        partial(luckiest, policies=_coin_flips(2000, 60).astype(float), n=300),
        certified=METHODS,
        control=("betting without paying J",),
    ),
    "fitted-target": _problem(
        "A target that memorises the log's 1,000 contexts, n = 500",
        partial(fitted, contexts=1000, n=500),
        control=(*METHODS[:3], BEATS),
    ),
    "adaptive-logger": _problem(
        "An ε-greedy logger, declared adaptive, 10 batches of 30",
        partial(greedy_logger, batches=10, size=30),
        conditional=("betting", INTERVALS[0]),
    ),
    "rare-heavy-weight": _problem(
        "The mean of a weighted average, a weight of 15 at rate 0.002 and else 1, n = 200",
        partial(weighted_average, law=TwoWeights((1.0, 15.0), (0.5, 1.0), 0.002, 200)),
        certified=("Theorem 6", *_PROPOSITION_1),
    ),
    "zero-weights": _problem(
        "The same, a weight of 2 at rate 0.5 and else 0, n = 600",
        partial(weighted_average, law=TwoWeights((0.0, 2.0), (0.5, 0.5), 0.5, 600), exact=False),
        certified=_PROPOSITION_1,
    ),
    "unseen-weight": _problem(
        "The value in place of that mean, a weight of 10⁶ at rate 10⁻⁵ and else 1, n = 200",
        partial(
            weighted_average, law=TwoWeights((1.0, 1e6), (0.9, 0.1), 1e-5, 200), of_the_value=True
        ),
        control=("Theorem 6",),
    ),
    "weight-sum": _problem(
        "The sum of weights that are 50 at rate 0.02 and else 0, n = 5,000",
        partial(weight_sum, share=0.02, n=5000),
        certified=("Lemma 4",),
        control=("Lemma 4 with (E W)² for E W²",),
    ),
    "mixture": _problem(
        "certify_mixture on 2 policies, no contexts, a sorted log, n = 600",
        mixture(_bandit([0.5, 0.5], [0, 0.995]), [1.0], [[[0.2, 0.8]], [[0.22, 0.78]]], 600),
        certified=("Theorem 8",),
    ),
    "mixture-contexts": _problem(
        "The same, with a rare context that never pays",
        mixture(
            _bandit([0.5, 0.5], [[0, 1], [0, 0]]),
            [0.998, 0.002],
            [[[0.2, 0.8], [0.9, 0.1]], [[0.22, 0.78], [0.5, 0.5]]],
            600,
        ),
        certified=("Theorem 8",),
    ),
    "posterior": _problem(
        "A Gaussian posterior fitted to the noise in 30 contexts, 200 draws, n = 500",
        partial(posterior, bandit=_all_equal(30, 0.8), n=500, step=0.15, draws=200),
        certified=_POSTERIOR,
    ),
    "posterior-memorises": _problem(
        "The same in 300 contexts, n = 500",
        partial(posterior, bandit=_all_equal(300, 0.8), n=500, step=1.0, draws=0),
        control=("log-smoothing without its KL",),
    ),
}
