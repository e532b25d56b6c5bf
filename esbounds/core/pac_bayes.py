"""`pac_bayes`: from a user's loss, prior and method to the algorithm that trains the posterior."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from esbounds.bounds import grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.bounds.clips import declared_clip
from esbounds.bounds.method import Method, Terms
from esbounds.bounds.methods import METHODS, method_named, sharpest_form
from esbounds.bounds.numerics import Real
from esbounds.core.algorithm import Info, PacBayes
from esbounds.core.descent import State
from esbounds.core.estimates import CLIP_DEVIATIONS, Estimate, estimate
from esbounds.core.gaussian import Gaussian, Params, checked_gaussian, is_fixed
from esbounds.core.head import BoundedHead
from esbounds.errors import InputError

# As in a default certification.
_CLIP_CHOICES, _DRAWS = 24, 300_000
_HALF = 0.51  # the width of [0, 1], with room for a probability's rounding in bfloat16
_ALIASES = {"corollary-1": "efron-stein"}


def pac_bayes(
    loss: Callable[[Params, Any], jax.Array],
    prior: Gaussian,
    method: str | Method = "pac-bayes-kl",
    *,
    n: int,
    delta: float = 0.05,
    optimiser: optax.GradientTransformation,
    loss_bound: float | None = None,
    second_moment: float | None = None,
    head: BoundedHead | None = None,
) -> PacBayes:
    """An algorithm that trains a Gaussian posterior by minimising a PAC-Bayes bound on its risk.

    Its functions are pure, and work under `jit`, `scan` and `vmap`:

    - `init()` gives the state whose posterior is the prior.
    - `step(key, state, batch)` draws the weights once, and gives the next state and an `info`
      with the batch's mean `loss`, the `kl` and the `bound`.
    - `posterior(state)` gives a `Gaussian`.

    `info.bound` is an estimate from one batch, and not a certificate. For one, give the posterior
    to `import_posterior` and the run to `certify`.

    The bound needs to know how large the loss can be, from at most one of the last three arguments.
    With none of them **it must lie in [0, 1]**, and `step` refuses any other. Under `jit` nothing
    can be raised, so there the bound and the state become NaN, and `posterior` refuses that state.

    Args:
        loss: `loss(params, batch)` gives one value for each example. The batch is any pytree.
            With a stated limit, a negative value counts as 0.
        prior: fixed without the n examples.
        method: a built-in method's name, or a `Method`. `"efron-stein"` is the sharp form of
            Corollary 1, which is for an unbounded loss, and needs `second_moment` or `head`.
        n: the number of examples in all, not in a batch.
        delta: the probability of failure, which is shared among events as in a certificate.
        optimiser: an Optax one. It moves (μ − μ₀)/σ₀ and ln(σ/σ₀), so one rate suits every weight.
        loss_bound: the bound is on min(loss, loss_bound).
        second_moment: a declared bound on the mean of the loss's square, over new examples and the
            posterior's weights.
        head: the model, if `loss` is the cross-entropy or the squared error of a `BoundedHead`.

    >>> def loss(w, batch):
    ...     return jax.nn.sigmoid(-batch["y"] * (batch["x"] @ w))
    >>> prior = Gaussian(mean=jnp.zeros(2), scale=1.0)
    >>> algorithm = pac_bayes(loss, prior, n=1000, optimiser=optax.adam(0.1))
    >>> batch = {"x": jnp.array([[1.0, 0.0], [-1.0, 0.5]]), "y": jnp.array([1.0, -1.0])}
    >>> state, info = algorithm.step(jax.random.key(0), algorithm.init(), batch)
    >>> float(info.kl), bool(algorithm.posterior(state).mean[0] > 0)
    (0.0, True)
    """
    if not callable(loss):
        raise InputError(f"loss must be a function of (params, batch), not {loss!r}")
    prior = checked_gaussian(prior, "the prior")
    if all(map(is_fixed, jax.tree.leaves(prior.scale))):
        raise InputError("the prior has no floating-point weight with a scale above 0 to train")
    check_optimiser(optimiser)
    n, delta = check.whole("n", n, FEWEST_EXAMPLES), check.divisible_delta(delta)
    known = {"loss_bound": loss_bound, "second_moment": second_moment, "head": head}
    if len(given := [name for name, value in known.items() if value is not None]) > 1:
        raise InputError(f"give {given[0]} or {given[1]}, not both")
    chosen = _method(method, *given)
    if head is not None:
        _check_head(head, prior)
        terms = _terms(chosen, n, head.unit)._replace(clip_choices=_CLIP_CHOICES)
    elif second_moment is not None:
        terms = _declared_terms(check.magnitude("second_moment", second_moment), n)
    else:
        clip = check.magnitude("loss_bound", 1.0 if loss_bound is None else loss_bound)
        terms = _terms(chosen, n, clip)._replace(clip=clip)

    is_in_unit_range = not (given or chosen.is_estimate)

    def of_batch(key: jax.Array, posterior: Gaussian, batch: Any) -> Estimate:
        losses = _per_example(loss(posterior.sample(key), batch))
        if is_in_unit_range:
            found, is_outside = estimate(chosen, losses, terms, delta), abs(losses - 0.5) > _HALF
            poison = jnp.where(is_outside.any(), jnp.nan, 1.0)
            return Estimate(found.loss, lambda kl: poison * found.bound(kl))
        if head is None:
            return estimate(chosen, losses, terms, delta)
        clip = head.unit * head.envelope(posterior).loss_at(CLIP_DEVIATIONS)
        return estimate(chosen, losses, terms._replace(clip=clip), delta)

    return (_InUnitRange if is_in_unit_range else PacBayes)(prior, of_batch, optimiser)


class _InUnitRange(PacBayes):
    """Names the cause of a NaN, wherever the values are known and not traced."""

    def step(
        self, key: jax.Array, state: State, batch: Any, kl_weight: Real | None = None
    ) -> tuple[State, Info]:
        state, info = super().step(key, state, batch, kl_weight)
        _refuse_nan(info.bound)
        return state, info

    def posterior(self, state: State) -> Gaussian:
        _refuse_nan(state.params)
        return super().posterior(state)


def _refuse_nan(tree: Any) -> None:
    known = (leaf for leaf in jax.tree.leaves(tree) if not isinstance(leaf, jax.core.Tracer))
    if any(np.isnan(leaf).any() for leaf in known):
        raise InputError(
            "the loss left [0, 1], or it or its gradient was not a number. For a larger loss, give "
            "pac_bayes its loss_bound, second_moment or head"
        )


def check_optimiser(optimiser: Any) -> None:
    if not (hasattr(optimiser, "init") and hasattr(optimiser, "update")):
        raise InputError(
            f"optimiser must be an Optax one, such as optax.sgd(0.1), not {optimiser!r}"
        )


def _method(method: str | Method, known: str | None = None) -> Method:
    """The method, if it suits a loss of which the argument named `known` tells the size."""
    if not isinstance(method, Method):
        name = _ALIASES.get(method, method) if isinstance(method, str) else method
        name = check.one_of("method", name, list(dict.fromkeys(m.name for m in METHODS)))
        if name == "efron-stein" and known == "second_moment":
            name = "efron-stein-declared-moment"
        method = method_named(name, "sharp" if sharpest_form(name) == "sharp" else None)
    if method.is_estimate:
        if known:
            raise InputError(f"{method.name} takes the loss as it is; leave {known} out")
        return method
    kinds = set(method.losses)
    suits = {
        None: "bounded" in kinds,
        "second_moment": "declared" in kinds,
        "head": "enveloped" in kinds,
        "loss_bound": bool(kinds & {"bounded", "enveloped"}),  # a clip with no tail above it
    }
    if suits[known]:
        return method
    suits["second_moment"] |= method.name == "efron-stein"
    takes = " or ".join(name for name in suits if name and suits[name])
    if known:
        raise InputError(f"the method {method.name} takes {takes}, and not {known}")
    raise InputError(
        f"the method {method.name} is for an unbounded loss, whose tail no sample can show, so it "
        f"needs {takes}. second_moment declares a bound on the loss's mean square, and head is an "
        "esbounds.BoundedHead"
    )


def _terms(method: Method, n: int, unit: float) -> Terms:
    """The default grids, for a loss of about the size `unit`."""
    y_unit = 1.0 if "bounded" in method.losses else unit**2
    ys = [y * y_unit for y in grids.y_grid(n, grids.Y_RATIO, grids.Y_END)]
    return Terms(0.0, n, ys, grids.lambda_grid(n))


def _declared_terms(second_moment: float, n: int) -> Terms:
    clip = declared_clip(second_moment, kl=0.0, n=n, draws=max(n, _DRAWS))
    terms = Terms(0.0, n, grids.WIDE_YS, grids.lambda_grid(n), clip, len(grids.WIDE_CLIPS))
    return terms._replace(second_moment=second_moment)


def _check_head(head: Any, prior: Gaussian) -> None:
    if not isinstance(head, BoundedHead):
        raise InputError(f"head must be an esbounds.BoundedHead, not {head!r}")
    head.check(prior.mean)
    if any(map(is_fixed, prior.scale["head"].values())):
        raise InputError("a BoundedHead's last layer is stochastic, so its scales must be above 0")


def _per_example(losses: Any) -> jax.Array:
    if getattr(losses, "ndim", None) != 1 or not len(losses):
        found = f"shape {losses.shape}" if hasattr(losses, "shape") else type(losses).__name__
        raise InputError(
            f"loss(params, batch) must return one value for each example, and returns {found}; "
            "do not take their mean"
        )
    return jnp.asarray(losses, jnp.promote_types(jnp.result_type(losses), jnp.float32))
