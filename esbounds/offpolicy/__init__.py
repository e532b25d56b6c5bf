"""A policy's value from logged actions and rewards: evaluating, selecting and learning."""

import importlib
from typing import TYPE_CHECKING, Any

from esbounds.claims.results import Evaluation
from esbounds.offpolicy.fixed import evaluate
from esbounds.offpolicy.log import Log
from esbounds.offpolicy.mixture import certify_mixture
from esbounds.offpolicy.readers.sources import load_log
from esbounds.offpolicy.weighted import (
    exact_variance_proxy,
    proposition_1_proxy,
    weight_sum_bound,
    weighted_average_radius,
)

if TYPE_CHECKING:
    from esbounds.offpolicy.learning.acting import action_probabilities
    from esbounds.offpolicy.learning.learn import learn

__all__ = [
    "Evaluation",
    "Log",
    "action_probabilities",
    "certify_mixture",
    "evaluate",
    "exact_variance_proxy",
    "learn",
    "load_log",
    "proposition_1_proxy",
    "weight_sum_bound",
    "weighted_average_radius",
]

# These need JAX, which takes seconds to load, and evaluating does not.
_HOMES = {"action_probabilities": "learning.acting", "learn": "learning.learn"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
