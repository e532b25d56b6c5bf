"""`learn`: train a posterior over policies against a lower bound on its value."""

import os
from collections.abc import Callable

import numpy as np

from esbounds.certificates.loss import Loss
from esbounds.common.config import Config
from esbounds.data.logs.log import Log
from esbounds.errors import InputError
from esbounds.offpolicy.fixed import checked_log
from esbounds.offpolicy.learning.feedback import Feedback, weighted_reward
from esbounds.offpolicy.learning.setup import prepare
from esbounds.offpolicy.learning.stages import PolicyPriorStage, PolicyStage
from esbounds.runs.run import Run
from esbounds.training.folder import train_in
from esbounds.training.loop import Progress
from esbounds.training.setup import Setup
from esbounds.training.trainer import Trainer

_VALIDATION = Loss(name="validation_value", of=weighted_reward, trivial=1.0)


def learn(
    log: Log,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str],
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Train a prior (unless it is data-free), then a posterior, over softmax policies.

    `esbounds.certify` bounds the value of the result, and `action_probabilities` acts on it.

    Args:
        log: with contexts and actions, from a logger that did not adapt.
        config: the settings. `train.objective` is `efron-stein` or `log-smoothing`, and
            `model.name` is `linear` by default.
        out: the run folder. It, and the other arguments, are as for `esbounds.train`.
    """
    checked_log(log)

    def setup_for(settings: Config, stored: bool) -> Setup:
        return prepare(log, settings, stored=stored)

    def finish(run: Run) -> Run:
        context = checked_contexts(run, log)
        if run.status == "finished":
            return run
        trainer = Trainer(run, context, Feedback.of(log, run.labels), on_progress, _VALIDATION)
        split, model = run.split, run.model
        n = len(split.certification)
        prior = trainer.fit_prior(PolicyPriorStage(model, run.config, len(split.prior), n))
        trainer.fit(PolicyStage(model, run.config, n), prior, trainer.examples("certification"))
        return trainer.finished()

    return train_in(
        out, config, prepare=setup_for, finish=finish, resume=resume, overwrite=overwrite
    )


def check_policy(run: Run) -> None:
    if run.kind != "policy":
        raise InputError(f"{run.path} holds a {run.kind}, and not a policy")


def checked_contexts(run: Run, log: Log) -> np.ndarray:
    """The log's contexts, as the run read them. Refuses all but the log that it was learnt from."""
    check_policy(run)
    own = run.data_record
    if log._fingerprint(context := log._context_as(own.columns)) != own.fingerprint:
        raise InputError(
            f"this is not the log that {run.path} was learnt from: the fingerprint differs. "
            f"The run needs the same {own.examples:,} rows, in the same order and with the same "
            "range of rewards"
            + (" and names of actions" if own.labels else "")
            + (f"; they came from {own.source}" if own.source else "")
        )
    return context
