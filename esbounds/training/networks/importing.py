"""`import_posterior`: a run from a prior and a posterior that were made elsewhere."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.common.config import Config, given_in
from esbounds.common.config.values import NO_OBJECTIVE
from esbounds.common.devices.layout import without_mesh
from esbounds.common.ranges import TargetRange
from esbounds.core.gaussian import FIXED, Gaussian, check_alike, check_factorized
from esbounds.core.head import BoundedHead
from esbounds.core.pair import Pair, checked_pair, differ
from esbounds.data.dataset import Dataset
from esbounds.errors import InputError
from esbounds.models.own import structure
from esbounds.models.own.adapters import Adapter
from esbounds.models.own.binding import adapted, bind
from esbounds.models.own.given import OwnModel
from esbounds.models.own.probe import check_gives_logits
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.saved.contents import checked_patterns
from esbounds.models.saved.pair import Sources
from esbounds.runs.architecture import task_of
from esbounds.runs.run import Run
from esbounds.runs.writer import Snapshot
from esbounds.training.defaults import with_defaults
from esbounds.training.folder import train_in
from esbounds.training.networks.prepare import prior_code
from esbounds.training.networks.setup import describe_data
from esbounds.training.networks.user_inputs import UserInputs, situation_of
from esbounds.training.setup import Setup, first_setup

_SETTINGS = {
    "data.scaling": "none",
    "prior.fraction": 0.0,
    "train.objective": NO_OBJECTIVE,
    "train.epochs": 0,
    "head.objective": "none",
}
# Besides those of [data] and [certify]. All others are of training, or of a built-in model.
_COUNTS = ("prior.priors_tried", "prior.adaptive_search", "train.posteriors_tried")
_LEAST_HEAD_SCALE = 1e-15  # sampling the head's output squares it, in float32
_EXAMPLES_COMPARED, _TOLERANCE = 16, 0.03  # of the outputs' size, which allows for bfloat16


@without_mesh()
def import_posterior(
    apply: Any,
    posterior: Gaussian | str | os.PathLike[str],
    prior: Gaussian | str | os.PathLike[str] | None,
    data: Dataset,
    *,
    declare: Literal["unseen"] | None = None,
    out: str | os.PathLike[str],
    priors_tried: int = 1,
    overwrite: bool = False,
    prior_scales: Sequence[float] | None = None,
    format: str | None = None,
    fixed: str | Sequence[str] = (),
    leave_out: str | Sequence[str] = (),
    config: Config | None = None,
) -> Run:
    """Save a posterior and its prior as a run, which `certify`, `export` and reports then take.

    The posterior may have been trained on all of `data`, in any way. Both are rounded to float32,
    and the certificates are about those weights. To open the run again, give `load_run` the same
    `apply` as its `model`.

    Args:
        apply: `apply(params, x)` gives a batch's logits, or a regression's predictions, from
            inputs as they are in `data`. Or a `BoundedHead`, or a Flax module whose variables the
            trees hold.
        posterior: a `Gaussian` over the parameters, or the path of an `.npz`, safetensors or Flax
            msgpack file, or of a folder of Orbax or safetensors. A bare `apply` gets a file's
            weights in dicts that are nested at the dots of their names.
        prior: one over the same tree, or a file of the same format. A weight whose scale is 0 here
            must be the same in both. None if it is in the posterior's file, or for `prior_scales`.
        data: i.i.d. labelled examples, all of which count in n.
        declare: `"unseen"`, to declare that the prior's means and scales, the architecture and all
            that `apply` holds were fixed without `data`. The certificates are conditional on that.
        out: the run folder. It must be new or empty, unless `overwrite` is set.
        priors_tried: the length of a list, fixed without `data`, that the prior was chosen from.
        overwrite: replace the run in `out` and its certifications.
        prior_scales: a list, fixed without `data`, of scales s for a prior N(0, s²). `certify`
            gives each array the one with the least KL, and adds the list's log length for each.
        format: how a file names its arrays: `"bayesian-torch"`, `"blackjax"`, `"numpyro"`,
            `"pacbb"`, `"pbb"`, `"posteriors"`, or patterns such as `"mean=*_mu,softplus=*_rho"`.
            By default they are `mean.*` and `scale.*`.
        fixed: patterns of the arrays that have no scale, and that you declare were fixed without
            `data`. A prior that is given apart holds those itself.
        leave_out: patterns of a file's arrays that the model does not read.
        config: settings of `data` and `certify`.

    Raises:
        InputError: for an array that is missing, extra, misshapen, not finite, or moved where no KL
            pays for that. It names the array, and nothing is written.
    """
    if not (isinstance(declare, str) and declare == "unseen"):
        raise InputError(
            "esbounds cannot check that the prior's means and scales, and the architecture, were "
            "fixed without these examples. If they were, give declare='unseen' (--declare unseen)"
            + ("" if declare is None else f", not {declare!r}")
        )
    _check_data(data)
    given = OwnModel.of(apply)
    if given.stochastic is not None or given.bounded_head:
        raise InputError(
            "here the scales say which weights are stochastic, and a bounded head is an "
            "esbounds.BoundedHead; leave out stochastic and bounded_head"
        )
    config = _checked_config(config, priors_tried, prior_scales)
    names = checked_patterns("fixed", fixed), checked_patterns("leave_out", leave_out)
    sources = Sources(posterior, prior, config.prior.scale, format, *names)
    pair = checked_pair(*sources.gaussians(given, data.x.shape[1:]))
    check_factorized(pair.posterior, "an imported posterior")
    return train_in(
        out,
        config,
        prepare=lambda settings, _: _setup(given, pair, data, settings),
        finish=lambda run: run.with_model(_on_prior(given, pair)),
        resume=None,
        overwrite=overwrite,
    )


def _checked_config(given: Config | None, priors_tried: int, scales: Any) -> Config:
    if not isinstance(given, Config | None):
        raise InputError(f"config must be an esbounds.Config, not {type(given).__name__}")
    values = given_in(given or Config())
    for key, value in values.items():
        is_free = key.startswith(("data.", "certify.")) or key in _COUNTS
        if value != _SETTINGS[key] if key in _SETTINGS else not is_free:
            raise InputError(f"{key} is a setting of training, and not of an import; leave it out")
    tried = Config().with_values({"prior.priors_tried": priors_tried}).prior.priors_tried
    values["prior.priors_tried"] = max(tried, values.get("prior.priors_tried", 1))
    if scales is not None:
        listed = check.finite_array("prior_scales", scales, scalar=True).ravel().tolist()
        if not (grid := list(dict.fromkeys(listed))) or min(grid) <= 0:
            raise InputError(f"prior_scales (--prior-scales) must be positive, not {listed}")
        # The run stores the prior of the first scale, of which the others are multiples.
        values |= {"prior.scale": grid[0], "prior.scale_grid": grid, "prior.scale_groups": "layers"}
    return Config().with_values(values | _SETTINGS)


def _setup(given: OwnModel, pair: Pair, data: Dataset, config: Config) -> Setup:
    """The finished run. It does all the checking, and writes nothing."""
    head = given.network if isinstance(given.network, BoundedHead) else None
    if head:
        _check_head(head, pair.posterior, data, config)
        config = config.with_values({"model.radius": head.radius})
    model, seed = _on_prior(given, pair), config.train.seed
    adapter, _, outputs = adapted(model, data.x.shape[1:], seed)
    body = pair.part("body") if head else pair
    parts = {"body": named_pair(body, adapter)} | ({"head": pair.part("head")} if head else {})
    posterior, prior = (_joined({k: p[i] for k, p in parts.items()}) for i in range(2))

    # The number of classes is part of the architecture, so the sample need not tell it.
    width = len(prior.mean["head"]["bias"]) if head else outputs.size
    settings = config.data
    is_told = data.regression or data.classes or settings.is_regression or settings.classes
    if not (is_told or settings.positive_classes) and (width > 1 or data.y.max() <= 1):
        config = config.with_values({"data.classes": max(2, width)})
    config, record, split = describe_data(data, config)
    if counter := next((column.name for column in record.columns or () if column.unused), None):
        raise InputError(f"the column {counter!r} numbers the rows; leave it out with data.ignore")
    model.stochastic = lambda name: bool(prior.scale["body"][name].any())
    task = task_of(record.network(config))
    radius, is_bytes = config.model.radius, data.x.dtype == np.uint8
    own = bind(model, record.input_shape, task, radius=radius, seed=seed, byte_inputs=is_bytes)
    own.model.check_inputs(data.x)
    shapes = jax.eval_shape(own.model.init, jax.random.key(0))
    check_alike(prior.mean, "the prior", shapes, "a model for this data")
    if not given.is_flax:
        _check_same_outputs(given, pair.posterior, own.model, posterior, data)
    check_gives_logits(own.model, record.input_shape)

    situation = situation_of(config, record, split.sizes(data.groups), own.model)
    config = with_defaults(config, situation._replace(is_import=True))
    tree = None if model.is_flax else structure.describe(body.prior.mean)
    fields: dict[str, Any] = {
        "own_model": own.record.model_copy(update={"imported": True, "structure": tree}),
        "declared": "imported",
        "status": "finished",
    }
    setup = first_setup(config, record, split, data.x, own.model)
    weights = {"prior": Snapshot(prior, ()), "posterior": Snapshot(posterior, ("certification",))}
    setup = setup._replace(components=setup.components | weights)
    fields["prior_code"] = prior_code(setup, UserInputs(model))
    return setup._replace(manifest_fields=fields)


def _on_prior(given: OwnModel, pair: Pair) -> OwnModel:
    """The model on the prior's tree, so that nothing but arrays can come from the posterior."""
    params = pair.prior.mean
    return given.with_params(params["body"] if isinstance(given.network, BoundedHead) else params)


