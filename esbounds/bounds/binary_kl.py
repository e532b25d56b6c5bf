"""The inverses of kl(q‖p), the divergence between two Bernoulli distributions."""

import math

from esbounds.bounds.numerics import Real, Side, is_traced, round_down, round_up


def inverse(q: Real, c: Real, side: Side) -> Real:
    """kl⁺(q, c) for the upper side, and kl⁻(q, c) for the lower."""
    return upper_inverse(q, c) if side == "upper" else lower_inverse(q, c)


def upper_inverse(q: Real, c: Real) -> Real:
    """kl⁺(q, c): the largest p with kl(q‖p) ≤ c. Unless traced, never under the true root."""
    if is_traced(q, c):
        from esbounds.bounds import traced

        return traced.kl_inverse(q, c, "upper")
    if c == 0:
        return float(q)
    return min(1.0, round_up(_first_outside(float(q), float(c), end=1.0)))


def lower_inverse(q: Real, c: Real) -> Real:
    """kl⁻(q, c): the smallest p with kl(q‖p) ≤ c. Unless traced, never over the true root."""
    if is_traced(q, c):
        from esbounds.bounds import traced

        return traced.kl_inverse(q, c, "lower")
    if c == 0:
        return float(q)
    return round_down(_first_outside(float(q), float(c), end=0.0))


def _first_outside(q: float, c: float, *, end: float) -> float:
    """Bisect from q towards `end` down to adjacent floats, and keep the one further from q."""
    if math.isnan(q) or math.isnan(c):
        raise FloatingPointError(f"cannot invert kl at q = {q}, c = {c}")
    inside, outside = q, end
    while (middle := (inside + outside) / 2) not in (inside, outside):
        if _divergence(q, middle) > c:
            outside = middle
        else:
            inside = middle
    return outside


def _divergence(q: float, p: float) -> float:
    """kl(q‖p)."""
    return _weighted_log_ratio(q, p, q - p) + _weighted_log_ratio(1 - q, 1 - p, p - q)


def _weighted_log_ratio(a: float, b: float, difference: float) -> float:
    """a·ln(a/b). `difference` is a − b, taken before 1 − q and 1 − p lost their low digits."""
    if a == 0:
        return 0.0
    if abs(difference) < b / 2:
        return a * math.log1p(difference / b)
    return a * (math.log(a) - math.log(b))
