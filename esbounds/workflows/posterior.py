"""`certify_posterior`: from a loss, a posterior and examples to certificates."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from esbounds.bounds import grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.method import Method
from esbounds.certificates.claim import issue
from esbounds.certificates.loss import CUSTOM, Loss, declared_loss, only_one
from esbounds.certificates.measured import Predictor
from esbounds.certificates.posterior import chosen_methods, posterior_claims
from esbounds.certificates.provenance import Provenance
from esbounds.certificates.results import Certification
from esbounds.common.config import Config
from esbounds.common.devices.job import together
from esbounds.common.devices.layout import job_layout, without_mesh
from esbounds.common.noise import Purpose, key_for
from esbounds.core.gaussian import Gaussian, Params, exact_kl
from esbounds.core.head import BoundedHead
from esbounds.core.measure.draws import certifying_pass, default_block_size, default_draws
from esbounds.core.measure.measure import measure
from esbounds.core.measure.own_loss import LossModel, check_is_of_head, checked_type
from esbounds.core.pac_bayes import check_head
from esbounds.core.pair import checked_pair
from esbounds.data.groups import name_of_groups
from esbounds.data.repeats import Repeats
from esbounds.data.trees import independent_tree
from esbounds.errors import InputError
from esbounds.runs.networks import weights_hash


@without_mesh()
@together()
def certify_posterior(
    loss: Callable[[Params, Any], jax.Array],
    posterior: Gaussian,
    prior: Gaussian,
    examples: Any,
    *,
    loss_range: tuple[float, float] | None = None,
    loss_bound: float | None = None,
    second_moment: float | None = None,
    head: BoundedHead | None = None,
    centre: float | None = None,
    delta: float = 0.05,
    draws: int | None = None,
    seed: int = 0,
    methods: str | Method | Sequence[str | Method] | None = None,
    priors_tried: int = 1,
    adaptive_search: bool = False,
    block_size: int | None = None,
    repeats: Repeats | None = None,
    groups: Any = None,
) -> Certification:
    """Bound the expected loss, on a new example, of weights that are drawn from a posterior.

    It draws the weights, computes the KL and divides δ among the events. Each certificate holds
    with probability 1 − δ on its own, so choose yours before you look. All are `conditional` on
    the prior and the loss having been fixed without these examples. The posterior may have been
    trained on all of them.

    At most one of `loss_range`, `loss_bound`, `second_moment` and `head` says how large the loss
    can be. With none it must lie in [0, 1], as for `pac_bayes`.

    Args:
        loss: `loss(params, batch)` gives one value for each example, as for `pac_bayes`. Each value
            must depend on its own example alone.
        posterior: a `Gaussian` over the parameters.
        prior: one over the same tree. A weight whose scale is 0 here must be the same in both.
        examples: any tree of arrays, whose leading axis counts independent examples. The loss gets
            them in the types that `jax.jit` would give it.
        loss_range: the (low, high) that no loss can leave.
        loss_bound: certify min(loss, loss_bound). Here and below, a negative loss counts as 0.
        second_moment: a declared bound on the mean of the loss's square, over new examples and the
            posterior's weights.
        head: the model, if `loss` is the cross-entropy or the squared error of a `BoundedHead`.
        centre: a usual value of the loss, found without these examples, such as a learnt prior's
            mean loss on its own. The Efron-Stein bound takes second moments about it, at no cost.
            By default it pays for the best of 16.
        delta: the probability of failure that each certificate is allowed.
        draws: how many losses to compute, and at least one for each example. By default 50 for
            each, up to 300,000. More shrink the Monte-Carlo margin.
        seed: of the weight draws.
        methods: the names of the methods to compute, or "all", and any `Method` of your own. By
            default the sharp Efron-Stein bound, PAC-Bayes-kl and betting.
        priors_tried: how many priors were compared by their certificates.
        adaptive_search: declare that earlier bounds on these examples guided the choice of prior.
            `priors_tried` must then count all that the search could have reached.
        block_size: how many examples share each weight draw. 1 is the tightest, and the default
            unless a draw is very costly.
        repeats: as `data.repeats`, for examples that repeat more than chance explains.
        groups: a label for each row of `examples`, such as its patient. The rows that share one are
            then one example, whose loss is the mean of theirs. The loss's range, bound or second
            moment is still that of a single row's loss.

    >>> x = np.random.default_rng(0).normal(size=(5000, 2))
    >>> def loss(w, batch):
    ...     return (batch["x"] @ w > 0) != batch["y"]
    >>> posterior, prior = Gaussian(np.array([9.0, 0.0]), 1.0), Gaussian(np.zeros(2), 1.0)
    >>> found = certify_posterior(loss, posterior, prior, {"x": x, "y": x[:, 0] > 0})
    >>> round(found["stochastic/custom/pac-bayes-kl"].bound, 2)
    0.06
    """
    if not callable(loss):
        raise InputError(f"loss must be a function of (params, batch), not {loss!r}")
    only_one(loss_range=loss_range, loss_bound=loss_bound, second_moment=second_moment, head=head)
    sampling = {"delta": delta, "seed": seed, "block_size": block_size}
    config = Config(  # for its checks
        prior={"priors_tried": priors_tried, "adaptive_search": adaptive_search},
        certify=sampling | ({} if draws is None else {"draws": draws}),
    )
    settings, rows = config.certify, independent_tree(examples, repeats, groups)
    model, weights, kl = _as_model(loss, posterior, prior)
    is_binary = checked_type(model, weights, rows) == np.bool_

    n, free = rows.n, grids.DEFAULT
    if head is None:
        sizes = {"loss_range": loss_range, "loss_bound": loss_bound, "second_moment": second_moment}
        stated = declared_loss(CUSTOM, **sizes)
        stated = stated.but(binary=(is_binary and stated.loss_range == [0, 1]) or None)
    else:
        if is_binary:
            raise InputError(
                "this loss is 0 or 1, and head is only for a cross-entropy or a squared error; "
                "leave head out"
            )
        check_head(head, prior.per_array())
        check_is_of_head(model, weights, rows, head)
        free = grids.OF_SQUARED_ERRORS if head.target_range else free
        stated = _loss_of(head, Gaussian(*map(model.params, weights)), free, kl, n)
    stated = stated.but(of=_as_it_is if stated.loss_range else _not_negative)
    chosen = chosen_methods(stated, methods)
    if centre is not None:
        low, high, _ = stated.units
        centre = (check.number("centre", centre, "finite", math.isfinite) - low) / (high - low)

    count = (
        default_draws(model, weights, rows.one_input, len(rows))
        if draws is None
        else settings.draws
    )
    size = settings.block_size or default_block_size(model, weights, rows, count)
    # The user's own loop may have folded any small number into the same seed.
    key = key_for(Purpose.CERTIFY, settings.seed, 2**31 - 1)
    provenance = Provenance(
        priors_tried=config.prior.priors_tried,
        adaptive_search=config.prior.adaptive_search or None,
        prior_declared="given",
        repeats=repeats,
        group=None if groups is None else name_of_groups(groups),
    )
    predictor = Predictor("stochastic", weights_hash(weights), n, kl, provenance)
    drawn = certifying_pass(model, weights, rows, key, count, size)
    (measured,) = measure(drawn, [stated], predictor, chosen)
    claims = posterior_claims(measured, chosen, free, centre=centre)
    certificates = [issue(claim, settings.delta) for claim in claims]
    return Certification(
        seed=settings.seed, device=job_layout().description, certificates=certificates
    )


def _as_model(loss: Any, posterior: Any, prior: Any) -> tuple[LossModel, Gaussian, float]:
    """The model, the posterior as that takes it, and the KL of those very weights."""
    leaves = jax.tree.leaves(getattr(prior, "mean", None))
    is_wide = any(getattr(leaf, "dtype", None) == np.float64 for leaf in leaves)
    pair = checked_pair(posterior, prior, jax.numpy.result_type(float if is_wide else "float32"))
    # What is not stochastic keeps its own type.
    model = LossModel.of(loss, Gaussian(prior.mean, pair.prior.scale))
    weights = model.weights(pair.posterior)
    return model.sampling(weights), weights, exact_kl(weights, model.weights(pair.prior))


def _loss_of(head: BoundedHead, posterior: Gaussian, free: grids.Grids, kl: float, n: int) -> Loss:
    """The head's cross-entropy or squared error, under its envelope."""
    last = Gaussian(*({"head": tree["head"]} for tree in posterior)).in_float64()
    loss = Loss(name=CUSTOM, trivial=head.unit, envelope_declared=True)
    if head.target_range:
        loss = loss.but(unit=head.unit, targets_within=list(head.target_range))
    else:
        loss = loss.but(trivial=math.log(len(last.mean["head"]["bias"])))
    return loss.under(head.envelope(last), free.clips, kl=kl, n=n)


def _as_it_is(outputs: jax.Array, _: None) -> jax.Array:
    return outputs[0]


def _not_negative(outputs: jax.Array, _: None) -> jax.Array:
    return jax.numpy.where(outputs[0] < 0, 0 * outputs[0], outputs[0])  # −∞ becomes a NaN
