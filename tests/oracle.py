"""Independent implementations: the formulas in mpmath, and the network in plain NumPy."""

import functools
import itertools
import math
from fractions import Fraction

import jax
import mpmath as mp
import numpy as np

mp.mp.dps = 50


def kl(q, p):
    q, p = mp.mpf(q), mp.mpf(p)
    if (p == 0 and q > 0) or (p == 1 and q < 1):
        return mp.inf
    return (q * mp.log(q / p) if q else 0) + ((1 - q) * mp.log((1 - q) / (1 - p)) if q < 1 else 0)


def kl_root(q, c, end=1):
    near, far = mp.mpf(q), mp.mpf(end)
    for _ in range(140):
        middle = (near + far) / 2
        near, far = (middle, far) if kl(q, middle) <= c else (near, middle)
    return (near + far) / 2


def pac_bayes_kl(q, divergence, n, delta):
    return kl_root(q, (divergence + mp.log(2 * mp.sqrt(n) / delta)) / n)


def radius(v, divergence, delta, ys, form):
    v, x = mp.mpf(v), mp.log(len(ys) / mp.mpf(delta))
    v *= mp.mpf(9) / 16 if form == "sharp" else 1
    if form != "printed":
        return min(mp.sqrt(2 * (v + y) * (divergence + x + mp.log(1 + v / y) / 2)) for y in ys)
    x = max(x, 2)
    return min(mp.sqrt(2 * (v + y) * (divergence + x + x / 2 * mp.log(1 + v / y))) for y in ys)


def theorem_5(s, divergence, n, delta):
    s, n, x = mp.mpf(s), mp.mpf(n), max(2, mp.log(2 / mp.mpf(delta)))
    c = divergence + x + x * mp.log(mp.sqrt(1 + n))
    u = s + mp.sqrt(2 * s * c / n) + (2 * c + mp.root(2, 4) * mp.sqrt(c) + 1 / mp.sqrt(2)) / n
    return mp.sqrt(2 * (1 / n**2 + 2 * u / n) * c)


def bernstein(mean, mean_square, top, count, delta):
    variance = (mp.mpf(mean_square) - mp.mpf(mean) ** 2) * count / (count - 1)
    x = mp.log(2 / mp.mpf(delta))
    return min(top, mean + mp.sqrt(2 * variance * x / count) + 7 * top * x / (3 * (count - 1)))


def tail(power, clip, classes, gap, spread):
    start = mp.log(classes) + gap

    def integrand(t):
        return power * t ** (power - 1) * (classes - 1) * mp.ncdf(-(t - start) / spread)

    edge = max(mp.mpf(clip), start)
    knots = [edge + k * spread for k in (0, 0.05, 0.2, 0.5, 1, 2, 4, 8, 16)]
    with mp.workdps(20):
        # quad's tolerance is absolute, so the integrand is brought to order one.
        unit = integrand(edge)
        above = unit * mp.quad(lambda t: integrand(t) / unit, knots)
    return edge**power - mp.mpf(clip) ** power + above


def squared_tail(power, clip, gap, spread):
    def integrand(t):
        return power * t ** (power - 1) * 2 * mp.ncdf(-(mp.sqrt(t) - gap) / spread)

    edge = max(mp.mpf(clip), mp.mpf(gap) ** 2)
    knots = [(mp.sqrt(edge) + k * mp.mpf(spread)) ** 2 for k in (0, 0.2, 1, 4, 12)]
    with mp.workdps(25):
        unit = integrand(edge) * (knots[1] - edge)
        above = unit * mp.quad(lambda t: integrand(t) / unit, knots)
    return edge**power - mp.mpf(clip) ** power + above


@functools.cache
def kl_inverse(q, c, side="upper"):
    """`kl_root` on a logarithmic scale, so that a root near 0 keeps its digits too."""
    end = 1 if side == "upper" else 0
    if q == end or c == 0:
        return mp.mpf(q)
    if q == 1 - end:
        return mp.exp(-c) if q else -mp.expm1(-c)
    near, far = mp.mpf(q), mp.mpf(end or "1e-400")
    for _ in range(70):
        middle = mp.sqrt(near * far)
        near, far = (middle, far) if kl(q, middle) <= c else (near, middle)
    return far


