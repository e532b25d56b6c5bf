"""The certificates of a classifier or a regressor, on the examples that its prior never saw."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from esbounds.bounds.method import Method
from esbounds.bounds.methods import METHODS, as_candidate
from esbounds.bounds.numerics import Side
from esbounds.claims.claim import Claim, issue
from esbounds.claims.monte_carlo import further_statistics
from esbounds.claims.networks import PosteriorClaim, methods_for
from esbounds.config import Config
from esbounds.config.tables import CertifyConfig
from esbounds.data.dataset import Dataset
from esbounds.data.repeats import independent_examples
from esbounds.data.split import check_split_is_random
from esbounds.errors import InputError
from esbounds.measure.features import past_fixed_layers
from esbounds.models.own.precision import warn_of_low_precision
from esbounds.models.own.probe import check_gives_logits
from esbounds.models.own.wrapped import WrappedModel
from esbounds.networks.constant import constant_losses
from esbounds.networks.declared import DeclaredLoss
from esbounds.networks.deterministic import deterministic_claims
from esbounds.networks.hold_out import hold_out_claims
from esbounds.networks.measurement import MeasuredLoss, Measurer
from esbounds.networks.omissions import omissions
from esbounds.networks.test_set import measured_on
from esbounds.networks.tolerance import tolerance_grid
from esbounds.runs.manifest import read_as_stored
from esbounds.runs.networks import NETWORKS
from esbounds.runs.run import Run

_UNSAMPLED = {"hold-out", "margin-cube", "margin-gaussian", "single-draw"}
_log = logging.getLogger(__name__)


def network_certificates(
    run: Run, data: Dataset, config: Config, declared: DeclaredLoss | None, own: Sequence[Method]
) -> dict[str, Any]:
    """The fields of a `Certification` that measuring gives. `own` are the user's own bounds."""
    data = run.checked_data(data)
    check_own_code(run)
    if isinstance(run.model, WrappedModel):
        run.model.check_inputs(data.x)
    check_gives_logits(run.model, run.data_record.input_shape)
    warn_of_low_precision(run.model, run.data_record.input_shape)
    _warn_of_a_wider_range(run, data)
    if config.data.repeats is None:  # Training checked these, unless an older release did it.
        independent_examples(data, None)
    check_split_is_random(data.y, config)
    if run.data_record.scope:
        run.data_record.scope.warn()
    settings, prior, rows = config.certify, run.prior, run.unseen_rows()
    unseen = run.examples(data.x, data.y, rows)
    model, examples = past_fixed_layers(run.model, prior.mean, unseen)
    model = model.sampling(prior, run.posterior)
    names = {*settings.methods, *(settings.best_of if "best" in settings.methods else ())}
    methods = [*(m for m in METHODS if {m.name, as_candidate(m)} & names), *own]
    measurer = Measurer(model, prior, run.posterior, examples, config, run.declared, methods)
    measurer = dataclasses.replace(measurer, scope=_scope(run, data))
    if backbone := run.data_record.backbone:
        measurer = dataclasses.replace(measurer, backbone=backbone.weights_sha256)
    if run.kind == "regressor":
        targets, tolerances = model.task.for_loss(data.y[rows]), tolerance_grid(run, data, settings)
        measurer = dataclasses.replace(measurer, targets=targets, tolerances=tolerances)

    claims: list[Claim] = []
    if own or set(settings.methods) - _UNSAMPLED:
        losses = measurer.posterior_losses
        for loss in [*losses, *map(_of_the_vote, losses)]:
            claims += _posterior_claims(loss, settings, own)
    if "hold-out" in settings.methods and run.has_learnt_prior:
        claims += hold_out_claims(measurer)
    if declared:
        taken = {claim.id for claim in claims}  # a bound with an envelope needs no declaration
        more = _posterior_claims(measurer.declared_loss(declared), settings, own)
        claims += [claim for claim in more if claim.id not in taken]
    claims += deterministic_claims(run, measurer)

    certificates = [issue(claim, settings.delta) for claim in claims]
    order = [certificate.loss for certificate in certificates]
    tolerance = next(filter(None, (c.inputs.get("tolerance") for c in certificates)), None)
    found: dict[str, Any] = {
        "constant_loss": constant_losses(model.task, data.y[rows], tolerance),
        "certificates": sorted(
            certificates,
            key=lambda c: (order.index(c.loss), c.predictor in ("smoothed", "clipped")),
        ),
        "omitted": omissions(run, config, certificates) | _unused(own, claims),
    }
    tested = run.data_record.rows_in_scope(data.y_test)
    if certificates and data.x_test is not None and data.y_test is not None and len(tested):
        test = run.examples(data.x_test, data.y_test, tested)
        fixed = sorted({c.predictor for c in certificates} & NETWORKS.keys())
        networks = {name: NETWORKS[name](run) for name in fixed}
        found |= measured_on(test, data.y_test[tested], run, networks, tolerance, settings.seed)
    return found


