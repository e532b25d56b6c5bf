"""`certify`: from a run folder and its data to certificates."""

import logging
from collections.abc import Sequence
from typing import Any, Literal

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.method import Method
from esbounds.certificates.own_bound import split_methods
from esbounds.certificates.results import Certification, RunIdentity
from esbounds.certificates.tested import without_refuted
from esbounds.common.config import Config, flat
from esbounds.common.devices.compiling import small_job
from esbounds.common.devices.job import together
from esbounds.common.devices.layout import job_layout, without_mesh
from esbounds.common.files import public_name
from esbounds.data.dataset import Dataset
from esbounds.data.logs.log import Log
from esbounds.errors import InputError
from esbounds.offpolicy.fixed import checked_log
from esbounds.offpolicy.learning.certificates import log_for, policy_certificates
from esbounds.runs.certifications import append_certification, check_tries_are_known, declared_tries
from esbounds.runs.folder import MANIFEST, REPLACEMENT
from esbounds.runs.run import Run
from esbounds.workflows.networks.certificates import data_for, network_certificates
from esbounds.workflows.networks.losses import UsersLoss, users_loss

_log = logging.getLogger(__name__)


@without_mesh()
@together()
def certify(
    run: Run,
    data: Dataset | Log | None = None,
    *,
    delta: float | None = None,
    draws: int | None = None,
    seed: int | None = None,
    priors_tried: int | None = None,
    methods: str | Method | Sequence[str | Method] | None = None,
    two_sided: bool | None = None,
    loss: UsersLoss | None = None,
    second_moment: float | None = None,
    posteriors_tried: int | None = None,
    loss_bound: float | None = None,
    adaptive_search: bool = False,
    block_size: int | None = None,
    quadrature: bool | None = None,
    tolerance: float | None = None,
    repeats: Literal["independent"] | None = None,
) -> Certification:
    """Certify a run on the examples that its prior never saw, and append the result to it.

    Each certificate holds with probability 1 − δ on its own. Fix the arguments before looking:
    the best of several calls is not a certificate. Those left out come from the run's config.

    Args:
        run: from `train`, `offpolicy.learn` or `load_run`.
        data: the data or log that the run was trained on; by default, read from its source.
        delta: the probability of failure that each certificate is allowed.
        draws: independent weight draws in all, rounded up to a whole number for each example.
            For a policy, the draws that each serve the whole log.
        seed: of the weight draws.
        priors_tried: how many priors were compared by their certificates. The run remembers it.
        methods: the names of the methods to compute, in every form and on every loss; or "all";
            and any `Method` of your own. By default, the main bounds on the main losses.
        two_sided: add an interval for each method that bounds the risk on both sides.
        loss: another non-negative loss to certify: "hinge", "absolute", or a JAX function of
            one example's logits and label, or its prediction and target.
        second_moment: a declared bound on the mean of that loss's square, over new examples and
            the posterior's weights. Without `loss`, it is about the cross-entropy or squared error.
        posteriors_tried: how many posteriors' single draws were evaluated on these examples.
        loss_bound: in place of `second_moment`, certify min(loss, loss_bound).
        adaptive_search: declare that earlier bounds on these examples guided the choice of prior.
            `priors_tried` must then count all that the search could have reached, and the bounds
            are conditional on that. The run remembers it.
        block_size: how many examples share each weight draw. `draws` then counts the losses. 1 is
            the tightest, and the default unless a draw of your own model is very costly.
        quadrature: False samples the 0-1 loss even where it could be integrated with no draws.
        tolerance: for a regression, the t of "how often is a prediction further than t from its
            target?". By default, it is the narrowest of a grid that 90% are certified to be within.
        repeats: declare that equal rows are separate draws, for a run that lacks `data.repeats`.
    """
    if not isinstance(run, Run):
        raise InputError(
            f"certify takes a Run, and not a {type(run).__name__}. For a run's folder, call "
            "load_run first. For a Gaussian, call certify_posterior(loss, posterior, prior, "
            "examples), or make a run of it with import_posterior"
        )
    tries = {
        "prior.priors_tried": priors_tried,
        "prior.adaptive_search": adaptive_search or None,
        "train.posteriors_tried": posteriors_tried,
    }
    if priors_tried is None:
        check_tries_are_known(run)
    names, own = split_methods(methods)
    sampling = {"draws": draws, "seed": seed, "block_size": block_size, "quadrature": quadrature}
    if tolerance is not None and run.kind != "regressor":
        raise InputError(f"a tolerance is for a regression, and {run.path} holds a {run.kind}")
    grid = None if tolerance is None else [check.magnitude("tolerance", tolerance)]
    config = _settings(
        run, tries, delta=delta, two_sided=two_sided, tolerance_grid=grid, **sampling
    )
    config = _with_methods(config, names, may_be_none=bool(own))
    if repeats is not None and config.data.repeats is None:
        config = config.with_values(
            {"data.repeats": check.one_of("repeats", repeats, ["independent"])}
        )
    _check_status(run)
    if job_layout().platform == "tpu":
        _log.warning(
            "a TPU's normal numbers are coarser than float32, and JAX cannot ask for better ones; "
            "esbounds check-device measures them"
        )
    if run.own_model:  # its code is checked and compiled anew, since a global may have changed
        run = run.with_model(run.own_model)
    if run.kind == "policy":
        if two_sided or own or any(v is not None for v in (loss, second_moment, loss_bound)):
            raise InputError("a policy's certificates are lower bounds on its reward, and no other")
        if (config.certify.block_size or 1) > 1:
            raise InputError("block_size is for classifiers and regressions, and not for a policy")
        log = log_for(run) if data is None else checked_log(data)
        source, found = log._origin.source, policy_certificates(run, log, config)
    else:
        declared = users_loss(run.model.task, loss, second_moment, loss_bound)
        examples: Any = data_for(run) if data is None else data
        with small_job(run.model.is_small(config.certify.draws + run.data_record.examples)):
            found = network_certificates(run, examples, config, declared, own)
        source = examples.source
    if not found["certificates"]:
        asked = [*(config.certify.methods or ()), *(method.name for method in own)]
        raise InputError(
            f"none of the methods ({', '.join(asked)}) applies to this run"
            + "".join(f"; {reason}" for reason in dict.fromkeys(found["omitted"].values()))
            + ". certify --methods all shows those that do"
        )
    components = run.components
    certification = Certification(
        run=RunIdentity(
            name=run.path.resolve().name,
            data_source=public_name(source),
            data_fingerprint=run.data_record.fingerprint,
            posterior_hash=components["posterior"].sha256,
            prior_hash=components["prior"].sha256,
            training=run.status,
        ),
        seed=config.certify.seed,
        device=job_layout().description,
        posteriors_tried=config.train.posteriors_tried,
        **found,
    )
    return append_certification(run, without_refuted(certification))