def _joined(parts: dict[str, Gaussian]) -> Gaussian:
    return Gaussian(*({name: dict(part[i]) for name, part in parts.items()} for i in range(2)))


def _check_data(data: Any) -> None:
    if not isinstance(data, Dataset):
        raise InputError(f"data must be an esbounds.Dataset, not {type(data).__name__}")
    for column in data._reading.columns if data._reading else ():
        if column.kind != "number":
            raise InputError(
                f"the column {column.name!r} is of categories, and only you know how your model "
                "reads those; give the numbers that it takes, in a table, an .npz or an "
                "esbounds.Dataset(x, y)"
            )
    if data._reading and np.isnan(data.x).any():
        raise InputError(
            "the table has missing cells, and only you know how your model reads those; give "
            "the numbers that it takes, in a table, an .npz or an esbounds.Dataset(x, y)"
        )


def _check_head(head: BoundedHead, posterior: Gaussian, data: Dataset, config: Config) -> None:
    head.check(posterior.mean)
    target_range = config.data.target_range or data.target_range
    if (data.regression or config.data.regression) and not target_range:
        raise InputError("a regression's BoundedHead needs a target_range, in it and in the data")
    if head.target_range != target_range:
        raise InputError(
            f"the BoundedHead has target_range {head.target_range}, but the data has {target_range}"
        )
    for name, scale in posterior.scale["head"].items():
        if np.min(scale) < _LEAST_HEAD_SCALE:
            raise InputError(
                f"head.{name} has a scale of {np.min(scale):g}, and a BoundedHead's must be at "
                f"least {_LEAST_HEAD_SCALE:g}"
            )