def _scope(run: Run, data: Dataset) -> dict[str, Any]:
    """Which rows the risk is about. Classes that nobody declared were counted in some of them."""
    scope, settings = dict(run.data_record.scope or {}), run.config.data
    is_declared = data.classes or settings.classes or settings.labels
    if run.kind == "classifier" and not (is_declared or scope.get("classes_from_prior")):
        scope["classes_counted_in"] = "prior" if len(run.split.prior) else "sample"
    return scope


def data_for(run: Run) -> Dataset:
    """The run's data, read again from where it was."""
    if (source := run.data_record.source) is None:
        raise InputError(f"{run.path} was trained on arrays from Python; give them with --data")
    return read_as_stored(source, run.manifest)


def check_own_code(run: Run) -> None:
    """Refuses an undeclared callback, as training does: a stored run is given its code anew."""
    model, shape = run.model, run.data_record.input_shape
    if isinstance(model, WrappedModel) and not run.declared and (call := model.callback(shape)):
        raise InputError(
            f"the model's {call} may hide weights that saw these examples, and {run.path} has no "
            "declaration about them; train again with declare='unseen' (--declare unseen)"
        )


def _posterior_claims(
    loss: MeasuredLoss, settings: CertifyConfig, own: Sequence[Method]
) -> list[PosteriorClaim]:
    """A claim for each method that was asked for and applies, and then any intervals' ends."""
    sample, names = loss.sample, (*settings.methods, "efron-stein-declared-moment")
    methods = [method for method in methods_for(sample, settings.best_of) if method.name in names]
    if sample.measurement.predictor != "majority-vote":
        methods += [method for method in own if sample.kind in method.losses]
    ends: tuple[Side, ...] = ("lower", "upper") if settings.two_sided else ()

    def claim(method: Method, end: Side | None) -> PosteriorClaim:
        further = {name: loss.statistics[f] for name, f in further_statistics(method).items()}
        return PosteriorClaim(sample, method, end, further)

    intervals = [claim(method, end) for method in methods if method.two_sided for end in ends]
    return [*(claim(method, None) for method in methods), *intervals]


def _of_the_vote(loss: MeasuredLoss) -> MeasuredLoss:
    """The stochastic network's measurement, as the majority vote's bound reads it."""
    measurement = loss.sample.measurement._replace(predictor="majority-vote")
    return loss._replace(sample=dataclasses.replace(loss.sample, measurement=measurement))


def _unused(own: Sequence[Method], claims: Sequence[Claim]) -> dict[str, str]:
    used = [claim.theorem for claim in claims if isinstance(claim, PosteriorClaim)]
    reason = (
        "this run has no loss of a kind that it is for. loss_bound clips one, for a method whose "
        "losses include 'enveloped'"
    )
    return {method.name: reason for method in own if method not in used}


def _warn_of_a_wider_range(run: Run, data: Dataset) -> None:
    own, given = run.config.data.target_range, data.target_range
    if own and given and (given[0] < own[0] or given[1] > own[1]):
        _log.warning(
            "the data declares the target range %s, but the run was trained for %s, and its "
            "certificates are conditional on that; train again to widen it",
            list(given),
            list(own),
        )
