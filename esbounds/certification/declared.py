"""A loss with no envelope, and the second moment that the user declares for it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError
from esbounds.losses import LossFunction
from esbounds.tasks import Loss, Task

UsersLoss = str | LossFunction


class Declared(NamedTuple):
    loss: Loss
    second_moment: float


def declared_for(
    task: Task, loss: UsersLoss | None, second_moment: float | None
) -> Declared | None:
    if second_moment is None:
        if loss is not None:
            raise InputError(
                "a loss of your choice has no envelope, so it needs second_moment "
                "(--second-moment): a bound on its mean square over new examples"
            )
        return None
    moment = check.magnitude("second_moment", second_moment)
    if callable(loss):
        name = f"custom:{getattr(loss, '__name__', type(loss).__name__)}"
        return Declared(Loss(name, _on_outputs(task, loss)), moment)
    name = check.one_of("loss", task.loss.name if loss is None else loss, list(task.named_losses))
    return Declared(Loss(name, _on_outputs(task, task.named_losses[name])), moment)


def _on_outputs(task: Task, function: LossFunction) -> LossFunction:
    # A new function for each call, since a cached program would outlive a change to its globals.
    def of_example(outputs: jax.Array, y: jax.Array) -> jax.Array:
        value = jnp.asarray(function(task.prediction(outputs), y))
        if value.shape != () or jnp.iscomplexobj(value):
            raise TypeError(f"it returns {jax.typeof(value)}")
        # A loss that hides a NaN output, as a comparison would, must not pass for a small one.
        return jnp.where(jnp.isfinite(outputs).all(), value.astype(float), jnp.nan)

    outputs, y = np.zeros(task.outputs, np.float32), task.for_loss(np.zeros((), np.int32))
    try:
        with jax.enable_x64(y.dtype == np.float64):  # as it will be measured
            jax.eval_shape(of_example, outputs, y)
    except (TypeError, ValueError, IndexError) as error:  # JAX's tracing errors among them
        cause = str(error).partition("\n")[0]
        raise InputError(
            "loss must be a function from one example's prediction and target to one real "
            f"number, written with jax.numpy: {cause}"
        ) from error
    return of_example
