"""A loss with no envelope: clipped at a bound, or with a second moment that the user declares."""

from typing import NamedTuple

from esbounds.bounds.checked import arguments as check
from esbounds.core.losses import LossFunction
from esbounds.errors import InputError
from esbounds.loss_names import CLIPPED
from esbounds.tasks import Loss, Task, loss_name, on_outputs

UsersLoss = str | LossFunction


class DeclaredLoss(NamedTuple):
    """A loss, with either a declared second moment or a bound to clip it at."""

    loss: Loss
    second_moment: float | None
    bound: float | None


def declared_for(
    task: Task, loss: UsersLoss | None, second_moment: float | None, bound: float | None
) -> DeclaredLoss | None:
    if second_moment is None and bound is None:
        if loss is not None:
            raise InputError(
                "a loss of your choice has no envelope, so it needs second_moment "
                "(--second-moment): a bound on its mean square over new examples. Or clip it, "
                "with loss_bound (--loss-bound)"
            )
        return None
    if second_moment is not None and bound is not None:
        raise InputError("give second_moment or loss_bound, not both")
    if callable(loss):
        name, function = loss_name(loss), loss
    else:
        name = check.one_of("loss", task.loss.name if loss is None else loss, [*task.named_losses])
        function = task.named_losses[name]
    own = Loss(name, on_outputs(task, function))
    if second_moment is not None:
        return DeclaredLoss(own, check.magnitude("second_moment", second_moment), None)
    assert bound is not None
    return DeclaredLoss(
        own._replace(name=name + CLIPPED), None, check.magnitude("loss_bound", bound)
    )
