"""A user's own training loss, objective and optimisers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import optax

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.method import Method
from esbounds.core.pac_bayes import check_optimiser
from esbounds.errors import InputError
from esbounds.models.tasks import Regression, Task, loss_name, on_outputs
from esbounds.runs.manifest import OverridesRecord

_STAGES = ("prior", "posterior")


# Compared by identity, since a cached program would outlive a change to a function's globals.
@dataclass(frozen=True, eq=False)
class Overrides:
    """The user's code that takes the place of the config's choices in training."""

    loss: Any = None
    loss_bound: float | None = None
    optimisers: Mapping[str, optax.GradientTransformation] = field(default_factory=dict)
    objective: Method | None = None

    @property
    def record(self) -> OverridesRecord:
        name = loss_name(self.loss) if self.loss else None
        return OverridesRecord(
            loss=name,
            loss_bound=self.loss_bound,
            optimisers=sorted(self.optimisers),
            objective=self.objective.name if self.objective else None,
        )

    def losses(self, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """A batch's losses, in units of `unit`."""
        if self.loss is None:
            return jax.vmap(task.fit)(outputs, y)
        if isinstance(task, Regression):
            y = jax.vmap(task.prediction)(y if task.several else y[:, None])
        return jax.vmap(on_outputs(task, self.loss))(outputs, y) / self.unit(task)

    def unit(self, task: Task) -> float:
        return self.loss_bound or task.loss.scale


NO_OVERRIDES = Overrides()


def checked_overrides(
    loss: Any, loss_bound: float | None, optimiser: Any, objective: Any
) -> Overrides:
    if all(given is None for given in (loss, loss_bound, optimiser, objective)):
        return NO_OVERRIDES
    if not isinstance(objective, Method | None):
        raise InputError(
            "objective must be an esbounds.Method; train.objective names a built-in one"
        )
    if not (callable(loss) or (loss is None and loss_bound is None)):
        raise InputError("loss must be a function of one example; train.loss names a built-in one")
    optimisers = {} if optimiser is None else optimiser
    if not isinstance(optimisers, Mapping):
        optimisers = dict.fromkeys(_STAGES, optimiser)
    for stage, own in optimisers.items():
        check.one_of("each key of optimiser", stage, _STAGES)
        check_optimiser(own)
    bound = None if loss_bound is None else check.magnitude("loss_bound", loss_bound)
    plain = {
        stage: optax.GradientTransformation(o.init, o.update) for stage, o in optimisers.items()
    }
    return Overrides(loss, bound, plain, objective)
