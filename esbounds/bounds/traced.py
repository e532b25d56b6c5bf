"""The special functions behind the bounds, for traced values: accurate in float32, with gradients.

Nothing here rounds outward, so no certificate uses it.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.numerics import Real, Side

_NEWTON_STEPS = 5  # four reach float64's precision from the starting points below
_UNDERFLOW = 1000.0  # e⁻ˢ is 0 from here on
_QUANTILE_STEPS = 8
_NEGLIGIBLE = 40.0  # a density's tail is dropped once it has fallen by e⁻⁴⁰
_NODES = 64


@functools.partial(jax.jit, static_argnames="side")
def kl_inverse(q: Real, c: Real, side: Side) -> jax.Array:
    """kl⁺(q, c) or kl⁻(q, c). Its slopes are finite even where the true ones are not."""
    dtype = jnp.result_type(q, c, jnp.float32)
    q, c = jnp.asarray(q, dtype), jnp.asarray(c, dtype)
    # A diverged KL must not pass for an innocent 0 or 1.
    return jnp.where(c == 0, q, _kl_root(q, c, side)) * jnp.where(jnp.isfinite(q + c), 1, jnp.nan)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _kl_root(q: jax.Array, c: jax.Array, side: Side) -> jax.Array:
    return _kl_root_and_slopes(q, c, side)[0]


@_kl_root.defjvp
def _kl_root_tangent(
    side: Side, primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    p, slope_in_q, slope_in_c = _kl_root_and_slopes(*primals, side)
    return p, slope_in_q * tangents[0] + slope_in_c * tangents[1]


def _kl_root_and_slopes(q: jax.Array, c: jax.Array, side: Side) -> tuple[jax.Array, ...]:
    """p, ∂p/∂q and ∂p/∂c, from (p − q)/(p(1 − p))·dp = dc + (logit p − logit q)·dq."""
    least = float(jnp.finfo(q.dtype).tiny) ** 0.8
    a, b = (1 - q, q) if side == "upper" else (q, 1 - q)
    a, b, c = (jnp.maximum(value, least) for value in (a, b, c))
    s, moved, logit_gap = _move_mass(a, b, c)
    slope = (b + moved) * jnp.exp(-s) / -jnp.expm1(-s)  # p(1 − p)/|p − q|
    if side == "upper":
        return jnp.minimum(q + moved, 1), slope * logit_gap, slope
    return q * jnp.exp(-s), slope * logit_gap, -slope


def _move_mass(a: jax.Array, b: jax.Array, c: jax.Array) -> tuple[jax.Array, ...]:
    """Solve kl((a, b)‖(a − d, b + d)) = c, for s = ln(a/(a − d)), d, and the change of logit.

    The divergence is convex in s, so Newton's method descends to the root from any upper bound.
    """

    def step(_: int, s: jax.Array) -> jax.Array:
        d = -a * jnp.expm1(-s)
        divergence = a * _excess(-s, jnp.expm1(-s)) + b * _excess(jnp.log1p(d / b), d / b)
        return jnp.minimum(s - (divergence - c) * (1 + b / d), _UNDERFLOW)

    share = c + jnp.sqrt(c) * jnp.sqrt(c + 2 * b / a)  # at least d/a, since d² ≤ 2c·a·(b + d)
    near = jnp.where(share < 0.99, -jnp.log1p(-jnp.minimum(share, 0.99)), _UNDERFLOW)
    far = (c + b * jnp.log1p(a / b)) / a  # since b + d ≤ 1
    s = jax.lax.fori_loop(0, _NEWTON_STEPS, step, jnp.minimum(near, far))
    d = -a * jnp.expm1(-s)
    return s, d, s + jnp.log1p(d / b)


@jax.jit
def beta_upper_quantile(a: Real, b: Real, log_delta: Real) -> jax.Array:
    """The p above which Beta(a, b) has mass δ, for a, b ≥ 1; or 1 if b = 0.

    JAX's `betainc` has no derivative in a or b, and loses its digits when they are large. So this
    integrates the density of t = logit p − logit q, with q = a/(a + b). It is log-concave, and
    proportional to exp(−(a + b)·kl(q‖p)).
    """
    a, b, log_delta = (jnp.asarray(value, float) for value in (a, b, log_delta))
    is_one, b = b == 0, jnp.where(b == 0, 1, b)
    # A δ above ½ is found as 1 − δ in the other tail, where t has the other sign.
    n, flip = a + b, log_delta > math.log(0.5)
    q, r = jnp.where(flip, b, a) / n, jnp.where(flip, a, b) / n
    log_delta = jnp.where(flip, jnp.log(-jnp.expm1(log_delta)), log_delta)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)

    def log_density(t: jax.Array) -> jax.Array:
        below, above = _excess(-q * t, jnp.expm1(-q * t)), _excess(r * t, jnp.expm1(r * t))
        return -n * jnp.log1p(r * below + q * above)

    def log_mass(start: Real, end: Real) -> jax.Array:
        """By Gauss-Legendre quadrature, over the intervals from `start` to `end`."""
        half = jnp.abs(end - start)[..., None] / 2
        t = jnp.minimum(start, end)[..., None] + half * (nodes + 1)
        return jax.nn.logsumexp(log_density(t) + jnp.log(half * weights))

    # The |t| at which the log-density has fallen by each amount: once to the left, thrice right.
    falls = jnp.array([_NEGLIGIBLE, _NEGLIGIBLE, _NEGLIGIBLE - log_delta, -log_delta])
    problems = jnp.array([q, r, r, r]), jnp.array([r, q, q, q]), falls / n
    left, right, end, chernoff = _move_mass(*jax.lax.stop_gradient(problems))[2]
    target = log_delta + log_mass(0, jnp.array([-left, right]))

    def surplus(t: jax.Array) -> jax.Array:
        return log_mass(t, end) - target

    def step(_: int, t: jax.Array) -> jax.Array:
        log_tail = log_mass(t, end)
        return t + (log_tail - target) * jnp.exp(log_tail - log_density(t))

    t = jax.lax.custom_root(
        surplus,
        chernoff,
        solve=lambda _, start: jax.lax.fori_loop(0, _QUANTILE_STEPS, step, start),
        tangent_solve=lambda linear, value: value / linear(jnp.ones_like(value)),
    )
    p = a / (a + b * jnp.exp(jnp.where(flip, t, -t)))
    return jnp.where(is_one & ~jnp.isnan(p), 1, p)


def normal_density_and_tail(u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """φ(u) and Φ(−u), from one exponential, so that its rounding cancels when they do."""
    decay = jnp.exp(-(u**2) / 2)
    return decay / math.sqrt(2 * math.pi), decay * jax.scipy.special.erfcx(u / math.sqrt(2)) / 2


def _excess(z: jax.Array, expm1_z: jax.Array) -> jax.Array:
    """e^z − 1 − z. Near 0 the difference cancels, so there it is the series."""
    is_small = jnp.abs(z) < 0.25
    small, series = jnp.where(is_small, z, 0), jnp.zeros_like(z)
    for power in range(13, 1, -1):
        series = series * small + 1 / math.factorial(power)
    return jnp.where(is_small, series * small**2, expm1_z - z)
