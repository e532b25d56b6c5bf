"""The certificates of a learnt policy, on the rows that its prior never saw."""

import math
from typing import Any

import numpy as np

from esbounds.bounds import off_policy
from esbounds.certificates.claim import issue
from esbounds.certificates.policies.bounds import (
    PosteriorClippedNormaliser,
    PosteriorLogSmoothing,
    SampledMean,
    SampledProxy,
    SharpPosteriorClippedNormaliser,
    ValueBound,
)
from esbounds.certificates.policies.claim import Estimand, PolicyClaim, PolicyInputs
from esbounds.common.config import Config
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples, take
from esbounds.core.gaussian import Gaussian, exact_kl
from esbounds.data.logs.log import Log
from esbounds.data.logs.sources import load_log
from esbounds.data.repeats import SETTING
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import check_mean_weight
from esbounds.offpolicy.evaluation import selection_of
from esbounds.offpolicy.learning.action_set import logged_for
from esbounds.offpolicy.learning.feedback import (
    Feedback,
    chosen_moments,
    drawn_policies,
    mean_proxy,
)
from esbounds.offpolicy.learning.learn import checked_contexts
from esbounds.offpolicy.rounds import declared_repeats, sound_rounds
from esbounds.offpolicy.trials import bet_on, weight_laws
from esbounds.runs.run import Run
from esbounds.training.defaults import POLICY_METHODS

_ROW_DRAWS_PER_ROOT = 2


def log_for(run: Run, source: str | None = None) -> Log:
    """The run's log, read as it was for learning: from where it was then or from `source`."""
    record, source = run.data_record.log, source or run.data_record.source
    if record is None or source is None:
        raise InputError(f"{run.path} was learnt from arrays in Python; give its log with --data")
    low, high = record.reward_range
    return load_log(
        source,
        columns=record.columns,
        reward_range=None if record.from_costs else (low, high),
        cost_range=(-high, -low) if record.from_costs else None,
        hashed_features=record.hashed_features,
        action_names=record.action_names,
        uniform=record.uniform,
        decimal_mark=record.decimal_mark,
        _is_known=True,
    )


def policy_certificates(run: Run, log: Log, config: Config) -> dict[str, Any]:
    """The fields of a `Certification` that measuring gives."""
    context = checked_contexts(run, log)
    settings, components, repeats = config.certify, run.components, config.data.repeats
    if repeats is None:  # Learning checked these, unless an older release did it.
        sound_rounds(log, None, SETTING)
    policies = _Policies(run, log, context, config, run.unseen_rows())
    reasons = {}
    if log._behaviour is None:
        reasons["efron-stein"] = "it needs the logger's probability of every action (behaviour)"
    if not run.has_learnt_prior:
        reasons["betting"] = "it tests a learnt prior, and this one is data-free"
    asked = [method for method in POLICY_METHODS if method in (settings.methods or POLICY_METHODS)]
    methods = [method for method in asked if method not in reasons]

    def estimand(predictor: str, component: str) -> Estimand:
        tries, search = config.prior.priors_tried, config.prior.adaptive_search or None
        declared: dict[str, Any] = {
            "adaptive_search": search,
            "repeats": declared_repeats(log, repeats),
        }
        scope = run.data_record.scope
        declared["columns_from_sample"] = scope and scope.columns_from_sample
        inputs = PolicyInputs.of(log._units, predictor, tries, **declared)
        return Estimand(predictor, components[component].sha256, inputs)

    measures = {"log-smoothing": policies.log_smoothing, "efron-stein": policies.clipped_normaliser}
    policy, delta, selection = estimand("policy", "posterior"), settings.delta, None
    claims = [
        PolicyClaim(policy, b) for name in methods if name in measures for b in measures[name]()
    ]
    if claims:
        selected = PolicyClaim(policy._replace(role="selected"), claims[0].bound)
        selection = selection_of(
            issue(selected, delta), log._where(np.sort(np.concatenate(run.split)))
        )
    if "betting" in methods:
        prior = estimand("prior", "prior")
        claims.append(PolicyClaim(prior, bet_on(policies.priors_weighted_rewards(), prior, delta)))
    return {
        "certificates": [issue(claim, delta) for claim in claims],
        "selection": selection,
        "omitted": {method: reasons[method] for method in asked if method in reasons},
    }


