"""Each off-policy bound, recomputed from the raw log and the δ that it says it spent."""

import itertools
import math
from typing import NamedTuple

import mpmath as mp
import numpy as np
import offpolicy_oracle as exact
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import seeded

from esbounds.bounds import off_policy
from esbounds.bounds.weighted import Laws
from esbounds.certificates.certificate import book
from esbounds.certificates.policies import bounds as claims
from esbounds.common.noise import Purpose, permutation
from esbounds.offpolicy import Log, certify_mixture, evaluate

METHODS = ["betting", "log-smoothing", "efron-stein", "theorem-7"]
CLOSE = 1e-7


class Raw(NamedTuple):
    """Rewards in [0, 1], and tables of n × K. `log` gives one row where there are no contexts."""

    action: np.ndarray
    reward: np.ndarray
    behaviour: np.ndarray
    targets: dict[str, np.ndarray]
    contexts: bool

    def log(self, low=0, high=1):
        rows = slice(None) if self.contexts else 0
        return Log(
            reward=low + (high - low) * self.reward,
            action=self.action,
            behaviour=self.behaviour[rows],
            target={name: table[rows] for name, table in self.targets.items()},
            reward_range=(low, high),
        )

    def rows(self, name, seed=None, side="lower"):
        """The (W, R) pairs and the laws of W, in the order that the bounds read them."""
        n, target = len(self.action), self.targets[name]
        order = np.arange(n) if seed is None else permutation(n, Purpose.SHUFFLE_LOG, seed)
        weights = [target[k, self.action[k]] / self.behaviour[k, self.action[k]] for k in order]
        rewards = (self.reward if side == "lower" else 1 - self.reward)[order]
        pairs = list(zip(map(float, weights), rewards.tolist(), strict=True))
        return pairs, exact.weight_laws(target[order].tolist(), self.behaviour[order].tolist())


def drawn(behaviour, targets, rates, n, seed=0):
    """Each table is contexts × actions."""
    rng = np.random.default_rng(seed)
    context = rng.integers(len(behaviour), size=n)
    behaviour = np.array(behaviour)[context]
    action = rng.multinomial(1, behaviour).argmax(axis=1)
    reward = rng.binomial(4, np.array(rates)[action]) / 4
    tables = {name: np.array(table, float)[context] for name, table in targets.items()}
    return Raw(action, reward, behaviour, tables, contexts=context.any())


RATES = [0.2, 0.5, 0.8]
FLAT = [[0.4, 0.3, 0.3]]
TWO = [[0.4, 0.3, 0.3], [0.2, 0.3, 0.5]]
NEAR = {"a": [[0.3, 0.3, 0.4]]}
THREE = {"a": [[0.3, 0.3, 0.4]] * 2, "b": [[0, 0, 1], [0, 0.1, 0.9]], "c": TWO}
LOGS = {
    "no contexts": drawn(FLAT, NEAR, RATES, 1200),
    "contexts": drawn(TWO, {"a": [[0.3, 0.3, 0.4], [0.1, 0.4, 0.5]]}, RATES, 2000),
    "deterministic": drawn(FLAT, {"a": [[0, 0, 1]]}, RATES, 300),
    "heavy": drawn([[0.9, 0.095, 0.005]], {"a": [[0.6, 0.2, 0.2]]}, RATES[::-1], 600),
    "unsupported": drawn([[0, 0.5, 0.5]], {"a": [[0.1, 0.4, 0.5]]}, RATES, 800),
    "three policies": drawn(TWO, THREE, RATES, 700),
}


def assert_just_below(found, truth):
    assert max(0, truth - CLOSE) <= found <= truth


