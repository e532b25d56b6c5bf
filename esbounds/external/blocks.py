"""From labelled losses to independent values: one block of losses for each weight draw.

The blocks' means average to Q[L̂] in expectation only if every loss has the same weight in them.
"""

import numpy as np

from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.errors import InputError
from esbounds.external.sample import Labels, Sample


def blocks_of(sample: Sample) -> np.ndarray:
    """The losses as a draws × block size matrix, whatever order they came in."""
    example, draw = sample.example, sample.draw
    assert draw is not None
    order = np.lexsort((example.codes, draw.codes))
    repeats = (np.diff(example.codes[order]) == 0) & (np.diff(draw.codes[order]) == 0)
    if repeats.any():
        at = order[repeats.argmax() + 1]
        raise InputError(
            f"{sample.place(at)}: example {example.name(example.codes[at])} appears a second time "
            f"under draw {draw.name(draw.codes[at])}; remove padding and copied rows, and number "
            "the examples and the draws through the whole evaluation, not within a batch or a pass"
        )
    if uneven := _uneven("draw", draw):
        raise InputError(
            f"every draw must serve equally many examples, but {uneven}. If that is a short last "
            "batch, evaluate again with a batch size that divides the number of examples, "
            f"{len(example.names):,}; do not drop or pad it"
        )
    if uneven := _uneven("example", example):
        raise InputError(
            f"every example must be evaluated equally often, but {uneven}. Evaluate again in "
            "whole passes over all the examples, with none dropped or padded in"
        )
    if len(example.names) < FEWEST_EXAMPLES:
        raise InputError(
            f"the bounds need at least {FEWEST_EXAMPLES} examples, and there are "
            f"{len(example.names)}; in a matrix of losses, they are the rows"
        )
    return sample.loss[order].reshape(len(draw.names), -1)


def one_for_each(sample: Sample) -> np.ndarray:
    """A deterministic model's losses, as a column. An example that is counted twice is refused."""
    codes = sample.example.codes
    if (counts := np.bincount(codes)).max() > 1:
        at = int(np.flatnonzero(codes == counts.argmax())[1])
        raise InputError(
            f"{sample.place(at)}: example {sample.example.name(codes[at])} appears a second time; "
            "a deterministic model has one loss for each. Remove padding and copied rows, or for "
            "a stochastic model give kl (--kl) and draw"
        )
    return sample.loss[:, None]


def _uneven(kind: str, labels: Labels) -> str | None:
    counts = np.bincount(labels.codes)
    most, fewest = counts.argmax(), counts.argmin()
    if counts[most] == counts[fewest]:
        return None
    return (
        f"{kind} {labels.name(most)} has {counts[most]:,} losses and "
        f"{kind} {labels.name(fewest)} has {counts[fewest]:,}"
    )
