"""A run's errors on the data's test set. They are for comparison, and no bound reads them."""

import logging
import math

from esbounds.core.gaussian import Params
from esbounds.data.examples import Examples
from esbounds.errors import InputError
from esbounds.measure import forward
from esbounds.measure.draws import estimating_pass
from esbounds.measure.features import past_fixed_layers
from esbounds.measure.moments import moments_of_first
from esbounds.measure.passes import Pass
from esbounds.noise import Purpose, key_for
from esbounds.runs.run import Run

_DRAWS = 10_000
_log = logging.getLogger(__name__)


def errors_on(
    test: Examples, run: Run, fixed: dict[str, Params], seed: int
) -> dict[str, float] | None:
    """The errors of the stochastic network, its mean, and each network in `fixed`."""
    error, posterior, key = run.model.task.error, run.posterior, key_for(Purpose.TEST, seed)

    def mean_error(of: Pass) -> float:
        return error.unit * moments_of_first(of, (error.of_example,)).mean

    try:
        model, test = past_fixed_layers(run.model, run.prior.mean, test)
        each = math.ceil(_DRAWS / len(test))
        found = {"stochastic": mean_error(estimating_pass(model, posterior, test, key, each))}
        for name, params in ({"mean": posterior.mean} | fixed).items():
            found[name] = mean_error(Pass(forward.outputs, model, params, test))
    except InputError:  # it must not cost the certificates
        _log.warning("the loss is not finite on the test set, so there is no test error")
        return None
    return found
