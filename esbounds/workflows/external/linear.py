"""`certify_linear`: the margin bound for a linear classifier that was trained anywhere."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from esbounds.bounds import classical, derandomized, grids
from esbounds.bounds.checked import arguments as check
from esbounds.certificates.claim import issue
from esbounds.certificates.deterministic import cube_claims
from esbounds.certificates.loss import error_rate
from esbounds.certificates.measured import Measured, Predictor
from esbounds.certificates.provenance import Provenance
from esbounds.certificates.results import Certification
from esbounds.common.ranges import TargetRange
from esbounds.data.repeats import Repeats, Rows, independent_rows
from esbounds.errors import InputError

_FURTHEST_MIDDLE = 1e6


def certify_linear(
    weights: Any,
    x: Any,
    y: Any,
    *,
    intercept: Any = None,
    input_range: tuple[float, float] = (-1.0, 1.0),
    gammas: Iterable[float] | None = None,
    delta: float = 0.05,
    priors_tried: int = 1,
    repeats: Repeats | None = None,
) -> Certification:
    """Bound a linear classifier's error rate. It may have been trained on these very examples.

    Returns the tight `margin-cube` certificate and, for two classes, the printed one. Each holds
    with probability 1 − δ on its own, conditional on `input_range`.
    Source: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Theorem 3.

    Args:
        weights: of any size, laid out as scikit-learn's `coef_`: d or 1 × d values for two
            classes, or K × d.
        x: n × d i.i.d. inputs. Whatever made them must not have been fitted on these examples.
        y: for two classes 1 where the score should be positive, and else 0 or −1. For more,
            the row of `weights`.
        intercept: one number, or K.
        input_range: what no input can ever leave. It must not be read off the sample.
        gammas: a grid of margins, fixed before the examples were read. They are margins of inputs
            mapped to [−1, 1], under weights whose largest size is 1.
        delta: the probability of failure.
        priors_tried: how many sets of features were compared by their certificates.
        repeats: as `data.repeats`, for rows that repeat more than chance explains.

    >>> x = np.random.default_rng(0).choice([-1.0, 1.0], size=(2000, 3))
    >>> tight, printed = certify_linear([5, 0, 0], x, x[:, 0])
    >>> round(tight.bound, 4), round(printed.bound, 4)
    (0.009, 0.0752)
    """
    delta, tried = check.divisible_delta(delta), check.whole("priors_tried", priors_tried, 1)
    declared = TargetRange.checked(input_range, "input_range")
    if abs(declared.middle) > _FURTHEST_MIDDLE * declared.half:
        raise InputError(
            f"input_range {list(declared)} is too narrow for its distance from 0, so the scores "
            "would lose their digits; subtract a fixed number from x, and refit"
        )
    kernel = np.atleast_2d(_numbers("weights", weights, ranks=(1, 2))).T
    bias = np.zeros(kernel.shape[1]) if intercept is None else _intercepts(intercept, kernel)
    inputs = _inputs(x, len(kernel), declared)
    identity = hashlib.sha256(np.vstack([kernel, bias]).astype("<f8").tobytes()).hexdigest()
    if kernel.shape[1] == 1:  # the first class scores 0
        kernel, bias = np.column_stack([0 * kernel, kernel]), np.array([0, *bias])
    labels = _labels(y, len(inputs), len(bias))
    if repeats is not None:
        check.one_of("repeats", repeats, ("independent", "drop"))
    rows = independent_rows(Rows(inputs, labels), repeats, "repeats='{}'")
    inputs, labels = inputs[rows], labels[rows]

    with np.errstate(all="ignore"):
        margins = derandomized.leads(inputs @ kernel + bias, labels).min(axis=1)
        # Each score's rounding error, which cancellation can make larger than the margin itself.
        sizes = np.abs(inputs) @ np.abs(kernel) + np.abs(bias)
        doubt = 2 * (len(kernel) + 2) * np.finfo(float).eps * sizes.max(axis=1)
        margins -= doubt
        # The same classifier, on inputs that are mapped to [−1, 1].
        cube = derandomized.cube_weights(
            kernel * declared.half, bias + declared.middle * kernel.sum(axis=0)
        )
    if not (np.isfinite(margins).all() and np.isfinite(cube).all()):
        raise InputError("weights are too large for float64; divide them and the intercept")
    if intercept is None and not declared.middle:
        cube = cube[:-1]
    provenance = Provenance(classes=len(bias), priors_tried=tried, repeats=repeats)
    predictor = Predictor("linear", identity, len(labels), provenance=provenance)
    network = Measured(predictor, error_rate(len(bias)), float(np.mean(margins <= 0)))
    grid = grids.gamma_grid(len(cube)) if gammas is None else gammas
    claims = cube_claims(
        network,
        cube,
        margins,
        gammas=check.each("gammas", grid, check.magnitude),
        l1_bound=float(len(cube)),
        inputs_in_cube=True,
        delta=delta,
        input_range=list(declared),
    )
    return Certification(certificates=[issue(claim, delta) for claim in claims])


def _numbers(name: str, values: Any, ranks: tuple[int, ...]) -> np.ndarray:
    array = check.finite_array(name, values, scalar=0 in ranks)
    if array.ndim not in ranks:
        raise InputError(f"{name} must have {' or '.join(map(str, ranks))} axes, not {array.shape}")
    return array


def _intercepts(intercept: Any, kernel: np.ndarray) -> np.ndarray:
    bias, scores = _numbers("intercept", intercept, ranks=(0, 1)), kernel.shape[1]
    if bias.size not in (1, scores):
        raise InputError(f"intercept must hold {scores}, as weights has rows, not {bias.size}")
    return np.broadcast_to(bias, scores)


def _inputs(x: Any, features: int, declared: TargetRange) -> np.ndarray:
    inputs = _numbers("x", x, ranks=(2,))
    if inputs.shape[1] != features or len(inputs) < classical.FEWEST_EXAMPLES:
        raise InputError(
            f"x must hold at least {classical.FEWEST_EXAMPLES} examples of {features} features, "
            f"as many as weights has columns, not {inputs.shape}"
        )
    declared.check_holds("x", inputs, "input range")
    return inputs


def _labels(y: Any, n: int, classes: int) -> np.ndarray:
    labels = _numbers("y", y, ranks=(1,))
    if len(labels) != n:
        raise InputError(f"x has {n} examples but y has {len(labels)} labels")
    if classes == 2 and not (labels == 0).any():
        labels = np.where(labels == -1, 0, labels)
    if not (valid := np.isin(labels, np.arange(classes))).all():
        row = np.argmin(valid)
        allowed = "0 and 1, or -1 and 1" if classes == 2 else f"0 to {classes - 1}"
        raise InputError(f"y[{row}] is {labels[row]:g}, but the labels must be {allowed}")
    return labels.astype(int)