def assert_recomputes(c, raw, low=0, high=1):
    pairs, laws = raw.rows(c.inputs["policy"], side=c.side)
    ys, n, spent = [w * r for w, r in pairs], len(pairs), dict(c.delta_spent)
    found = (mp.mpf(c.bound) - low if c.side == "lower" else high - mp.mpf(c.bound)) / (high - low)
    assert c.vacuous == (found == 0)
    if c.method == "betting" and not c.inputs["adaptive"]:
        wealths = (exact.best_constant_wealth(ys, float(found) + step) for step in (0, CLOSE))
        assert next(wealths) >= -math.log(spent.pop("betting")) > next(wealths)
    elif c.method == "betting":
        delta = spent.pop("betting")
        assert exact.refutes(ys, float(found), delta)
        assert not exact.refutes(ys, float(found) + CLOSE, delta)
    elif c.method == "log-smoothing":
        lambdas = [4.0**j / math.sqrt(n) for j in range(-1, 4)]
        assert_just_below(found, exact.log_smoothing(ys, lambdas, spent.pop("log-smoothing")))
    else:
        if c.method == "efron-stein":
            y = exact.moment(laws, 2) / (4 * n**2) * (9 / 16 if c.form == "sharp" else 1)
            truth = exact.clipped_normaliser(pairs, laws, spent.pop("radius"), y, c.form)
        else:
            truth = exact.theorem_7(pairs, laws, spent.pop("radius") + spent.pop("weight-sum"))
        if raw.contexts:
            truth = exact.mean_below(truth, n, spent.pop("contexts"))
        assert_just_below(found, truth)
    assert not spent


def total_spent(certificates):
    return mp.fsum(share for c in certificates for share in c.delta_spent.values())


def assert_each_method_spends(found, delta):
    for kind in {(c.method, c.form) for c in found}:
        spent = total_spent(c for c in found if (c.method, c.form) == kind)
        assert delta * (1 - 1e-9) <= spent <= delta


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("two_sided", [False, True])
def test_every_row_is_just_inside_its_formula(name, two_sided):
    raw = LOGS[name]
    found = evaluate(raw.log(), delta=0.1, two_sided=two_sided)
    assert len(found) == (len(METHODS) + 1) * len(raw.targets) * (1 + two_sided)
    assert_each_method_spends(found, 0.1)
    for certificate in found:
        assert certificate.status == "certified"
        assert_recomputes(certificate, raw)
    if name in ("no contexts", "contexts"):
        assert not any(c.vacuous for c in found)


def test_a_large_delta_leaves_theorem_7_its_least_x():
    raw = LOGS["no contexts"]
    assert_recomputes(evaluate(raw.log(), delta=0.9, methods="theorem-7")[0], raw)


def test_a_declared_range_is_rescaled_on_both_sides():
    raw = LOGS["no contexts"]
    for certificate in evaluate(raw.log(-3, 5), two_sided=True):
        assert certificate.status == "conditional"
        assert_recomputes(certificate, raw, -3, 5)


def test_policies_tried_elsewhere_share_delta():
    raw = LOGS["deterministic"]
    found = evaluate(raw.log(), policies_tried=50)
    assert_each_method_spends(found, 0.05 / 50)
    assert (
        total_spent([found.selection.policy]) * 50 + total_spent([found.selection.logger]) <= 0.05
    )
    for certificate in found:
        assert_recomputes(certificate, raw)


def test_an_adaptive_log_is_bet_on_in_its_own_order():
    raw = LOGS["heavy"]
    (certificate,) = evaluate(raw.log(), adaptive=True)
    assert (certificate.method, certificate.status) == ("betting", "conditional")
    assert_recomputes(certificate, raw)


@pytest.mark.parametrize(
    ("name", "method", "winner", "beats"),
    [
        ("three policies", "betting", "b", True),
        ("three policies", "efron-stein", "b", False),
        ("no contexts", "log-smoothing", "a", False),
    ],
)
def test_the_winner_and_the_logger_hold_together(name, method, winner, beats):
    raw = LOGS[name]
    found = evaluate(raw.log(), methods=method)
    policy, logger = found.selection.certificates
    assert found.selection.winner == max(found, key=lambda c: c.bound).inputs["policy"] == winner
    assert total_spent([policy]) * len(raw.targets) + total_spent([logger]) <= 0.05
    assert_recomputes(policy, raw)
    ceiling = oracle.kl_root(raw.reward.mean(), -mp.log(total_spent([logger])) / len(raw.reward))
    assert ceiling <= logger.bound <= ceiling + CLOSE
    assert found.selection.beats_logger == (policy.bound > ceiling) == beats