class _Policies:
    """A run's policies on the rows of its log that its prior never saw."""

    def __init__(
        self, run: Run, log: Log, context: np.ndarray, config: Config, rows: np.ndarray
    ) -> None:
        self.run, self.log, self.settings, self.n = run, log, config.certify, len(rows)
        action, propensity = logged_for(log, run.labels)
        self.examples = Examples(run.data_record.inputs(context), action, rows, run.scaling)
        self.rewards, self.propensities = log._reward[rows], propensity[rows]
        self.model = run.model.sampling(run.prior, run.posterior)
        self.kl = exact_kl(run.posterior, run.prior)
        # A row's own draws are n times as many values for the same work, so far fewer are needed.
        self.draws_each = math.ceil(_ROW_DRAWS_PER_ROOT * math.sqrt(self.settings.draws))

    def log_smoothing(self) -> list[ValueBound]:
        chosen, squared = self._chosen(self.run.posterior, Purpose.CERTIFY)
        scaled = self.rewards / self.propensities
        terms = [np.log1p(lam * scaled) for lam in off_policy.smoothing_grid(self.n, fine=True)]
        bound = PosteriorLogSmoothing(
            rows=self.n,
            estimate=np.mean(chosen * scaled),
            kl=self.kl,
            draws=self.draws_each * self.n,
            smoothed=[
                SampledMean(
                    mean=np.mean(chosen * t), mean_square=np.mean(squared * t**2), ceiling=t.max()
                )
                for t in terms
            ],
        )
        return [bound]

    def clipped_normaliser(self) -> list[ValueBound]:
        table = self.log._behaviour
        assert table is not None
        examples, key = self.examples, key_for(Purpose.CERTIFY_WHOLE_LOG, self.settings.seed)
        behaviour = table[None] if table.ndim == 1 else table[examples.rows]
        logged, measured = (np.arange(self.n), examples.labels), []
        for policy in drawn_policies(
            self.model, self.run.posterior, examples, draws=self.settings.draws, key=key
        ):
            laws = weight_laws(policy, behaviour)
            weights = laws.values[logged]
            estimate = min(1.0, off_policy.clipped_estimate(weights, self.rewards))
            measured.append((estimate, estimate**2, off_policy.clipped_proxy(weights, laws)))
        estimate, square, proxy = (
            math.fsum(part) / len(measured) for part in zip(*measured, strict=True)
        )
        by_row = mean_proxy(
            self.model,
            self.run.posterior,
            examples,
            take(Feedback.of(self.log, self.run.labels, exact=True), examples.rows),
            draws_each=self.draws_each,
            key=key_for(Purpose.CERTIFY, self.settings.seed),
        )
        ceilings = off_policy.clipped_proxy_ceilings(self.propensities, behaviour)
        tight = PosteriorClippedNormaliser(
            rows=self.n,
            estimate=estimate,
            kl=self.kl,
            draws=len(measured),
            estimate_square=square,
            proxy_by_log=SampledProxy(mean=proxy, ceiling=ceilings.sum(), draws=len(measured)),
            proxy_by_row=SampledProxy(
                mean=by_row.mean, ceiling=self.n * ceilings.max(), draws=self.draws_each * self.n
            ),
            y_grid_ratio=self.settings.y_grid_ratio,
        )
        return [SharpPosteriorClippedNormaliser(**dict(tight)), tight]

    def priors_weighted_rewards(self) -> np.ndarray:
        """Each row's W·R under its own draws. They are i.i.d., with the prior's value as mean."""
        chosen, _ = self._chosen(self.run.prior, Purpose.HOLD_OUT)
        check_mean_weight(chosen / self.propensities, "the prior")
        return chosen * self.rewards / self.propensities

    def _chosen(self, weights: Gaussian, purpose: Purpose) -> np.ndarray:
        key = key_for(purpose, self.settings.seed)
        return chosen_moments(
            self.model, weights, self.examples, draws_each=self.draws_each, key=key
        )