def _settings(run: Run, tries: dict[str, int | None], **overrides: Any) -> Config:
    """The run's config with the arguments in it, and every try that was ever declared."""
    values = {f"certify.{name}": value for name, value in overrides.items() if value is not None}
    declared = declared_tries(run)
    values |= declared | {key: count for key, count in tries.items() if count is not None}
    # Without the search, whose own check of the count would hide the better message.
    asked = flat(run.config.with_values(values | {"prior.adaptive_search": False}).model_dump())
    for key in ("prior.priors_tried", "train.posteriors_tried"):
        if asked[key] < declared[key]:
            raise InputError(
                f"{key} = {declared[key]} was declared for this run; it can be raised, not lowered"
            )
    return run.config.with_values(values)


def _with_methods(config: Config, names: Any, *, may_be_none: bool) -> Config:
    if names is None:
        return config
    if names or not may_be_none:
        return config.with_values({"certify.methods": names})
    return config.model_copy(update={"certify": config.certify.model_copy(update={"methods": ()})})


def _check_status(run: Run) -> None:
    if run.status == "training":
        raise InputError(f"{run.path} has not finished training; continue it with train --resume")
    if "posterior" not in run.components:
        raise InputError(f"{run.path} has no posterior, because its prior's training diverged")
    if (run.path / REPLACEMENT / MANIFEST).is_file():
        _log.warning("train --overwrite did not finish in %s, so this is the old run", run.path)
    if run.status == "diverged":
        _log.warning("training diverged in %s, so this is its last good checkpoint", run.path)
