"""Noticing copied examples, which are not independent draws."""

import logging

from esbounds.data.dataset import Dataset

_MOST_BY_CHANCE = 0.01  # of the examples
_log = logging.getLogger(__name__)


def warn_of_repeats(data: Dataset) -> None:
    """Warns of repeated examples. It is no error: draws from few possible values repeat too."""
    distinct = {hash((x.tobytes(), y)) for x, y in zip(data.x, data.y.tolist(), strict=True)}
    if (repeats := len(data) - len(distinct)) > _MOST_BY_CHANCE * len(data):
        _log.warning(
            f"{repeats:,} of {len(data):,} rows are repeats of an earlier row. If they are copies "
            "(from oversampling or a join, say), the examples are not independent and no "
            "certificate holds: remove the copies. If independent examples can be equal, as with "
            "a few categorical inputs, nothing is wrong"
        )
