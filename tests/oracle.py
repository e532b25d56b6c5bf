"""Independent implementations: the formulas in mpmath, and the network in plain NumPy."""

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
    if form == "tight":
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


def draw_weights(gaussian, count, rng):
    return jax.tree.map(lambda m, s: m + s * rng.standard_normal((count, *m.shape)), *gaussian)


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
