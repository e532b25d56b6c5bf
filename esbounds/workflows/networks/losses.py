"""The losses that a run is certified on, as its task and its config decide them."""

import math
from collections.abc import Sequence

from esbounds.bounds import grids
from esbounds.certificates.loss import (
    ABSOLUTE,
    BOUNDED_CROSS_ENTROPY,
    OUTSIDE_TOLERANCE,
    SQUARED,
    Loss,
    declared_loss,
    only_one,
)
from esbounds.core import losses
from esbounds.core.gaussian import Gaussian
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.tasks import Classification, Regression, Task, loss_name, on_outputs

UsersLoss = str | losses.LossFunction


def enveloped(
    model: Architecture, weights: Gaussian, clips: Sequence[float], kl: float, n: int
) -> list[Loss]:
    """The task's unbounded loss, if these weights give it an envelope."""
    task = model.task
    if not model.has_envelope or (isinstance(task, Regression) and not task.is_declared):
        return []
    envelope = model.envelope(Gaussian(*({"head": t} for t in weights.part("head").in_float64())))
    assert envelope is not None
    return [task.loss.under(envelope, clips, kl=kl, n=n)]


def bounded_cross_entropy(task: Classification, p_min: float) -> Loss:
    """min(ℓ, ln(1/p_min))/ln(1/p_min), for the cross-entropy ℓ."""
    scale = 1 / -math.log(p_min)
    trivial = min(1.0, task.loss.trivial * scale)
    return Loss(
        name=BOUNDED_CROSS_ENTROPY, of=task.loss.of, scale=scale, trivial=trivial, p_min=p_min
    )


def smoothed(task: Classification, grid: Sequence[float], kl: float, n: int) -> Loss:
    """The cross-entropy of (1 − α)·p + α/K, at the α of the grid that suits this KL."""
    alpha = min(grid, key=lambda value: abs(math.log(value / grids.usual_smoothing(kl, n))))
    return task.loss.but(
        of=losses.Smoothed(alpha),
        limit=math.log(task.classes / alpha),
        smoothing=alpha,
        smoothing_grid=list(grid),
    )


def clipped(task: Regression) -> list[Loss]:
    """The squared and absolute errors of the prediction, clipped to any declared range."""
    (low, high), half = task.targets, task.targets.half

    def error(name: str, power: int) -> Loss:
        of = task.named_losses[name]
        return Loss(
            name=name,
            of=on_outputs(task, lambda guess, y: of(guess.clip(low, high), y)),
            is_exact=True,
            limit=2**power * half**power,
            trivial=half**power,
            unit=half**power,
            targets_within=[low, high],
            predictions_clipped=True,
        )

    return [error(SQUARED, 2), error(ABSOLUTE, 1)] if task.is_declared else []


def outside_tolerance(task: Regression, grid: Sequence[float]) -> list[Loss]:
    """For each t of the grid, whether any prediction is further than t from its target."""
    distance = on_outputs(task, losses.largest_error)
    loss = Loss(name=OUTSIDE_TOLERANCE, of=distance, is_exact=True, binary=True, trivial=1.0)
    return [loss.but(tolerance=tolerance, tolerance_grid=list(grid)) for tolerance in grid]


def users_loss(
    task: Task, loss: UsersLoss | None, second_moment: float | None, loss_bound: float | None
) -> Loss | None:
    """The further loss that `certify`'s arguments ask for, if they do."""
    if not (loss is None or callable(loss) or loss in list(task.named_losses)):
        raise InputError(
            f"loss must be {' or '.join(task.named_losses)}, or a JAX function of one example's "
            f"outputs and target, and not {loss!r}. The error rate is certified anyway. A score "
            "of a whole set, such as the AUC or F1, is no mean over examples. For the AUC, call "
            "certify_posterior on disjoint pairs of a positive and a negative example, with a "
            "loss of 1 for a pair that is ranked wrongly"
        )
    if not only_one(second_moment=second_moment, loss_bound=loss_bound):
        if loss is not None:
            raise InputError(
                "a loss of your choice has no envelope, so it needs second_moment "
                "(--second-moment): a bound on its mean square over new examples. Or clip it, "
                "with loss_bound (--loss-bound)"
            )
        return None
    if callable(loss):
        name, function = loss_name(loss), loss
    else:
        name = loss or task.loss.name
        function = task.named_losses[name]
    sized = declared_loss(name, second_moment=second_moment, loss_bound=loss_bound)
    return sized.but(of=on_outputs(task, function), is_exact=True)