def _check_same_outputs(
    given: OwnModel, weights: Gaussian, model: WrappedModel, stored: Gaussian, data: Dataset
) -> None:
    """Refuses an `apply` that, called as in the user's loop, is not what would be certified."""
    x = model.typed(jnp.asarray(data.x[:: max(1, len(data) // _EXAMPLES_COMPARED)]))
    params = jax.tree.map(
        lambda a: jnp.asarray(a) if isinstance(a, np.ndarray) else a, weights.mean
    )
    with jax.default_matmul_precision("highest"):
        try:
            theirs = np.asarray(given.network(params, x), float)
        except Exception:  # their loop cannot have called it so either: it may need a mode
            return
        ours = np.asarray(jax.jit(model.apply)(stored.mean, x), float)
    if model.has_one_logit:
        ours = ours[:, 1]
    if isinstance(given.network, BoundedHead) and given.network.target_range:
        targets = TargetRange(*given.network.target_range)
        theirs = (theirs - targets.middle) / targets.half
    allowed = _TOLERANCE * np.abs(ours).max(initial=0, where=np.isfinite(ours)) + 1e-4
    is_alike = theirs.size == ours.size
    if not (is_alike and np.allclose(theirs.ravel(), ours.ravel(), 0, allowed, equal_nan=True)):
        raise InputError(
            "apply(params, x) gives other outputs on a batch than on each example alone, in "
            "evaluation mode, which is how it is certified. Use no statistics of the batch, let a "
            "keyword such as train default to evaluation, and leave a BoundedHead's call as it is"
        )


def named_pair(pair: Pair, adapter: Adapter) -> Pair:
    """The pair as dicts with the model's names. An array that is not stochastic gets one 0."""
    means, scales, means0, scales0 = (adapter.arrays_of(t) for g in pair for t in g)
    check_alike(means0, "the prior", adapter.values, "the model")
    for name in sorted(adapter.statistics):
        if differ(means[name], means0[name]).any():
            raise InputError(
                f"{name} is a batch statistic, so no KL pays for it, but the posterior has moved "
                "it. Keep the prior's value"
            )
        if scales0[name].any():
            raise InputError(f"{name} is a batch statistic, so give it a scale of 0 in both")

    def named(means: dict[str, Any], scales: dict[str, Any]) -> Gaussian:
        return Gaussian(
            {name: np.asarray(means[name]) for name in means0},
            {n: np.asarray(scales[n]) if scales0[n].any() else FIXED for n in means0},
        )

    return Pair(named(means, scales), named(means0, scales0))
