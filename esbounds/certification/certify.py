"""`certify`: from a run folder and its data to certificates."""

import logging
from importlib import metadata

import jax
import numpy as np

from esbounds.certificate import Certification, RunIdentity
from esbounds.certification.assemble import certificate_from
from esbounds.certification.evidence import BOUNDED_CROSS_ENTROPY, CROSS_ENTROPY, ZERO_ONE
from esbounds.certification.gather import Subject
from esbounds.certification.methods import METHODS
from esbounds.config import Config
from esbounds.data.dataset import Dataset
from esbounds.data.scaling import Examples
from esbounds.data.sources import load_data
from esbounds.errors import InputError
from esbounds.runs.certifications import append_certification, declared_priors_tried
from esbounds.runs.run import Run

_log = logging.getLogger(__name__)


def certify(
    run: Run,
    data: Dataset | None = None,
    *,
    delta: float | None = None,
    draws: int | None = None,
    seed: int | None = None,
    priors_tried: int | None = None,
) -> Certification:
    """Certify a run on the examples that its prior never saw, and append the result to it.

    Each certificate holds with probability 1 − δ on its own. Fix the arguments before looking:
    the best of several calls is not a certificate. Those left out come from the run's config.

    Args:
        run: from `train` or `load_run`.
        data: the data that the run was trained on; by default, read from the recorded source.
        delta: the probability of failure that each certificate is allowed.
        draws: independent weight draws in all, rounded up to a whole number for each example.
        seed: of the weight draws.
        priors_tried: how many priors were compared by their certificates. The run remembers it.
    """
    config = _settings(run, delta=delta, draws=draws, seed=seed, priors_tried=priors_tried)
    _check_status(run)
    data = _own_data(run) if data is None else data
    run._check_data(data)
    examples = Examples(data.x, data.y, run._unseen_rows(), run._scaling)
    record, components = run._manifest.data, run._manifest.components
    subject = Subject(run._model, run.prior, run.posterior, examples, record.classes, config)

    methods = [method for method in METHODS if method.name in config.certify.methods]
    evidence = []
    if any(method.predictor == "stochastic" for method in methods):
        evidence += subject.posterior_evidence()
    if "hold-out" in config.certify.methods and components["prior"].saw:
        evidence += subject.prior_evidence()
    certificates = [
        certificate_from(method, found, config.certify.delta)
        for loss in (CROSS_ENTROPY, ZERO_ONE, BOUNDED_CROSS_ENTROPY)
        for method in methods
        for found in evidence
        if (found.predictor, found.loss) == (method.predictor, loss) and loss in method.losses
    ]

    test = None
    if data.x_test is not None and data.y_test is not None:
        test = Examples(data.x_test, data.y_test, np.arange(len(data.y_test)), examples.scaling)
    certification = Certification(
        version=metadata.version("esbounds"),
        run=RunIdentity(
            name=run.path.resolve().name,
            data_source=data.source,
            data_fingerprint=record.fingerprint,
            posterior_hash=components["posterior"].sha256,
            prior_hash=components["prior"].sha256,
            training=run.status,
        ),
        number=0,
        seed=config.certify.seed,
        device=jax.devices()[0].device_kind,
        test_examples=len(test) if test else None,
        test_errors=subject.test_errors(test) if test else None,
        certificates=certificates,
    )
    return append_certification(run, certification)


def _settings(run: Run, *, priors_tried: int | None, **overrides: float | None) -> Config:
    values = {f"certify.{name}": value for name, value in overrides.items()}
    declared = declared_priors_tried(run)
    values["prior.priors_tried"] = declared if priors_tried is None else priors_tried
    config = run.config.with_values({k: v for k, v in values.items() if v is not None})
    if config.prior.priors_tried < declared:
        raise InputError(
            f"priors_tried = {declared} was declared for this run; it can be raised, not lowered"
        )
    return config


def _check_status(run: Run) -> None:
    if run.status == "training":
        raise InputError(f"{run.path} has not finished training; continue it with train --resume")
    if "posterior" not in run._manifest.components:
        raise InputError(f"{run.path} has no posterior, because its prior's training diverged")
    if run.status == "diverged":
        _log.warning("training diverged in %s, so this is its last good checkpoint", run.path)


def _own_data(run: Run) -> Dataset:
    source = run._manifest.data.source
    if source is None:
        raise InputError(f"{run.path} was trained on arrays from Python; give them with --data")
    return load_data(source)