def budget(divergence, n, delta):
    return (divergence + mp.log(2 * mp.sqrt(n) / delta)) / n


def maurer(q, divergence, n, delta, side="upper"):
    return kl_inverse(q, budget(divergence, n, delta), side)


def any_n(q, divergence, n, delta, side="upper"):
    return kl_inverse(q, (divergence + mp.log((n + 1) / mp.mpf(delta))) / n, side)


def mcallester(q, divergence, n, delta):
    return q + mp.sqrt(budget(divergence, n, delta) / 2)


def refined_pinsker(q, divergence, n, delta):
    c = budget(divergence, n, delta)
    return q + mp.sqrt(2 * c * q) + 2 * c


def quadratic(q, divergence, n, delta):
    c = budget(divergence, n, delta)
    return (mp.sqrt(q + c / 2) + mp.sqrt(c / 2)) ** 2


def thiemann(q, divergence, n, delta, lam=None):
    if lam is None:  # the least over λ is the quadratic bound
        return quadratic(q, divergence, n, delta)
    lam = mp.mpf(lam)
    return q / (1 - lam / 2) + budget(divergence, n, delta) / (lam * (1 - lam / 2))


def default_lambdas(n):
    halving = (8 / mp.mpf(2) ** k for k in itertools.count())
    return list(itertools.takewhile(lambda lam: lam**2 * n >= 16, halving))


def catoni(q, divergence, n, delta, lambdas=None):
    lambdas = [mp.mpf(lam) for lam in lambdas or default_lambdas(n)]
    c = (divergence + mp.log(len(lambdas) / mp.mpf(delta))) / n
    return min((1 - mp.exp(-lam * q - c)) / (1 - mp.exp(-lam)) for lam in lambdas)


def unexpected_bernstein(q, s, divergence, n, delta, etas=None):
    etas = [mp.mpf(eta) for eta in etas or [1 - mp.exp(-lam) for lam in default_lambdas(n)]]
    cost = divergence + mp.log(len(etas) / mp.mpf(delta))
    return min(q + s * (-eta - mp.log(1 - eta)) / eta + cost / (eta * n) for eta in etas)


def hoeffding(mean, count, delta, top=1, side="upper"):
    return top * kl_inverse(mp.mpf(mean) / top, mp.log(1 / mp.mpf(delta)) / count, side)


def bernstein_end(mean, mean_square, count, delta, top, side):
    """The lower end is the upper one of the reflected values, H − X."""
    mean, top = mp.mpf(mean), mp.mpf(top)
    variance = max(0, mean_square - mean**2)
    centre = mean if side == "upper" else top - mean
    # The constant keeps a variance of 0 from rounding to a negative one.
    end = bernstein(centre, (centre**2 + variance) * (1 + mp.mpf("1e-45")), top, count, delta)
    return end if side == "upper" else top - end


def binomial_tail(errors, n, p):
    """P(Binomial(n, p) ≤ errors), summed downwards from the last term until the rest is nothing."""
    p = mp.mpf(p)
    if p == 1:
        return mp.mpf(errors == n)
    ways = mp.loggamma(n + 1) - mp.loggamma(errors + 1) - mp.loggamma(n - errors + 1)
    last = mp.exp(ways + errors * mp.log(p) + (n - errors) * mp.log(1 - p))
    # In fixed point: n = 10⁹ can take 10⁵ terms.
    term = total = one = 2**200
    odds = int(one * (1 - p) / p)
    for k in range(errors, 0, -1):
        term = term * k * odds // ((n - k + 1) * one)
        total += term
        if term < total >> 100:
            break
    return last * total / one


def mcdiarmid(differences, delta):
    return mp.sqrt(sum(mp.mpf(c) ** 2 for c in differences) / 2 * mp.log(2 / mp.mpf(delta)))


def default_ys(n, ratio=4):
    growing = (Fraction(ratio) ** k / n**2 for k in itertools.count())
    ys = itertools.takewhile(lambda y: y <= Fraction(1, n), growing)
    return [mp.mpf(y.numerator) / y.denominator for y in ys]


