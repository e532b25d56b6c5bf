"""`measure`: from a pass over the examples to the `Measured` of each loss."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from esbounds.bounds.method import Method, Statistic
from esbounds.bounds.numerics import Side, round_up
from esbounds.certificates.loss import UNCLIPPED, Loss
from esbounds.certificates.measured import Measured, Predictor, Summary
from esbounds.certificates.monte_carlo import Moments
from esbounds.certificates.tally import SUMMED_POWERS, Tally
from esbounds.core.losses import LossFunction, zero_one
from esbounds.core.measure.losses import SUM_ERROR, SUMMABLE, Losses, loss_tables, power_sums
from esbounds.core.measure.passes import Pass
from esbounds.core.measure.quadrature import error_rate_bounds, has_gaussian_outputs

_ROUNDING = 1e-6  # of a declared range's width. A loss that is no further outside it is clipped.
_UNNAMED = Predictor("", "", 1)


def measure(
    drawn: Pass,
    losses: Sequence[Loss],
    predictor: Predictor = _UNNAMED,
    methods: Sequence[Method] = (),
    *,
    targets: Any = None,
    quadrature: bool = False,
    two_sided: bool = False,
) -> list[Measured]:
    """Each loss's moments, and those of every statistic of it that one of the methods reads.

    Args:
        drawn: the weight draws. All the losses share them.
        targets: each example's own in float64, for the losses that are exact.
        quadrature: integrate the 0-1 loss, if the model's logits are independent Gaussians.
        two_sided: bound that integral from below too.
    """
    assert drawn.blocks is not None or drawn.examples.groups is None  # or large groups weigh more
    size = None if drawn.blocks is None else drawn.columns
    sizes: dict[str, Any] = {"kl": predictor.kl or 0.0, "n": predictor.n, "draws": drawn.draws}
    tallies = [Tally(loss.clipped_for(**sizes), methods, size) for loss in losses]
    integrated = [t for t in tallies if quadrature and t.loss.of is zero_one]
    if integrated and not has_gaussian_outputs(drawn.model, drawn.weights, drawn.examples):
        integrated = []
    for is_exact in (False, True):
        sampled = [t for t in tallies if t not in integrated and t.loss.is_exact == is_exact]
        if sampled and size is None and all(map(_is_summable, sampled)):
            _sum_on_device(drawn, sampled)
        elif sampled:
            _sum_on_host(drawn, sampled, targets if is_exact else None)
    from_below = two_sided or any(method.from_below for method in methods)
    return [
        _integrate(drawn, t, predictor, from_below) if t in integrated else t.measured(predictor)
        for t in tallies
    ]


def mean_loss(of: Pass, function: LossFunction, targets: Any = None) -> Measured:
    """The measurement of a function that needs no clip, as for a test or validation error."""
    loss = Loss(name="", of=function, is_exact=targets is not None, limit=UNCLIPPED, trivial=1.0)
    return measure(of, [loss], targets=targets)[0]


def values_of(of: Pass, losses: Sequence[Loss], targets: Any = None) -> list[np.ndarray]:
    """What each loss's function gives, as examples × draws. It is for few draws, and no blocks."""
    functions = _functions(losses)
    table, filled = np.empty((len(functions), len(of.examples), of.columns)), 0
    for values, positions in loss_tables(of, functions, targets):
        table[:, positions[:, 0], filled : filled + values.shape[2]] = values
        filled = (filled + values.shape[2]) % of.columns
    return [table[functions.index(loss.of)] for loss in losses]


def _functions(losses: Sequence[Loss]) -> Losses:
    """Each function once, in an order of their own, so that one program serves any order."""
    functions = dict.fromkeys(loss.of for loss in losses)
    return tuple(sorted(functions, key=lambda function: getattr(function, "__name__", "")))


def _is_summable(tally: Tally) -> bool:
    """Whether a device can sum it. All that the user declares or writes is summed in float64."""
    loss = tally.loss
    needs_host = loss.is_exact or loss.loss_range or loss.second_moment or tally.statistics
    return not needs_host and SUMMABLE[0] <= loss.top / loss.scale <= SUMMABLE[1]


def _sum_on_device(of: Pass, tallies: Sequence[Tally]) -> None:
    losses = [tally.loss for tally in tallies]
    functions, clips = _functions(losses), [loss.top / loss.scale for loss in losses]
    count, sums = power_sums(of, functions, [functions.index(loss.of) for loss in losses], clips)
    for tally, own in zip(tallies, sums, strict=True):
        tally.add_sums(count, own * tally.loss.scale ** np.array(SUMMED_POWERS), SUM_ERROR)


def _sum_on_host(of: Pass, tallies: Sequence[Tally], targets: Any) -> None:
    losses = [tally.loss for tally in tallies]
    functions, ends = _functions(losses), (0.0, math.inf)
    if declared := losses[0].loss_range:
        assert len(losses) == 1
        room = _ROUNDING * (declared[1] - declared[0])
        ends = declared[0] - room, declared[1] + room
    for values in _in_whole_blocks(of, loss_tables(of, functions, targets, ends)):
        for tally in tallies:
            tally.add(values[functions.index(tally.loss.of)])


def _in_whole_blocks(of: Pass, tables: Iterator[Any]) -> Iterator[np.ndarray]:
    """The tables' values. Those of a block that is wider than one launch are joined."""
    begun: list[np.ndarray] = []
    for values, _ in tables:
        begun.append(values)
        if of.blocks is None or sum(part.shape[2] for part in begun) >= of.columns:
            yield np.concatenate(begun, axis=2)
            begun = []


def _integrate(of: Pass, tally: Tally, predictor: Predictor, from_below: bool) -> Measured:
    """The 0-1 loss by quadrature. It is its own square, and a statistic has only two values."""
    is_bracketed = from_below or bool(tally.statistics)
    sides: tuple[Side, ...] = ("upper", "lower") if is_bracketed else ("upper",)
    rates = error_rate_bounds(of.model, of.weights, of.examples, sides)
    upper = rates["upper"]

    def largest(function: Statistic) -> Moments:
        values = function(np.array([0.0, 1.0]))
        chances = max((np.array([1 - p, p]) for p in rates.values()), key=lambda c: c @ values)
        return Moments(mean=float(chances @ values), mean_square=float(chances @ values**2))

    summary = Summary(
        mean_square=upper,
        mean_fourth=upper,
        monte_carlo="quadrature",
        quadrature_width=min(1.0, round_up(upper - rates["lower"])) if is_bracketed else None,
    )
    statistics: dict[str, dict[str, Moments]] = {}
    for (method, name), function in tally.statistics.items():
        statistics.setdefault(method, {})[name] = largest(function)
    return Measured(predictor, tally.loss, upper, None, summary, statistics)
