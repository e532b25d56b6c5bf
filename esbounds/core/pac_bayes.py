"""`pac_bayes`: from a user's loss, prior and method to the algorithm that trains the posterior."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.bounds.method import Method
from esbounds.bounds.methods import METHODS, method_named, sharpest_form
from esbounds.bounds.numerics import Real
from esbounds.certificates.loss import CUSTOM, declared_loss, only_one
from esbounds.core.algorithm import Info, PacBayes, State
from esbounds.core.gaussian import Gaussian, Params, check_factorized, checked_gaussian, is_fixed
from esbounds.core.head import BoundedHead, count_untied_calls
from esbounds.core.objective import Estimate, Objective
from esbounds.errors import InputError

_HALF = 0.51  # the width of [0, 1], with room for a probability's rounding in bfloat16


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
    and the same loss to `certify_posterior`.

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
    check_factorized(prior, "the prior")
    if all(map(is_fixed, jax.tree.leaves(prior.scale))):
        raise InputError("the prior has no floating-point weight with a scale above 0 to train")
    check_optimiser(optimiser)
    n, delta = check.whole("n", n, FEWEST_EXAMPLES), check.divisible_delta(delta)
    known = only_one(loss_bound=loss_bound, second_moment=second_moment, head=head)
    objective = Objective(_method(method, known), n, delta)
    stated = declared_loss(CUSTOM, loss_bound=loss_bound, second_moment=second_moment)
    if head is not None:
        check_head(head, prior)
    is_in_unit_range = not (known or objective.method.is_estimate)

    def of_batch(key: jax.Array, posterior: Gaussian, batch: Any) -> Estimate:
        losses = per_example(loss(params := posterior.sample(key), batch))
        if head is not None:
            count_untied_calls(loss, params, batch)
            return objective.enveloped(losses, head.envelope(posterior), head.unit)
        if stated.second_moment:
            return objective.declared(losses, stated.second_moment)
        found = objective.bounded(losses, stated.ceiling, stated.ceiling)
        if not is_in_unit_range:
            return found
        poison = jnp.where((abs(losses - 0.5) > _HALF).any(), jnp.nan, 1.0)
        return Estimate(found.loss, lambda kl: poison * found.bound(kl))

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
        name = check.one_of("method", method, list(dict.fromkeys(m.name for m in METHODS)))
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
        f"needs {takes}. second_moment declares a bound on the loss's mean square, loss_bound cuts "
        "the loss off, and head is an esbounds.BoundedHead. For a loss in [0, 1], the Efron-Stein "
        "bound is the method theorem-5"
    )


def check_head(head: Any, prior: Gaussian) -> None:
    if not isinstance(head, BoundedHead):
        raise InputError(f"head must be an esbounds.BoundedHead, not {head!r}")
    head.check(prior.mean)
    if any(map(is_fixed, prior.scale["head"].values())):
        raise InputError("a BoundedHead's last layer is stochastic, so its scales must be above 0")


def per_example(losses: Any) -> jax.Array:
    if getattr(losses, "ndim", None) != 1 or not len(losses):
        found = f"shape {losses.shape}" if hasattr(losses, "shape") else type(losses).__name__
        raise InputError(
            f"loss(params, batch) must return one value for each example, and returns {found}; "
            "do not take their mean"
        )
    return jnp.asarray(losses, jnp.promote_types(jnp.result_type(losses), jnp.float32))