def y_free(v, mean_v, divergence, delta):
    return mp.sqrt(2 * (mp.mpf(mean_v) + v) * (divergence + 2 * mp.log(2 / mp.mpf(delta))))


def y_free_of_one(v, mean_v, delta):
    return 2 * mp.sqrt((mp.mpf(v) + mean_v) * mp.log(mp.sqrt(2) / delta))


def theorem_5_tight(s, divergence, n, delta):
    v = min(1, s + maurer(s, divergence, n, delta / 2)) / mp.mpf(n)
    return radius(v, divergence, delta / 2, default_ys(n), "tight")


def corollary_1(a1, a2, b, choices, tails, divergence, n, delta, form, ys, side):
    b, a2, moment_delta = mp.mpf(b), mp.mpf(a2), mp.mpf(delta) * 2 / 15
    m2 = b**2 * maurer(a2 / b**2, divergence, n, moment_delta / choices) + tails[1]
    v = (a2 + tails[1] + m2) / n
    gap = radius(v, divergence, delta - moment_delta, ys or default_ys(n), form)
    return gap + a1 + tails[0] if side == "upper" else max(0, a1 - gap)


CLIPPED_ROWS = {
    "pac-bayes-kl": maurer,
    "pac-bayes-kl-any-n": any_n,
    "mcallester": mcallester,
    "refined-pinsker": refined_pinsker,
    "quadratic": quadratic,
    "lambda": thiemann,
    "catoni": catoni,
    "unexpected-bernstein": unexpected_bernstein,
}


def clipped_row(a1, a2, b, choices, tails, divergence, n, delta, method, side):
    b, row = mp.mpf(b), CLIPPED_ROWS[method]
    moments = [a1 / b, a2 / b**2] if row is unexpected_bernstein else [a1 / b]
    arguments = *moments, divergence, n, mp.mpf(delta) / choices
    return b * row(*arguments) + tails[0] if side == "upper" else b * row(*arguments, side)


def declared_moment(a1, a2, b, choices, m2, divergence, n, delta, form, ys, side):
    m2, ys = mp.mpf(m2), ys or [mp.mpf(16) ** k for k in range(-18, 14)]
    gap = radius((a2 + m2) / n, divergence, mp.mpf(delta) / choices, ys, form)
    return gap + a1 + m2 / (4 * b) if side == "upper" else max(0, a1 - gap)


def printed_cube(margin_loss, d, gamma, n, delta):
    cost = d * mp.log(4 * d / mp.mpf(gamma)) + mp.log((n + 1) / mp.mpf(delta))
    return margin_loss + mp.sqrt(cost / (2 * n))


def cube_divergence(weights, gamma, l1_bound):
    """A vector is for two classes, and a matrix for more."""
    with mp.workdps(200):  # w + r keeps the digits of an r of 1e-120
        r = mp.mpf(gamma) / l1_bound / (2 if np.ndim(weights) == 1 else 4)
        centres = map(mp.mpf, np.ravel(weights).tolist())
        return mp.fsum(mp.log(2 / (min(1, w + r) - max(-1, w - r))) for w in centres)


def tight_cube(margin_loss, weights, classes, gamma, l1_bound, n, delta):
    assert np.ndim(weights) == (1 if classes == 2 else 2)
    return maurer(margin_loss, cube_divergence(weights, gamma, l1_bound), n, delta)


def gaussian_head(q, divergence, g, n, delta):
    return maurer(q, divergence, n, delta) / mp.ncdf(g)


def single_draw(q, log_ratio, n, delta):
    return kl_inverse(q, max(0, budget(log_ratio, n, delta)))


def majority_vote(stochastic_risk):
    return 2 * mp.mpf(stochastic_risk)


def theorem_8(q, gamma, n, delta):
    gamma, n, x = mp.mpf(gamma), mp.mpf(n), mp.log((n + 1) / mp.mpf(delta))
    return kl_inverse(q, mp.sqrt(2) * gamma * mp.sqrt(x) / n**1.5 + gamma**2 / (2 * n**2) + x / n)


