"""Theorem 1 beside McDiarmid's inequality, on one seeded sample of each of a few statistics.

    python -m experiments.comparison.any_statistic

Writes results/any-statistic.json.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import esbounds
from experiments.coverage.statistic import expected_gini, gini_mean_difference
from experiments.files import write_json

RESULT = Path(__file__).parent / "results" / "any-statistic.json"
DELTA = 0.05
REFERENCE_SAMPLES = 10_000

Sampler = Callable[[jax.Array], jax.Array]


class Case(NamedTuple):
    name: str
    statistic: Callable[[jax.Array], jax.Array]
    sampler: Sampler
    expectation: float
    difference: float  # the most that one variable can move the statistic
    support: esbounds.FiniteSupport | None = None


def gini_of_beta(b: int, n: int) -> Case:
    """The Gini mean difference of n variables from Beta(1, b).

    Its mean is 2∫F(1 − F), where 1 − F(x) = (1 − x)^b.
    """
    return Case(
        f"Gini mean difference, Beta(1, {b})",
        gini_mean_difference,
        lambda key: 1 - jax.random.uniform(key, (n,)) ** (1 / b),
        expectation=2 * (1 / (b + 1) - 1 / (2 * b + 1)),
        difference=2 / n,
    )


def gini_of_three_values(n: int) -> Case:
    law = esbounds.FiniteSupport([0, 0.1, 1], [0.85, 0.12, 0.03])
    name = "Gini mean difference, 0, 0.1 or 1"
    return Case(name, gini_mean_difference, _sampler_of(law, n), expected_gini(law), 2 / n, law)


def mean_of_coins(n: int) -> Case:
    law = esbounds.FiniteSupport([0.0, 1.0], [0.5, 0.5])
    return Case("mean, fair coins", jnp.mean, _sampler_of(law, n), 0.5, 1 / n, law)


def mean_of_pareto(index: float, n: int) -> Case:
    return Case(
        f"mean, Pareto({index})",
        jnp.mean,
        lambda key: jax.random.pareto(key, index, (n,)),
        expectation=index / (index - 1),
        difference=math.inf,
    )


def _sampler_of(law: esbounds.FiniteSupport, n: int) -> Sampler:
    return lambda key: jax.random.choice(key, law.values, (n,), p=law.probabilities)


CASES = (
    gini_of_beta(9, n=100),
    gini_of_three_values(n=12),
    mean_of_pareto(2.5, n=1000),
    mean_of_coins(n=20),
)


def measure(case: Case) -> dict[str, Any]:
    sample_key, reference_key = jax.random.split(jax.random.key(0))
    sample = case.sampler(sample_key)
    n = len(sample)
    law = case.support or case.sampler
    found = esbounds.concentration(case.statistic, sample, law, delta=DELTA)
    mcdiarmid = None
    if math.isfinite(case.difference):
        differences = [case.difference] * n
        mcdiarmid = esbounds.bounds.mcdiarmid_radius(differences=differences, delta=DELTA)
    keys = jax.random.split(reference_key, REFERENCE_SAMPLES)
    values = jax.lax.map(lambda key: case.statistic(case.sampler(key)), keys, batch_size=100)
    return {
        "statistic": case.name,
        "n": n,
        "status": found.status,
        "expectation": float(case.expectation),
        "value": found.value,
        "deviation": abs(found.value - case.expectation),
        "simulated_95th_percentile": np.quantile(np.abs(values - case.expectation), 1 - DELTA),
        "variance_proxy": found.variance_proxy,
        "mean_variance_proxy": found.mean_variance_proxy,
        "radius": found.radius,
        "mcdiarmid_radius": mcdiarmid,
    }


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rows = [measure(case) for case in CASES]
    print("| statistic | n | E f | deviation | 95th percentile | Theorem 1 | status | McDiarmid |")
    print("|---" * 8 + "|")
    for row in rows:
        rival = row["mcdiarmid_radius"]
        print(
            "| {statistic} | {n:,} | {expectation:.4f} | {deviation:.4f} | "
            "{simulated_95th_percentile:.4f} | {radius:.4f} | {status} | {rival} |".format(
                **row, rival="does not apply" if rival is None else f"{rival:.4f}"
            )
        )
    document = {"delta": DELTA, "reference_samples": REFERENCE_SAMPLES, "rows": rows}
    write_json(RESULT, document)


if __name__ == "__main__":
    main()
