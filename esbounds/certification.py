"""`certify`: from a run folder and its data to certificates."""

import logging
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np

from esbounds.claims.assemble import certificate_from
from esbounds.claims.certificate import Certificate
from esbounds.claims.results import Certification, RunIdentity
from esbounds.claims.rows import rows_for
from esbounds.config import Config, flat
from esbounds.data.dataset import Dataset
from esbounds.data.repeats import warn_of_repeats
from esbounds.devices.job import together
from esbounds.devices.layout import job_layout
from esbounds.errors import InputError
from esbounds.measure.margins import past_fixed_layers
from esbounds.models.own.general import General
from esbounds.models.own.probe import warn_of_probabilities
from esbounds.networks.declared import Declared, UsersLoss, declared_for
from esbounds.networks.deterministic import deterministic_rows
from esbounds.networks.measurement import Subject
from esbounds.networks.omissions import omissions
from esbounds.offpolicy.learning.certificates import log_for, policy_certificates
from esbounds.offpolicy.log import Log
from esbounds.runs.certifications import append_certification, declared_tries
from esbounds.runs.folder import MANIFEST, REPLACEMENT
from esbounds.runs.manifest import read_as_stored
from esbounds.runs.networks import NETWORKS
from esbounds.runs.run import Run

_log = logging.getLogger(__name__)
_UNSAMPLED = {"hold-out", "margin-cube", "margin-gaussian", "single-draw"}
# Runs of version 0.1 stored this as their default, which meant every method that there was.
_FIRST_DEFAULT_METHODS = (
    "efron-stein",
    "efron-stein-plug-in",
    "theorem-5",
    "pac-bayes-kl",
    "hold-out",
)