def gibbs_posterior(risks, gamma):
    weights = [mp.exp(-mp.mpf(gamma) * risk) for risk in risks]
    total = mp.fsum(weights)
    return [weight / total for weight in weights]


def divergence_from_uniform(probabilities):
    return mp.fsum(p * mp.log(mp.mpf(p) * len(probabilities)) for p in probabilities if p)


class Enumeration:
    """A statistic on every sample of n independent variables, straight from the definitions.

    `outcomes` lists the samples as positions in `values`, and the arrays follow that order.
    """

    def __init__(self, statistic, values, probabilities, n):
        def sequences(length):
            return itertools.product(range(len(values)), repeat=length)

        def chance(sequence):
            return math.prod(probabilities[i] for i in sequence)

        @functools.cache
        def term(head):
            """E[(f(S) − f(S⁽ᵏ⁾))² | X_1, ..., X_k], given those k variables."""
            return math.fsum(
                chance(copy + rest) * (f[head + rest] - f[head[:-1] + copy + rest]) ** 2
                for copy in sequences(1)
                for rest in sequences(n - len(head))
            )

        self.outcomes = list(sequences(n))
        f = {s: float(statistic(np.array([values[i] for i in s]))) for s in self.outcomes}
        self.chances = np.array([chance(s) for s in self.outcomes])
        self.values = np.array([f[s] for s in self.outcomes])
        self.gaps = self.values - self.chances @ self.values
        self.proxies = np.array([sum(term(s[: k + 1]) for k in range(n)) for s in self.outcomes])
        self.mean_proxy = self.chances @ self.proxies


def draw_weights(gaussian, count, rng):
    def draw(mean, scale):
        noise = rng.standard_normal((count, *mean.shape))
        if not hasattr(scale, "basis"):
            return mean + scale * noise
        turned = scale.basis @ (scale.scale * noise.reshape(count, *scale.scale.shape))
        return mean + turned.reshape(noise.shape)

    return jax.tree.map(draw, *gaussian)


def logits(weights, x, radius):
    """Row i of x goes through draw i of the weights."""
    x = np.asarray(x, np.float64)
    for _, layer in sorted(weights.get("convolutions", {}).items()):
        x = x.reshape(*x.shape[:3], -1)
        _, height, width, _ = x.shape
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        x = layer["bias"][:, None, None] + sum(
            np.einsum(
                "nhwc,nco->nhwo", padded[:, i : i + height, j : j + width], layer["kernel"][:, i, j]
            )
            for i in range(3)
            for j in range(3)
        )
        corners = [
            x[:, i : height // 2 * 2 : 2, j : width // 2 * 2 : 2] for i in (0, 1) for j in (0, 1)
        ]
        x = np.maximum(np.max(corners, axis=0), 0)
    h = x.reshape(len(x), -1)
    for _, layer in sorted(weights.get("hidden", {}).items()):
        h = np.maximum(np.einsum("ni,nio->no", h, layer["kernel"]) + layer["bias"], 0)
    h = radius * h / np.sqrt((h**2).sum(axis=1, keepdims=True) + 1e-6)
    return np.einsum("ni,nio->no", h, weights["head"]["kernel"]) + weights["head"]["bias"]


def cross_entropy(z, y):
    return np.logaddexp.reduce(z, axis=1) - z[np.arange(len(z)), y]


def betting(mean, square, fourth, divergence, n, delta, lambdas=None):
    """With the series of the logarithm, as docs/bounds.md gives it."""
    m1 = mp.mpf(mean)
    m2 = min(m1, mp.mpf(square))
    m4 = m2 if fourth is None else min(m2, mp.mpf(fourth))
    lambdas = lambdas or [8 / 2**k for k in range(99) if 8 / 2**k >= 4 / n**0.5 * (1 - 1e-9)]

    def at(lam):
        eta = -mp.expm1(-mp.mpf(lam))
        first = [eta**k / k for k in (1, 2, 3)]
        g = mp.fdot(first, [m1, m2, mp.sqrt(m2 * m4)]) + (lam - sum(first)) * m4
        return -mp.expm1(-g - (divergence + mp.log(len(lambdas) / mp.mpf(delta))) / n) / eta

    return min(map(at, lambdas))
