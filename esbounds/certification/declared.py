"""A loss with no envelope, and the second moment that the user declares for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError
from esbounds.tasks import Classification, Loss, Task

UsersLoss = str | Callable[[jax.Array, jax.Array], Any]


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
        return Declared(_custom(task, loss), moment)
    named = {known.name: known for known in (task.loss, *task.other_losses)}
    name = check.one_of("loss", task.loss.name if loss is None else loss, list(named))
    return Declared(named[name], moment)


def _custom(task: Task, function: Callable[[jax.Array, jax.Array], Any]) -> Loss:
    # A new function for each call, since a cached program would outlive a change to its globals.
    def of_example(outputs: jax.Array, y: jax.Array) -> jax.Array:
        value = jnp.asarray(function(*task.for_user(outputs, y)))
        if value.shape != () or jnp.iscomplexobj(value):
            raise InputError(
                f"loss must return one real number for one example, not {jax.typeof(value)}"
            )
        # A loss that hides a NaN output, as a comparison would, must not pass for a small one.
        return jnp.where(jnp.isfinite(outputs).all(), value.astype(outputs.dtype), jnp.nan)

    y = jnp.zeros((), jnp.int32 if isinstance(task, Classification) else jnp.float32)
    try:
        jax.eval_shape(of_example, jnp.zeros(task.outputs), y)
    except TypeError as error:  # JAX's tracing errors among them
        cause = str(error).partition("\n")[0]
        raise InputError(
            "loss must be a function of one example's prediction and target, written with "
            f"jax.numpy: {cause}"
        ) from error
    return Loss(f"custom:{getattr(function, '__name__', type(function).__name__)}", of_example)
