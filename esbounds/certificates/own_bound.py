"""A user's own `Method`: running its code in float64, and what its certificate records of it."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from esbounds.bounds.checked.arguments import untraced
from esbounds.bounds.method import Deltas, LossKind, Method, Statistic, Terms
from esbounds.bounds.numerics import Real, Side
from esbounds.certificates.assumptions import Assumption, declared
from esbounds.certificates.certificate import Inputs, NonNegative, Positive
from esbounds.errors import InputError

# Before a user's name in a certificate, so that it can never be one of ours, now or later.
PREFIX = "custom:"
_ROUNDING = 1e-9


class OwnBoundInputs(Inputs):
    """All of a user's method but its code, and what that code gave."""

    shares: dict[str, Positive]
    from_below: list[str]
    losses: list[LossKind]
    value: NonNegative  # the bound, before rounding
    margin: NonNegative  # how much of it the Monte-Carlo margins added


class OwnBound(Method):
    """A user's method, whose statistics and formula run in float64, and are checked."""

    @property
    def assumption(self) -> Assumption:
        return declared(
            f"the bound {self.name} is the user's own. It was fixed without the certification "
            "examples, and holds for all posteriors at once, at the delta that it is given."
        )

    def bound(
        self, means: Mapping[str, Real], terms: Terms, deltas: Deltas, side: Side = "upper"
    ) -> Real:
        terms = terms._replace(ys=tuple(terms.ys), lambdas=tuple(terms.lambdas))  # read-only
        with untraced():
            value = super().bound(means, terms, deltas, side)
        if not 0 <= value < math.inf:
            raise InputError(f"the formula of {self.name} gives {value}, which bounds no risk")
        return value

    def check_directions(
        self, bounded: Deltas, others: Iterable[Deltas], terms: Terms, deltas: Deltas
    ) -> None:
        """Refuses a margin on the wrong side: one that gives less than another plausible mean."""
        bound = self.bound(bounded, terms, deltas)
        for name, mean in (item for means in others for item in means.items()):
            try:
                other = self.bound({**bounded, name: mean}, terms, deltas)
            except InputError:  # the formula need not be defined on the side that it never takes
                continue
            if other > bound * (1 + _ROUNDING):
                cure = "take it out of" if name in self.from_below else "put it in"
                raise InputError(
                    f"the Monte-Carlo margin on {name} lowers the bound {self.name}, so it is on "
                    f"the unsafe side; {cure} from_below"
                )

    def inputs(self, value: float, margin: float) -> dict[str, Any]:
        record = OwnBoundInputs(
            shares=dict(self.shares),
            from_below=list(self.from_below),
            losses=list(self.losses),
            value=float(value),
            margin=float(margin),
        )
        return {"own_method": record.model_dump()}


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedBound(OwnBound):
    """A user's method as a saved certificate has it: with no code, so its value is on trust."""

    record: OwnBoundInputs

    @classmethod
    def of(cls, name: str, statistics: Iterable[str], record: OwnBoundInputs) -> "RecordedBound":
        return cls(
            name.removeprefix(PREFIX),
            dict.fromkeys(statistics, _not_recorded),
            record.shares,
            _not_recorded,
            from_below=record.from_below,
            losses=record.losses,
            record=record,
        )


def name_of(method: Method) -> str:
    """A method's name in a certificate."""
    return PREFIX + method.name if isinstance(method, OwnBound) else method.name


def split_methods(methods: Any) -> tuple[Any, list[OwnBound]]:
    """The names in an argument `methods`, as they were given, and the user's own bounds in it."""
    listed = [methods] if isinstance(methods, Method) else methods
    if not isinstance(listed, list | tuple) or not any(isinstance(m, Method) for m in listed):
        return methods, []
    own = [_own_bound(method) for method in listed if isinstance(method, Method)]
    if len({method.name for method in own}) < len(own):
        raise InputError("two of the methods have one name; rename one")
    return [name for name in listed if not isinstance(name, Method)], own


def _own_bound(method: Method) -> OwnBound:
    if method.form or method.two_sided or method.is_estimate:
        raise InputError("form, two_sided and is_estimate are for the built-in methods")
    if not (method.takes("delta") or method.takes("deltas")):
        raise InputError(f"the formula of {method.name} must take delta, and spend only that")
    return OwnBound(
        method.name,
        {name: _for_each_loss(name, function) for name, function in method.statistics.items()},
        method.shares,
        _in_float64(f"the formula of {method.name}", method.formula),
        from_below=method.from_below,
        losses=method.losses,
    )


def _for_each_loss(name: str, statistic: Statistic) -> Statistic:
    """The statistic of each loss in an array. It sees one at a time, so they stay independent."""
    import jax

    # A new function for each call, since a cached program would outlive a change to its globals.
    mapped = jax.jit(jax.vmap(lambda loss: jax.numpy.asarray(statistic(loss))))
    of_vector = _in_float64(f"the statistic {name}", mapped, rank=1)

    def of_array(losses: np.ndarray) -> np.ndarray:
        values = of_vector(losses.ravel())
        if not (within := np.abs(values - 0.5) <= 0.5 + 1e-12).all():
            at = within.argmin()
            raise InputError(
                f"the statistic {name} must lie in [0, 1], but it is {values[at]} at the loss "
                f"{losses.ravel()[at]}; rescale it, and undo that in the formula"
            )
        return values.clip(0, 1).reshape(losses.shape)

    of_array(np.linspace(0, 1, 1025))  # its range must hold for losses that are never drawn, too
    return of_array


def _in_float64(what: str, function: Callable[..., Any], rank: int = 0) -> Callable[..., Any]:
    """A user's function, run in float64 and checked. `jax.numpy` would round it in float32."""
    from esbounds.common.devices.programs import in_float64_on_host

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            with in_float64_on_host():
                value = np.asarray(function(*arguments, **keywords))
        except Exception as error:  # the user's code can raise anything
            cause = str(error).partition("\n")[0]
            raise InputError(f"{what} fails: {type(error).__name__}: {cause}") from error
        if value.ndim != rank or not (value.dtype == np.float64 or value.dtype.kind in "bui"):
            raise InputError(
                f"{what} must give one number, in float64 like its arguments, and not "
                f"{value.dtype}{list(value.shape[rank:])}"
            )
        return value.astype(np.float64) if rank else float(value)

    return call


def _not_recorded(loss: Real = None) -> Real:
    raise InputError("a certificate does not hold the code of a user's own bound")
