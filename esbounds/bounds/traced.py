"""The roots that plain numbers find by bisection, for traced values: by Newton's method in JAX."""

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
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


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
def beta_upper_quantile(a: Real, b: Real, delta: Real) -> jax.Array:
    """The p above which Beta(a, b) has mass δ, for a, b ≥ 1; or 1 if b = 0.

    JAX's `betainc` has no derivative in a or b, and loses its digits when they are large. So this
    integrates the density of t = logit p − logit q, with q = a/(a + b). It is log-concave, and
    proportional to exp(−(a + b)·kl(q‖p)).
    """
    a, b, delta = (jnp.asarray(value, float) for value in (a, b, delta))
    is_one, b = b == 0, jnp.where(b == 0, 1, b)
    n = a + b

    def log_density(q: jax.Array, r: jax.Array, t: jax.Array) -> jax.Array:
        return -n * jnp.log1p(
            r * _excess(-q * t, jnp.expm1(-q * t)) + q * _excess(r * t, jnp.expm1(r * t))
        )

    def log_mass(q: jax.Array, r: jax.Array, start: Real, end: jax.Array) -> jax.Array:
        half = (end - start) / 2
        logs = log_density(q, r, start + half * (_NODES + 1)) + np.log(_WEIGHTS)
        return jnp.log(half) + jax.nn.logsumexp(logs)

    def fallen_by(q: jax.Array, r: jax.Array, drop: Real) -> jax.Array:
        """The t > 0 at which the log-density is −drop."""
        return _move_mass(*jax.lax.stop_gradient((r, q, drop / n)))[2]

    # A δ above ½ is found as 1 − δ in the other tail, where t has the other sign.
    flip = delta > 0.5
    q, r = jnp.where(flip, b, a) / n, jnp.where(flip, a, b) / n
    log_delta = jnp.log(jnp.where(flip, 1 - delta, delta))
    end = fallen_by(q, r, _NEGLIGIBLE - log_delta)
    log_total = jnp.logaddexp(
        log_mass(q, r, 0, fallen_by(q, r, _NEGLIGIBLE)),
        log_mass(r, q, 0, fallen_by(r, q, _NEGLIGIBLE)),
    )

    def step(_: int, t: jax.Array) -> jax.Array:
        log_tail = log_mass(q, r, t, end)
        return t + (log_tail - log_total - log_delta) * jnp.exp(log_tail - log_density(q, r, t))

    t = jax.lax.fori_loop(0, _QUANTILE_STEPS, step, fallen_by(q, r, -log_delta))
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
