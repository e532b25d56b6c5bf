"""Reading logs and new contexts, under the names that users call."""

from typing import TYPE_CHECKING, Any

import numpy as np

from esbounds.data.logs.log import Log
from esbounds.data.logs.new_rows import read_contexts
from esbounds.data.logs.sources import load_log
from esbounds.errors import InputError

if TYPE_CHECKING:  # It imports JAX, which evaluating does without.
    from esbounds.runs.run import Run

__all__ = ["Log", "load_contexts", "load_log"]


def load_contexts(run: "Run", source: Any) -> np.ndarray:
    """The contexts of new rows, as `action_probabilities` takes them.

    Args:
        run: a learnt policy.
        source: a file, dict or data frame of the kind that it was learnt from. It needs no
            actions, rewards or probabilities, and a table's columns can be in any order.
    """
    data = run.data_record
    if (record := data.log) is None:
        raise InputError(f"{run.path} holds a {run.kind}, and not a policy")
    x = read_contexts(source, record, data.columns)[0]
    data.inputs(x)  # which refuses another shape
    return x