def test_the_estimates_are_the_usual_ones():
    raw = LOGS["unsupported"]
    weights, rewards = np.transpose(raw.rows("a", None)[0])
    found = evaluate(raw.log()).estimates["a"]
    assert found.importance_sampling == pytest.approx(np.mean(weights * rewards))
    assert found.weighted_importance_sampling == pytest.approx(np.average(rewards, weights=weights))
    assert found.effective_sample_size == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert found.unsupported_mass == pytest.approx(0.1)


def test_theorem_7_is_0_where_two_negative_factors_would_make_it_positive():
    raw = drawn([[0.99, 0.01]], {"a": [[0.5, 0.5]]}, [0, 0], 20)
    assert exact.lemma_4(20, exact.moment(raw.rows("a", 0)[1], 2), math.log(40)) < 0
    assert evaluate(raw.log(), methods="theorem-7")[0].bound == 0


@pytest.mark.parametrize("by", ["action", "reward"])
def test_the_order_of_the_rows_changes_no_bound(by):
    raw = LOGS["three policies"]
    order = np.argsort(getattr(raw, by))
    targets = {name: table[order] for name, table in raw.targets.items()}
    ordered = Raw(raw.action[order], raw.reward[order], raw.behaviour[order], targets, True)
    found, wanted = ([c.bound for c in evaluate(r.log(), two_sided=True)] for r in (ordered, raw))
    assert found == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize(("values", "n"), [((0, 1), 1), ((0, 1), 5), ((0, 0.4, 10), 6)])
@pytest.mark.parametrize("rare", [0.02, 0.0499, 0.2, 0.54])
def test_the_bet_chosen_in_hindsight_fails_with_at_most_delta_exactly(values, n, rare):
    """Over every multiset of outcomes. With one row, Markov's inequality leaves it no room."""
    rare /= values[-1]
    chances = [(1 - rare) / (len(values) - 1)] * (len(values) - 1) + [rare]
    truth, failing = np.dot(values, chances), 0
    for counts in itertools.product(range(n + 1), repeat=len(values)):
        if sum(counts) == n:
            y = np.repeat(values, counts)
            log = Log(
                reward=np.minimum(y, 1),
                propensity=1 / np.maximum(y, 1),
                target_propensity=y * 0 + 1,
            )
            failing += stats.multinomial.pmf(counts, n, chances) * (evaluate(log)[0].bound > truth)
    assert failing <= 0.05
    if n == 1 and rare < 0.05:
        assert failing == pytest.approx(rare)


def test_betting_holds_on_a_log_sorted_by_reward():
    """The exact chance of failure, for 280 rewards that are 1 at the rate 0.3."""
    n, ones = 280, np.ones(280)
    chance = 0
    for paid in range(55, 115):
        log = Log(reward=np.arange(n) >= n - paid, propensity=ones, target_propensity=ones)
        chance += stats.binom.pmf(paid, n, 0.3) * (evaluate(log, methods="betting")[0].bound > 0.3)
    assert chance <= 0.05


@pytest.mark.parametrize("contexts", [False, True])
@pytest.mark.parametrize("posterior", [[0.25, 0.75], None])
def test_the_mixture_is_just_inside_theorem_8(posterior, contexts):
    """With two actions, V^WA is a sum over binomial counts. The contexts share one law of W."""
    n, prior, size = 160, [0.9, 0.1], 1 + contexts
    targets = {"a": [[0.45, 0.55], [0.55, 0.45]][:size], "b": [[0.3, 0.7], [0.7, 0.3]][:size]}
    raw = drawn([[0.5, 0.5]] * size, targets, [0.9, 1], n)
    (c,) = certify_mixture(raw.log(), posterior=posterior, prior=prior, delta=0.2, seed=3)
    q, spent = c.inputs["probabilities"], dict(c.delta_spent)
    assert q == (posterior or q)
    assert total_spent([c]) <= 0.2
    x, terms = max(2, mp.log(2 / spent.pop("theorem-8"))), []
    for name in targets:
        pairs, laws = raw.rows(name, 3)
        proxy = exact.proxy_of_two_values(
            [w for w, _ in pairs], laws[0], lambda w, u: w * w + u * u
        )
        bias = abs(n / exact.lemma_4(n, exact.moment(laws, 2), x) - 1)
        terms.append([exact.weighted_average(pairs), float(bias), proxy])
    estimate, bias, proxy = np.array(q) @ terms
    kl, y = stats.entropy(q, prior), 1.01 / (2 * n)  # the least E W² is 1.01
    truth = estimate - min(1, bias) - oracle.radius(proxy, kl, mp.exp(-x), [y], "printed")
    if contexts:
        truth = oracle.kl_root(truth, (kl + mp.log(2 * mp.sqrt(n) / spent.pop("contexts"))) / n, 0)
    assert not spent
    assert 0 < truth - 3e-4 <= c.bound <= truth


