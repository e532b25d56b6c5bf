"""`certify`: from a run folder and its data to certificates."""

import logging
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import jax
import numpy as np

from esbounds.certificate import Certificate, Certification, RunIdentity
from esbounds.certification.assemble import certificate_from
from esbounds.certification.declared import Declared, UsersLoss, declared_for
from esbounds.certification.gather import Subject
from esbounds.certification.rows import rows_for
from esbounds.config import Config
from esbounds.data.dataset import Dataset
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
    methods: str | Sequence[str] | None = None,
    two_sided: bool | None = None,
    loss: UsersLoss | None = None,
    second_moment: float | None = None,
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
        methods: the names of the methods to show, or "all".
        two_sided: add an interval for each method that bounds the risk on both sides.
        loss: another non-negative loss to certify, given `second_moment`: "hinge", "absolute", or
            a JAX function of one example's logits and label, or its prediction and target.
        second_moment: a declared bound on the mean of that loss's square, over new examples and
            the posterior's weights. Without `loss`, it is about the cross-entropy or squared error.
    """
    config = _settings(
        run,
        delta=delta,
        draws=draws,
        seed=seed,
        priors_tried=priors_tried,
        methods=methods,
        two_sided=two_sided,
    )
    _check_status(run)
    declared = declared_for(run._model.task, loss, second_moment)
    data = _own_data(run) if data is None else data
    run._check_data(data)
    examples = run._examples(data.x, data.y, run._unseen_rows())
    record, components = run._manifest.data, run._manifest.components
    subject = Subject(run._model, run.prior, run.posterior, examples, config)
    certificates = _certificates(subject, declared, learnt_prior=bool(components["prior"].saw))

    test = None
    if data.x_test is not None and data.y_test is not None:
        test = run._examples(data.x_test, data.y_test, np.arange(len(data.y_test)))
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


def _certificates(
    subject: Subject, declared: Declared | None, *, learnt_prior: bool
) -> list[Certificate]:
    settings = subject.config.certify
    evidence = subject.posterior_evidence() if set(settings.methods) - {"hold-out"} else []
    if "hold-out" in settings.methods and learnt_prior:
        evidence += subject.prior_evidence()
    if declared:
        evidence.append(subject.declared_evidence(declared))
    losses = [found.loss for found in evidence]
    names = (*settings.methods, "efron-stein-declared-moment")
    rows = [
        row
        for found in sorted(evidence, key=lambda found: losses.index(found.loss))
        for row in rows_for(found, names, candidates=settings.best_of, two_sided=settings.two_sided)
    ]
    if not rows:
        raise InputError(
            f"none of the methods ({', '.join(settings.methods)}) applies to this run; "
            "--methods all shows those that do"
        )
    return [certificate_from(row, settings.delta) for row in rows]


def _settings(run: Run, *, priors_tried: int | None, **overrides: Any) -> Config:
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
    return load_data(source, target_range=run.config.data.target_range)
