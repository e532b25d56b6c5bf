"""A user's own training loss and optimisers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import optax

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError
from esbounds.runs.manifest import OverridesRecord
from esbounds.tasks import Regression, Task, loss_name, on_outputs

_STAGES = ("prior", "posterior")


# Compared by identity, since a cached program would outlive a change to a function's globals.
@dataclass(frozen=True, eq=False)
class Overrides:
    loss: Any = None
    loss_bound: float | None = None
    optimisers: Mapping[str, optax.GradientTransformation] = field(default_factory=dict)

    @property
    def record(self) -> OverridesRecord:
        name = loss_name(self.loss) if self.loss else None
        return OverridesRecord(
            loss=name, loss_bound=self.loss_bound, optimisers=sorted(self.optimisers)
        )

    def losses(self, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """A batch's losses, in units of `unit`."""
        if self.loss is None:
            return jax.vmap(task.loss.of_example)(outputs, y)
        targets = jax.vmap(task.prediction)(y[:, None]) if isinstance(task, Regression) else y
        return jax.vmap(on_outputs(task, self.loss))(outputs, targets) / self.unit(task)

    def unit(self, task: Task) -> float:
        return self.loss_bound or task.loss.unit


NO_OVERRIDES = Overrides()


def checked_overrides(loss: Any, loss_bound: float | None, optimiser: Any) -> Overrides:
    if loss is None and loss_bound is None and optimiser is None:
        return NO_OVERRIDES
    if not (callable(loss) or (loss is None and loss_bound is None)):
        raise InputError("loss must be a function of one example; train.loss names a built-in one")
    optimisers = {} if optimiser is None else optimiser
    if not isinstance(optimisers, Mapping):
        optimisers = dict.fromkeys(_STAGES, optimiser)
    for stage, own in optimisers.items():
        check.one_of("each key of optimiser", stage, _STAGES)
        if not (hasattr(own, "init") and hasattr(own, "update")):
            raise InputError(f"optimiser must be an Optax one, such as optax.sgd(0.1), not {own!r}")
    bound = None if loss_bound is None else check.magnitude("loss_bound", loss_bound)
    plain = {
        stage: optax.GradientTransformation(o.init, o.update) for stage, o in optimisers.items()
    }
    return Overrides(loss, bound, plain)
