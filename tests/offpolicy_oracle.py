"""Independent implementations of the off-policy formulas: enumeration, plain loops and mpmath.

A law is a list of (value, probability) pairs, and `laws` has one for each row.
"""

import itertools
import math

import mpmath as mp
import numpy as np
import oracle
from scipy.optimize import minimize_scalar


def outcomes(laws):
    """Every sequence of values, with its probability."""
    for pairs in itertools.product(*laws):
        if chance := math.prod(p for _, p in pairs):
            yield [value for value, _ in pairs], chance


def ratio(part, whole):
    return part / whole if part else 0.0


def weighted_average(pairs):
    return ratio(sum(w * r for w, r in pairs), sum(w for w, _ in pairs))


def clipped_average(pairs):
    return sum(w * r for w, r in pairs) / max(len(pairs), sum(w for w, _ in pairs))


def conditional_sum(sample, laws, term):
    """Σ_k E[term(sequence, the same with place k drawn again, k) | the first k values]."""
    return math.fsum(
        chance * term([*sample[: k + 1], *later], [*sample[:k], copy, *later], k)
        for k in range(len(sample))
        for (copy, *later), chance in outcomes(laws[k:])
    )


def max_proxy(weights, laws):
    return conditional_sum(
        weights, laws, lambda w, u, k: max(ratio(w[k], sum(w)), ratio(u[k], sum(u))) ** 2
    )


def printed_proxy(weights, laws):
    """V^WA."""
    return conditional_sum(
        weights, laws, lambda w, u, k: ratio(w[k], sum(w)) ** 2 + ratio(u[k], sum(u)) ** 2
    )


def efron_stein_proxy(statistic, pairs, laws):
    return conditional_sum(pairs, laws, lambda s, t, _: (statistic(s) - statistic(t)) ** 2)


def proxy_of_two_values(weights, law, term):
    """For long samples of one law: the later weights matter only through a binomial count."""
    (low, _), (high, p) = law
    total = 0.0
    for k, w in enumerate(weights):
        m, earlier = len(weights) - k - 1, sum(weights[:k])
        for count in range(m + 1):
            rest = earlier + count * high + (m - count) * low
            chance = math.comb(m, count) * p**count * (1 - p) ** (m - count)
            total += chance * sum(q * term(ratio(w, rest + w), ratio(u, rest + u)) for u, q in law)
    return total


def moment(laws, power):
    return math.fsum(p * w**power for law in laws for w, p in law)


def lemma_4(means, second_moments, x):
    return means - mp.sqrt(2 * mp.mpf(x) * second_moments)


def proposition_1(weights, laws, u):
    total = 0.0
    for k, w in enumerate(weights):
        floor = max(0.0, moment(laws[k + 1 :], 1) - math.sqrt(2 * u * moment(laws[k + 1 :], 2)))
        rest = sum(weights[:k]) + floor
        total += sum(p * ratio(max(w, v), rest + max(w, v)) ** 2 for v, p in laws[k])
        total += math.exp(-u) * (floor > 0)
    return total


def weight_laws(target, behaviour):
    """Both are n × K. An action that the logger never takes has no weight."""
    return [
        [(t / b, b) for t, b in zip(*rows, strict=True) if b]
        for rows in zip(target, behaviour, strict=True)
    ]


def bracket(earlier, weight, copy, n):
    return max(weight, copy) / max(n, earlier + max(weight, copy))


def clipped_proxy(weights, laws):
    """V̄. With no earlier weights, each bracket is at its largest over the orders of the rows."""
    rows = zip(weights, laws, strict=True)
    return sum(p * bracket(0, w, copy, len(weights)) ** 2 for w, law in rows for copy, p in law)


def mean_below(mean, count, delta):
    return oracle.kl_root(mean, -mp.log(delta) / count, 0) if mean > 0 else 0


def clipped_normaliser(pairs, laws, delta, y, form="tight"):
    proxy = clipped_proxy([w for w, _ in pairs], laws)
    return max(0, clipped_average(pairs) - oracle.radius(proxy, 0, delta, [y], form))


def theorem_7(pairs, laws, delta):
    x, n = max(2, mp.log(2 / mp.mpf(delta))), len(pairs)
    floor = lemma_4(moment(laws, 1), moment(laws, 2), x)
    if floor <= 0:
        return 0
    proxy = (sum(w * w for w, _ in pairs) + moment(laws, 2)) / floor**2
    radius = oracle.radius(2 * proxy, 0, mp.exp(-x), [moment(laws, 2) / floor**2], "printed")
    return max(0, floor / n * (weighted_average(pairs) - radius))


def smoothing_bound(smoothed, lam, divergence, n, delta):
    return (mp.exp(smoothed - (divergence - mp.log(delta)) / n) - 1) / lam


def log_smoothing(ys, lambdas, delta):
    n, share = len(ys), delta / len(lambdas)
    means = {lam: math.fsum(math.log1p(lam * y) for y in ys) / n for lam in lambdas}
    return max(0, *(smoothing_bound(mean, lam, 0, n, share) for lam, mean in means.items()))


def best_constant_wealth(ys, m):
    """The logarithm of the most that Π(1 − f + f·Y/m) reaches, over fractions f in [0, 1]."""
    ratios = np.array(ys) / m - 1
    options = {"bounds": (0, 1), "options": {"xatol": 1e-12}}
    return -minimize_scalar(lambda f: -np.log1p(f * ratios).sum(), **options).fun


def refutes(ys, m, delta):
    """Whether betting against m ever reaches 1/δ. The variance estimate starts from ¼."""
    wealth, total, squares = 1.0, 0.0, 0.25
    for i, y in enumerate(ys, 1):
        stake = min(math.sqrt(2 * math.log(1 / delta) / (len(ys) * squares / i)), 1 / (2 * m))
        wealth *= 1 + stake * (y - m)
        if wealth >= 1 / delta:
            return True
        total += y
        squares += (y - min(1, total / i)) ** 2
    return False


def drawn_mean_below(values, top, by_kl, by_bernstein):
    """The better of two events, for independent values in [0, top]."""
    n, x = len(values), mp.log(2 / mp.mpf(by_bernstein))
    mean = math.fsum(values) / n
    variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
    bernstein = mean - mp.sqrt(2 * variance * x / n) - 7 * top * x / (3 * (n - 1))
    return max(top * mean_below(mean / top, n, by_kl), bernstein)
