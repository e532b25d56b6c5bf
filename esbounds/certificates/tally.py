"""From the values of a loss to its `Measured`, whoever computed them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from esbounds.bounds.means import best_bet
from esbounds.bounds.method import Method
from esbounds.certificates.loss import Loss
from esbounds.certificates.measured import Measured, Predictor, Summary
from esbounds.certificates.monte_carlo import Moments, rule_for

LARGEST_LOSS = 1e100  # the sum of the squares must stay finite
SUMMED_POWERS = (1, 2, 3, 4)


class Tally:
    """The running sums of one loss under weight draws, and of the methods' statistics of it.

    With a `block_size`, that many examples share each draw, and their mean is one value.
    """

    def __init__(self, loss: Loss, methods: Sequence[Method], block_size: int | None) -> None:
        self.loss, self.block_size = loss, block_size
        self.statistics = {
            (method.name, name): function
            for method in methods
            if loss.kind in method.losses
            for name, function in method.further_statistics.items()
        }
        self.count = 0
        self.sum_error: float | None = None
        # Extended precision, where there is any, keeps millions of additions from drifting.
        self._powers = np.zeros(len(SUMMED_POWERS), np.longdouble)
        self._of_draws = np.zeros((3 + len(self.statistics), 2), np.longdouble)
        self._whole_squares = np.longdouble(0)

    def add(self, losses: np.ndarray) -> None:
        """Takes what the loss's function gave. In blocks, each row is one whole block."""
        v = self.loss.measured_values(losses)
        self.add_sums(v.size, [np.sum(v**power) for power in SUMMED_POWERS])
        if self.loss.second_moment:
            self._whole_squares += np.sum(np.minimum(losses, LARGEST_LOSS) ** 2)
        if self.block_size or self.statistics:
            u = v / self.loss.top
            each = v, v**2, u**4, *(function(u) for function in self.statistics.values())
            for sums, values in zip(self._of_draws, each, strict=True):
                drawn = values.mean(axis=1) if self.block_size else values
                sums += drawn.sum(), (drawn**2).sum()

    def add_sums(self, count: int, sums: ArrayLike, error: float | None = None) -> None:
        """Takes the sums of v to v⁴, each of which is within the share `error` of itself."""
        self.count += count
        self._powers += np.asarray(sums)
        self.sum_error = None if self.loss.binary else error  # counts are exact

    def measured(self, predictor: Predictor) -> Measured:
        loss, size = self.loss, self.block_size
        draws = self.count // (size or 1)
        powers = zip(SUMMED_POWERS, self._powers / self.count, strict=True)
        mean, square, cube, fourth = (min(float(value), loss.top**p) for p, value in powers)
        of_draws = (self._of_draws / draws).astype(float).tolist()
        blocks = [squares if size else None for _, squares in of_draws[:3]]
        whole = float(self._whole_squares / self.count)
        summary = Summary(
            mean=mean if loss.loss_range else None,
            mean_square=square,
            mean_cube=None if loss.binary else cube,
            mean_fourth=fourth,
            sample_second_moment=whole if loss.second_moment else None,
            monte_carlo=rule_for(is_binary=bool(loss.binary), draws=draws, block_size=size),
            sum_error=self.sum_error,
            block_size=size,
            block_mean_square=blocks[0],
            block_mean_fourth=blocks[1],
            block_mean_eighth=blocks[2],
        )
        statistics: dict[str, dict[str, Moments]] = {}
        for (method, name), own in zip(self.statistics, of_draws[3:], strict=True):
            statistics.setdefault(method, {})[name] = Moments(mean=own[0], mean_square=own[1])
        return Measured(predictor, loss, mean, draws, summary, statistics)


def held_out(
    predictor: Predictor,
    loss: Loss,
    losses: np.ndarray,
    delta: float,
    *,
    is_drawn: bool,
    members: np.ndarray | None = None,
) -> Measured:
    """The measurement for a hold-out bound, from the losses of examples × draws.

    A binary loss counts the errors in each example's first draw. Any other bounded loss takes the
    best bet on each example's mean, which is free in hindsight. So does a group's share of errors:
    for groups, `losses` has a line for each row, and `members` says which group it is of.
    """
    provenance = predictor.provenance
    is_counted = loss.binary and provenance.allows_binomial
    v = loss.measured_values(losses[:, :1] if is_counted else losses)
    members = np.arange(len(v)) if members is None else members

    def of_each(values: np.ndarray) -> np.ndarray:
        return np.bincount(members, values.mean(axis=1)) / np.bincount(members)

    mean, draws = float(of_each(v).mean()), predictor.n * v.shape[1] if is_drawn else None
    if loss.second_moment:
        summary = Summary(hold_out="second-moment", sample_second_moment=float(np.mean(v**2)))
        return Measured(predictor, loss, mean, draws, summary)
    summary = Summary(
        hold_out="clopper-pearson",
        mean=mean if loss.loss_range else None,
        mean_square=float(of_each(v**2).mean()),
        mean_fourth=float(of_each(v**4).mean()),
    )
    if not is_counted:
        each = np.minimum(of_each(v) / loss.top, 1)
        mean_log, stake = best_bet(each, delta / provenance.priors, provenance.code_nats)
        bet = {"hold_out": "betting", "stake": stake, "mean_log": mean_log}
        summary = summary.model_copy(update=bet)
    return Measured(predictor, loss, mean, draws, summary)
