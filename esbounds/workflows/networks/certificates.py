"""The certificates of a classifier or a regressor, and why any that were asked for are missing."""

import dataclasses
import logging
import math
from collections.abc import Collection, Sequence
from typing import Any

from esbounds.bounds.method import Method
from esbounds.bounds.methods import USUAL, as_candidate
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import Claim, issue
from esbounds.certificates.hold_out import HoldOutClaim
from esbounds.certificates.loss import ZERO_ONE, Loss
from esbounds.certificates.measured import Measured
from esbounds.certificates.posterior import (
    MAJORITY_VOTE,
    PosteriorClaim,
    methods_for,
    posterior_claims,
)
from esbounds.certificates.provenance import Provenance
from esbounds.common.config import Config
from esbounds.common.config.tables import CertifyConfig
from esbounds.common.config.values import DETERMINISTIC
from esbounds.data.dataset import Dataset
from esbounds.data.repeats import independent_examples
from esbounds.data.split import check_split_is_random
from esbounds.errors import InputError
from esbounds.models.last_layer import past_fixed_layers
from esbounds.models.own.probe import check_gives_logits, warn_of_low_precision
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.tasks import Regression
from esbounds.runs.networks import NETWORKS
from esbounds.runs.run import Run, check_own_code, read_as_stored
from esbounds.workflows.networks.deterministic import margin_claims, single_draw_claims
from esbounds.workflows.networks.measurement import Networks
from esbounds.workflows.networks.references import constant_losses, measured_on
from esbounds.workflows.networks.tolerance import tolerance_grid

_UNSAMPLED = {"hold-out", "margin-cube", "margin-gaussian", "single-draw"}
_FEWEST_TO_CENTRE, _MOST_TO_CENTRE = 50, 4096
_log = logging.getLogger(__name__)