@st.composite
def policies(draw, n, actions=3):
    """n rows of probabilities, some of them 0 and some tiny."""
    mass = st.sampled_from([0.0, 1e-6, 0.01, 0.1, 0.5, 1.0])
    rows = st.lists(mass, min_size=actions, max_size=actions).filter(any)
    table = np.array(draw(st.lists(rows, min_size=n, max_size=n)))
    return table / table.sum(axis=1, keepdims=True)


def as_laws(target, behaviour):
    return Laws(target / np.where(behaviour > 0, behaviour, np.inf), behaviour)


def clipped_estimate(pairs):
    return float(off_policy.clipped_estimate(*np.transpose(pairs)))


PAIR = st.tuples(st.sampled_from([0.0, 0.1, 1.0, 2.5, 9.0, 1e4]), st.sampled_from([0.0, 0.4, 1.0]))


@seeded
@given(st.lists(PAIR, min_size=1, max_size=6), PAIR, st.integers(0, 5))
def test_one_replacement_moves_the_clipped_estimate_by_at_most_the_bracket(pairs, other, place):
    k = place % len(pairs)
    moved = clipped_estimate(pairs) - clipped_estimate([*pairs[:k], other, *pairs[k + 1 :]])
    earlier = sum(w for w, _ in pairs[:k])
    assert abs(moved) <= exact.bracket(earlier, pairs[k][0], other[0], len(pairs)) + 1e-15


@settings(seeded, max_examples=30)
@given(policies(3), policies(3), st.randoms(use_true_random=False))
def test_the_clipped_estimate_is_biased_down_and_its_proxy_is_covered(target, behaviour, random):
    """By enumeration of three rows with unlike contexts. The logger may lack support."""
    rates = np.array([[random.choice([0, 0.3, 1]) for _ in row] for row in target])
    laws = as_laws(target, behaviour)
    joint = [
        [((w, r), p * (m if r else 1 - m)) for w, p, m in zip(*row, strict=True) for r in (0, 1)]
        for row in zip(laws.values.tolist(), behaviour.tolist(), rates.tolist(), strict=True)
    ]
    logs = list(exact.outcomes(joint))
    mean = math.fsum(chance * clipped_estimate(pairs) for pairs, chance in logs)
    assert mean <= np.sum(target * rates) / 3 + 1e-15
    pairs, _ = random.choice(logs)
    proxy = off_policy.clipped_proxy(np.array(pairs)[:, 0], laws)
    assert exact.efron_stein_proxy(exact.clipped_average, pairs, joint) <= proxy * (1 + 1e-12)


@settings(seeded, max_examples=100)
@given(policies(2), policies(2), st.sampled_from([1, 2, 5, 40]), st.integers(0, 99), st.booleans())
def test_the_ceiling_is_above_the_proxy_of_any_target(target, behaviour, n, seed, memorises):
    rng = np.random.default_rng(seed)
    context = rng.integers(2, size=n)
    target, behaviour = target[context], behaviour[context]
    action = [rng.choice(np.flatnonzero(row)) for row in behaviour]  # rare ones too
    if memorises:
        target = np.eye(3)[action]
    logged = np.arange(n), action
    weights = target[logged] / behaviour[logged]
    truth = exact.clipped_proxy(weights, exact.weight_laws(target, behaviour))
    assert off_policy.clipped_proxy(weights, as_laws(target, behaviour)) == pytest.approx(truth)
    terms = off_policy.clipped_proxy_terms(weights, as_laws(target, behaviour), n)
    assert (terms <= off_policy.clipped_proxy_ceilings(behaviour[logged], behaviour)).all()


