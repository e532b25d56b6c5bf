"""`certify_mixture`: Theorem 8, on a finite class of policies."""

import hashlib
from typing import Any

import numpy as np
from scipy.special import softmax

from esbounds.bounds import off_policy, weighted
from esbounds.bounds.checked import arguments as check
from esbounds.certificates.claim import issue
from esbounds.certificates.policies.bounds import Theorem8
from esbounds.certificates.policies.claim import Estimand, PolicyClaim, PolicyInputs
from esbounds.certificates.results import Certification
from esbounds.common.noise import Purpose, permutation, seed_or_fresh
from esbounds.data.logs.log import Log
from esbounds.data.repeats import Repeats
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import check_weights
from esbounds.offpolicy.evaluation import evaluation_of
from esbounds.offpolicy.fixed import NEEDS_TABLES, target_names
from esbounds.offpolicy.rounds import declared_repeats, sound_rounds
from esbounds.offpolicy.trials import NEGLIGIBLE_MASS, Trial

_COLDNESSES = 2.0 ** np.arange(0, 20, 0.5)


def certify_mixture(
    log: Log,
    *,
    posterior: Any = None,
    prior: Any = None,
    delta: float = 0.05,
    seed: int | None = None,
    repeats: Repeats | None = None,
) -> Certification:
    """A lower bound on the value of drawing one of the log's targets from a posterior Q.

    Q[v] ≥ Q[v̂] − min(1, Q|n/N_x − 1|) − √(2(y + V)(KL + x + (x/2)·ln(1 + V/y))), where V is
    Q[V^WA], computed exactly, and x = max(2, ln(2/δ)). It holds for all Q at once. It needs full
    tables of probabilities, and targets that stay where the logger goes. With contexts, a
    PAC-Bayes-kl event carries it to new ones.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 8.

    Args:
        log: whose targets are the class, fixed without it.
        posterior: one probability for each target, in their order. By default, the best of a
            range of Gibbs posteriors. The result has it as `inputs["probabilities"]`.
        prior: the same, fixed without the log; by default uniform.
        delta: the probability of failure.
        seed: of the shuffle, which V^WA needs since logs often come sorted. By default it is
            fresh, as δ assumes. The result records it.
        repeats: as for `evaluate`.

    >>> action = np.arange(4000) % 2
    >>> log = Log(reward=action, action=action, behaviour=[0.5, 0.5],
    ...           target={"bold": [0.1, 0.9], "timid": [0.4, 0.6]})
    >>> round(certify_mixture(log, seed=0)[0].bound, 2)
    0.72
    """
    names, declared = target_names(log), declared_repeats(log, repeats)
    log = log._where(sound_rounds(log, repeats))
    n = len(log)
    delta, seed = check.divisible_delta(delta), seed_or_fresh(seed)
    prior = _distribution(
        "prior", np.ones(len(names)) / len(names) if prior is None else prior, names
    )
    if posterior is not None:
        posterior = _distribution("posterior", posterior, names)
        if (posterior[prior == 0] > 0).any():
            raise InputError("posterior must be 0 wherever prior is")
    order, estimates, measured, contexts = permutation(n, Purpose.SHUFFLE_LOG, seed), {}, [], False
    for name in names:
        trial = _usable(Trial(log, name))
        check_weights(trial)
        estimates[name], contexts = trial.estimates(), contexts or trial.reads_contexts
        value = off_policy.weighted_estimate(trial.weights, trial.rewards())
        laws = weighted.Laws(*(table[order] if len(table) > 1 else table for table in trial.laws))
        measured.append((value, trial.total(2), weighted.printed_proxy(trial.weights[order], laws)))
    values, second_moments, proxies = np.array(measured).T
    inputs = PolicyInputs.of(log._units, "policy-mixture", 1, repeats=declared)
    estimand = Estimand("policy-mixture", "", inputs)

    def theorem_8(q: np.ndarray) -> Theorem8:
        return Theorem8(
            rows=n,
            estimate=min(1.0, float(q @ values)),
            contexts=contexts,
            policies=names,
            probabilities=q.tolist(),
            prior=prior.tolist(),
            second_moments=second_moments.tolist(),
            variance_proxy=float(q @ proxies),
            y=float(second_moments.min()) / (2 * n**2),  # a quarter of the least usual V^WA
        )

    def bound(q: np.ndarray) -> float:
        return theorem_8(q).lower(estimand.ledger(delta, theorem_8(q).shares))

    if posterior is None:
        alone = [q for q in np.eye(len(names)) if q @ prior]
        scores = sum(bound(q) * q for q in alone)
        weights = prior * (scores > 0) if np.any(scores) else prior
        with np.errstate(divide="ignore"):
            gibbs = [softmax(np.log(weights) + cold * scores) for cold in _COLDNESSES]
        posterior = max([*alone, *gibbs], key=bound)
    weights_hash = hashlib.sha256(posterior.astype("<f8").data).hexdigest()
    claim = PolicyClaim(estimand._replace(weights_hash=weights_hash), theorem_8(posterior))
    return evaluation_of(log, seed=seed, estimates=estimates, certificates=[issue(claim, delta)])


def _usable(trial: Trial) -> Trial:
    if not trial.has_tables:
        raise InputError(f"Theorem 8 does not apply to {trial.name!r}: {NEEDS_TABLES}")
    if (trial.unsupported_mass or 0) > NEGLIGIBLE_MASS:
        raise InputError(
            f"Theorem 8 does not apply to {trial.name!r}: it puts weight on actions that the "
            "logger never takes. Leave it out, or use evaluate, whose bounds allow that"
        )
    return trial


def _distribution(name: str, values: Any, policies: list[str]) -> np.ndarray:
    listed = np.array(check.each(name, values, check.unit))
    if len(listed) != len(policies) or abs(listed.sum() - 1) > 1e-6:
        raise InputError(
            f"{name} must be {len(policies)} probabilities that sum to 1, for {policies}"
        )
    return listed / listed.sum()