def network_certificates(
    run: Run, data: Dataset, config: Config, declared: Loss | None, own: Sequence[Method]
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
    unseen = run.examples(data.x, data.y, rows, data.groups)
    model, examples = past_fixed_layers(run.model, prior.mean, unseen)
    model = model.sampling(prior, run.posterior)
    names = _usual_names(run, config) if settings.methods is None else settings.methods
    of = Networks(
        model, prior, run.posterior, examples, config, _provenance(run, data, config), own
    )
    if run.kind == "regressor":
        targets, tolerances = model.task.for_loss(data.y[rows]), tolerance_grid(run, data, settings)
        of = dataclasses.replace(of, targets=targets, tolerances=tolerances)
    if run.components["prior"].saw:
        of = _with_the_priors_part(of, run, data)

    claims: list[Claim] = []
    if own or set(names) - _UNSAMPLED:
        claims += _posterior_claims(of, of.of_the_posterior, own)
    if "majority-vote" in names:
        errors = (m.named("majority-vote") for m in of.of_the_posterior if m.loss.name == ZERO_ONE)
        claims += [c for m in errors for c in _claims_by(m, [MAJORITY_VOTE], settings)]
    if "hold-out" in names and run.has_learnt_prior:
        claims += map(HoldOutClaim, of.of_the_prior())
    if declared:
        taken = {claim.id for claim in claims}  # a bound with an envelope needs no declaration
        more = _posterior_claims(of, of.under_the_posterior([declared]), own)
        claims += [claim for claim in more if claim.id not in taken]
    if _has_margins(run) and {"margin-cube", "margin-gaussian"} & set(names):
        claims += margin_claims(run, of, names)
    if "single-draw" in names:
        claims += single_draw_claims(of)

    certificates = [issue(claim, settings.delta) for claim in claims]
    order = [certificate.loss for certificate in certificates]
    tolerance = next(filter(None, (c.inputs.get("tolerance") for c in certificates)), None)
    found: dict[str, Any] = {
        "constant_loss": constant_losses(model.task, data.y[rows], tolerance, unseen.shares),
        "certificates": sorted(
            certificates,
            key=lambda c: (
                order.index(c.loss),
                c.predictor != "clipped",
                c.predictor == "smoothed",
            ),
        ),
        "omitted": omissions(run, config, names, certificates) | _unused(own, claims),
    }
    tested = run.data_record.rows_in_scope(data.y_test)
    if certificates and data.x_test is not None and data.y_test is not None and len(tested):
        test = run.examples(data.x_test, data.y_test, tested, data.groups_test)
        test = dataclasses.replace(test, padded_to=len(rows))
        fixed = sorted({c.predictor for c in certificates} & NETWORKS.keys())
        networks = {name: NETWORKS[name](run) for name in fixed}
        found |= measured_on(test, data.y_test[tested], run, networks, tolerance, of)
    return found


def _with_the_priors_part(of: Networks, run: Run, data: Dataset) -> Networks:
    """Adds the examples that place the centres. The prior fits its validation examples least."""
    validation = run.split.validation
    is_enough = "validation" in run.components["prior"].saw and len(validation) >= _FEWEST_TO_CENTRE
    rows = validation if is_enough else run.split.prior
    rows = rows[:: math.ceil(len(rows) / min(of.examples.n, _MOST_TO_CENTRE))]
    seen = dataclasses.replace(run.examples(data.x, data.y, rows), padded_to=len(of.examples))
    _, seen = past_fixed_layers(run.model, of.prior.mean, seen)
    targets = None if of.targets is None else of.model.task.for_loss(data.y[rows])
    return dataclasses.replace(of, seen=seen, seen_targets=targets)


def _usual_names(run: Run, config: Config) -> list[str]:
    """The methods of a default certification. Its margin bound is the one that was trained for."""
    margin = "margin-cube" if config.head.objective == "margin-cube" else "margin-gaussian"
    sampled = (name.partition("/")[0] for name in USUAL)
    return [*sampled, "hold-out", *[margin] * _has_margins(run), "single-draw"]


def _has_margins(run: Run) -> bool:
    return run.kind == "classifier" and run.model.has_envelope


def _provenance(run: Run, data: Dataset, config: Config) -> Provenance:
    task, record, settings = run.model.task, run.data_record, config.data
    known: dict[str, Any] = dict(record.scope or {})
    if isinstance(task, Regression):
        known |= {"target_range": list(task.targets)} if task.is_declared else {"regression": True}
    else:
        known |= {"classes": task.classes, "positive_classes": task.positive and [*task.positive]}
        is_declared = data.classes or settings.classes or settings.labels
        if not (is_declared or known.get("classes_from_prior")):  # they were counted in some rows
            known["classes_counted_in"] = "prior" if len(run.split.prior) else "sample"
    return Provenance(
        priors_tried=config.prior.priors_tried,
        adaptive_search=config.prior.adaptive_search or None,
        prior_declared=run.declared,
        backbone=record.backbone.weights_sha256 if record.backbone else None,
        repeats=settings.repeats,
        group=settings.group,
        own_model=config.model.name == "own" or None,
        **known,
    )


def data_for(run: Run) -> Dataset:
    """The run's data, read again from where it was."""
    if (source := run.data_record.source) is None:
        raise InputError(f"{run.path} was trained on arrays from Python; give them with --data")
    return read_as_stored(source, run.manifest)


def _posterior_claims(
    of: Networks, each: Sequence[Measured], own: Sequence[Method]
) -> list[PosteriorClaim]:
    """A claim for each loss, by each method that was asked for and suits it."""
    config, claims = of.config, []
    for measured, centre in zip(each, of.centres([m.loss for m in each]), strict=True):
        claims += _claims_by(measured, _methods(measured.loss, config, own), config.certify, centre)
    return claims


def _methods(loss: Loss, config: Config, own: Sequence[Method]) -> list[Method]:
    settings, train = config.certify, config.train
    known = methods_for(loss, settings.best_of)
    if settings.methods is None:
        trained = (m for m in known if m.name == train.objective and m.form in (None, train.form))
        wanted = {*(m for m in known if as_candidate(m) in USUAL), *trained}
        methods = [m for m in known if m in wanted and not m.is_estimate]
    else:
        methods = [m for m in known if m.name in (*settings.methods, "efron-stein-declared-moment")]
    if loss.smoothing or loss.predictions_clipped or loss.tolerance:
        methods = [m for m in methods if m.form in (None, "sharp")]  # the others are only looser
    return [*methods, *(m for m in own if loss.kind in m.losses)]


def _claims_by(
    measured: Measured,
    methods: Sequence[Method],
    settings: CertifyConfig,
    centre: float | None = None,
) -> list[PosteriorClaim]:
    share, two_sided = settings.monte_carlo_share, settings.two_sided
    return posterior_claims(
        measured,
        methods,
        settings.grids,
        monte_carlo_share=share,
        two_sided=two_sided,
        centre=centre,
    )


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


def omissions(
    run: Run, config: Config, asked: Collection[str], certificates: list[Certificate]
) -> dict[str, str]:
    reasons = {}
    if run.is_imported:
        reasons["hold-out"] = "it tests a prior that train learnt, and this run was imported"
    elif not run.has_learnt_prior:
        reasons["hold-out"] = "it tests a learnt prior, and this one is data-free"
    if config.data.is_regression:
        reason = "it is for error rates, and this run is a regression"
        reasons |= {name: reason for name in DETERMINISTIC if name != "single-draw"}
        if not config.data.target_range:
            reasons["efron-stein"] = "a squared error needs data.target_range, or --second-moment"
        elif "efron-stein" not in asked:
            reasons["theorem-5/squared"] = "a squared error's Efron-Stein bound is efron-stein"
    elif ("margin-cube", "printed") not in {(c.method, c.form) for c in certificates}:
        reasons["margin-cube/printed"] = "it needs --model linear, two classes and gamma <= 4d"
    if not (run.model.has_envelope or "efron-stein" in reasons):
        cure = "make it a BoundedHead" if run.is_imported else "train it with bounded_head=True"
        reason = f"this model has no envelope; {cure}"
        moment = f"{reason}, or certify its unbounded loss with --second-moment or --loss-bound"
        reasons = {name: why for name, why in reasons.items() if name != "margin-cube/printed"}
        reasons |= {"efron-stein": moment} | dict.fromkeys(
            ["margin-gaussian", "margin-cube"], reason
        )
    plain = (c for c in certificates if c.predictor == "stochastic" and c.form)
    if any(c.method.startswith("efron-stein") for c in plain):
        reasons.pop("efron-stein", None)
    found = {name: reason for name, reason in reasons.items() if name.split("/")[0] in asked}
    if config.certify.two_sided and all(c.side == "upper" for c in certificates):
        found["intervals"] = "only the Efron-Stein and PAC-Bayes-kl methods have two sides"
    return found