def test_the_proxy_of_a_log_too_long_for_one_block():
    rng = np.random.default_rng(0)
    target, behaviour = rng.dirichlet(np.ones(400), size=(2, 200))
    weights = (target / behaviour)[:, 0]
    truth = exact.clipped_proxy(weights, exact.weight_laws(target.tolist(), behaviour.tolist()))
    assert off_policy.clipped_proxy(weights, as_laws(target, behaviour)) == pytest.approx(truth)


def ledger(claim):
    spent = book(0.05, claim.shares)
    assert mp.fsum(spent.values()) <= 0.05
    return spent


MEAN_EVENTS = ("monte-carlo-mean-kl", "monte-carlo-mean-bernstein")


@pytest.mark.parametrize(("draws", "kl"), [(30, 0.0), (5000, 12.0)])
def test_the_posterior_clipped_normaliser_is_its_formula(draws, kl):
    """Few draws favour the kl event, and many Bernstein's."""
    n, estimates = 3000, np.random.default_rng(0).uniform(0.85, 0.95, draws)
    claim = claims.PosteriorClippedNormaliser(
        rows=n,
        estimate=estimates.mean(),
        estimate_square=np.mean(estimates**2),
        kl=kl,
        draws=draws,
        proxy_by_log=claims.SampledProxy(mean=0.001, ceiling=0.01, draws=draws),
        proxy_by_row=claims.SampledProxy(mean=0.0011, ceiling=0.02, draws=2 * n),
        y_grid_ratio=4.0,
    )
    spent = ledger(claim)
    mean = exact.drawn_mean_below(estimates, 1, *(spent[event] for event in MEAN_EVENTS))
    by_log = 0.01 * oracle.kl_root(0.1, -mp.log(spent["monte-carlo-proxy-by-log"]) / draws)
    by_row = 0.02 * oracle.kl_root(0.055, -mp.log(spent["monte-carlo-proxy-by-row"]) / (2 * n))
    assert (by_row < by_log) == (draws == 30)
    proxy = min(by_log, by_row) + 1 / (4 * n)
    ys = [4**j / n**2 for j in range(20) if 4**j <= n]
    truth = mean - oracle.radius(proxy, kl, spent["radius"], ys, "tight")
    assert truth > 0.1
    assert_just_below(claim.lower(spent), truth)


@pytest.mark.parametrize(("each", "kl", "rate"), [(1, 0.0, 0.2), (12, 9.0, 1.0)])
def test_the_posterior_log_smoothing_is_its_formula(each, kl, rate):
    n, rng = 300, np.random.default_rng(0)
    scaled = (rng.random(n) < rate) / rng.choice([0.8, 0.9], n)  # R/π_b
    chosen = rng.uniform(0.5, 0.6, (each, n))
    lambdas = [2.0**j / math.sqrt(n) for j in range(-2, 7)]
    tops = {lam: math.log1p(lam * scaled.max()) for lam in lambdas}
    terms = {lam: (chosen * np.log1p(lam * scaled)).ravel() for lam in lambdas}
    smoothed = [
        claims.SampledMean(mean=values.mean(), mean_square=np.mean(values**2), ceiling=tops[lam])
        for lam, values in terms.items()
    ]
    claim = claims.PosteriorLogSmoothing(
        rows=n, estimate=np.mean(chosen * scaled), kl=kl, draws=each * n, smoothed=smoothed
    )
    spent = {event: share / len(terms) for event, share in ledger(claim).items()}
    truth = max(
        exact.smoothing_bound(
            exact.drawn_mean_below(values, tops[lam], *(spent[event] for event in MEAN_EVENTS)),
            *(lam, kl, n, spent["log-smoothing"]),
        )
        for lam, values in terms.items()
    )
    assert truth > 0
    assert_just_below(claim.lower(ledger(claim)), truth)