@together()
def certify(
    run: Run,
    data: Dataset | Log | None = None,
    *,
    delta: float | None = None,
    draws: int | None = None,
    seed: int | None = None,
    priors_tried: int | None = None,
    methods: str | Sequence[str] | None = None,
    two_sided: bool | None = None,
    loss: UsersLoss | None = None,
    second_moment: float | None = None,
    posteriors_tried: int | None = None,
    loss_bound: float | None = None,
    adaptive_search: bool = False,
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
        methods: the names of the methods to show, or "all".
        two_sided: add an interval for each method that bounds the risk on both sides.
        loss: another non-negative loss to certify: "hinge", "absolute", or a JAX function of
            one example's logits and label, or its prediction and target.
        second_moment: a declared bound on the mean of that loss's square, over new examples and
            the posterior's weights. Without `loss`, it is about the cross-entropy or squared error.
        posteriors_tried: how many posteriors' single draws were evaluated on these examples.
        loss_bound: in place of `second_moment`, certify min(loss, loss_bound).
        adaptive_search: declare that earlier bounds on these examples guided the choice of prior.
            `priors_tried` must then count all that the search could have reached, and the rows
            are conditional on that. The run remembers it.
    """
    tries = {
        "prior.priors_tried": priors_tried,
        "prior.adaptive_search": adaptive_search or None,
        "train.posteriors_tried": posteriors_tried,
    }
    config = _settings(
        run, tries, delta=delta, draws=draws, seed=seed, methods=methods, two_sided=two_sided
    )
    _check_status(run)
    if run.own_model:  # its code is checked and compiled anew, since a global may have changed
        run = run.with_model(run.own_model)
    if run.kind == "policy":
        if two_sided or any(v is not None for v in (loss, second_moment, loss_bound)):
            raise InputError("a policy's certificates are lower bounds on its reward, and no other")
        source, found = _of_policy(run, data, config)
    else:
        declared = declared_for(run.model.task, loss, second_moment, loss_bound)
        source, found = _of_predictor(run, data, config, declared)
    if not found["certificates"]:
        raise InputError(
            f"none of the methods ({', '.join(config.certify.methods)}) applies to this run"
            + "".join(f"; {reason}" for reason in dict.fromkeys(found["omitted"].values()))
            + ". certify --methods all shows those that do"
        )
    components = run.components
    certification = Certification(
        version=metadata.version("esbounds"),
        run=RunIdentity(
            name=run.path.resolve().name,
            data_source=source,
            data_fingerprint=run.data_record.fingerprint,
            posterior_hash=components["posterior"].sha256,
            prior_hash=components["prior"].sha256,
            training=run.status,
        ),
        number=0,
        seed=config.certify.seed,
        device=job_layout().description,
        posteriors_tried=config.train.posteriors_tried,
        **({"test_examples": None, "test_errors": None} | found),
    )
    return append_certification(run, certification)


def _of_policy(run: Run, log: Any, config: Config) -> tuple[str | None, dict[str, Any]]:
    log = log_for(run) if log is None else log
    found = policy_certificates(run, log, config)
    return log._origin.source, found._asdict()


def _of_predictor(
    run: Run, data: Any, config: Config, declared: Declared | None
) -> tuple[str | None, dict[str, Any]]:
    data = _own_data(run) if data is None else data
    run.check_data(data)
    check_own_code(run)
    warn_of_probabilities(run.model, run.data_record.input_shape)
    _warn_of_a_wider_range(run, data)
    warn_of_repeats(data)
    examples = run.examples(data.x, data.y, run.unseen_rows())
    prior = run.prior
    model, examples = past_fixed_layers(run.model, prior.mean, examples)
    subject = Subject(model, prior, run.posterior, examples, config, run.declared)
    certificates = _certificates(run, subject, declared, data.y)
    found: dict[str, Any] = {"certificates": certificates}
    if certificates and data.x_test is not None:
        test = run.examples(data.x_test, data.y_test, np.arange(len(data.y_test)))
        fixed = sorted({c.predictor for c in certificates} & {"margin-head", "single-draw"})
        networks = {name: NETWORKS[name](run) for name in fixed}
        test_errors = subject.test_errors(run.model, test, networks)
        found |= {"test_examples": len(test), "test_errors": test_errors}
    return data.source, found | {"omitted": omissions(run, config, certificates)}


def _certificates(
    run: Run, subject: Subject, declared: Declared | None, y: np.ndarray
) -> list[Certificate]:
    settings = subject.config.certify
    evidence = subject.posterior_evidence() if set(settings.methods) - _UNSAMPLED else []
    if "hold-out" in settings.methods and run.has_learnt_prior:
        evidence += subject.prior_evidence()
    if declared:
        evidence.append(subject.declared_evidence(declared, y))
    names = (*settings.methods, "efron-stein-declared-moment")
    certificates = [
        certificate_from(row, settings.delta)
        for found in evidence
        for row in rows_for(found, names, candidates=settings.best_of, two_sided=settings.two_sided)
    ]
    if not run.config.data.target_range:
        certificates += deterministic_rows(run, subject)
    losses = [certificate.loss for certificate in certificates]
    return sorted(certificates, key=lambda certificate: losses.index(certificate.loss))


def _settings(run: Run, tries: dict[str, int | None], **overrides: Any) -> Config:
    values = {f"certify.{name}": value for name, value in overrides.items() if value is not None}
    if run.config.certify.methods == _FIRST_DEFAULT_METHODS and run.config.head.objective is None:
        values.setdefault("certify.methods", Config().certify.methods)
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


def _check_status(run: Run) -> None:
    if run.status == "training":
        raise InputError(f"{run.path} has not finished training; continue it with train --resume")
    if "posterior" not in run.components:
        raise InputError(f"{run.path} has no posterior, because its prior's training diverged")
    if (run.path / REPLACEMENT / MANIFEST).is_file():
        _log.warning("train --overwrite did not finish in %s, so this is the old run", run.path)
    if run.status == "diverged":
        _log.warning("training diverged in %s, so this is its last good checkpoint", run.path)


def check_own_code(run: Run) -> None:
    """Refuses an undeclared callback, as training does: a stored run is given its code anew."""
    model, shape = run.model, run.data_record.input_shape
    if isinstance(model, General) and not run.declared and (call := model.callback(shape)):
        raise InputError(
            f"the model's {call} may hide weights that saw these examples, and {run.path} has no "
            "declaration about them; train again with declare='unseen' (--declare unseen)"
        )


def _warn_of_a_wider_range(run: Run, data: Dataset) -> None:
    own, given = run.config.data.target_range, data.target_range
    if own and given and (given[0] < own[0] or given[1] > own[1]):
        _log.warning(
            "the data declares the target range %s, but the run was trained for %s, and its "
            "certificates are conditional on that; train again to widen it",
            list(given),
            list(own),
        )


def _own_data(run: Run) -> Dataset:
    source = run.data_record.source
    if source is None:
        raise InputError(f"{run.path} was trained on arrays from Python; give them with --data")
    return read_as_stored(source, run.manifest)
