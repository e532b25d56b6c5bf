"""Using a learnt policy."""

from typing import Any

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.common.devices.layout import without_mesh
from esbounds.common.noise import Purpose, key_for, seed_or_fresh
from esbounds.core.examples import Examples
from esbounds.offpolicy.learning.feedback import drawn_policies
from esbounds.offpolicy.learning.learn import check_policy
from esbounds.runs.predictions.inputs import InputReader
from esbounds.runs.run import Run


@without_mesh()
def action_probabilities(
    run: Run, context: Any, *, draws: int = 100, seed: int | None = None, predictor: str = "policy"
) -> np.ndarray:
    """n × K: the mean of softmax(f_θ(x)) over `draws` draws of θ from the run's posterior.

    With fresh draws, an action sampled from a row has exactly the certified policy's law, for any
    number of draws. A fixed `seed` gives one fixed policy, which only approaches that one.

    Args:
        run: from `learn` or `load_run`.
        context: n contexts, or a `Log` to take them from.
        draws: of the weights. The rows of one call share them.
        seed: of those draws; by default a fresh one.
        predictor: `"prior"` draws from the prior instead, which has a row of its own.
    """
    check_policy(run)
    x = InputReader(run.manifest.network)(context)
    draws, rows = check.whole("draws", draws, 1), np.arange(len(x))
    examples, key = Examples(x, rows, rows, run.scaling), key_for(Purpose.ACT, seed_or_fresh(seed))
    is_prior = check.one_of("predictor", predictor, ("policy", "prior")) == "prior"
    weights = run.prior if is_prior else run.posterior
    policies = drawn_policies(run.model, weights, examples, draws=draws, key=key, locally=True)
    return sum(policies, np.zeros(())) / draws
