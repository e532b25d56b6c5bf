"""What several commands do with a stored run."""

from typing import Any

import esbounds
from esbounds.report.text import printable

_LABELS_SHOWN = 20


def print_labels(run: "esbounds.Run") -> None:
    if run.labels:
        pairs = [f"{i} = {label!r}" for i, label in enumerate(run.labels[:_LABELS_SHOWN])]
        more = ", and more in run.json" if len(run.labels) > _LABELS_SHOWN else ""
        print(printable(f"The classes are {', '.join(pairs)}{more}."))


def data_for(run: "esbounds.Run", source: str | None) -> Any:
    """The run's data or log, if `source` says where it is now."""
    from esbounds.runs.run import read_as_stored

    if source is None:
        return None
    if run.kind == "policy":
        from esbounds.offpolicy.learning.certificates import log_for

        return log_for(run, source)
    return read_as_stored(source, run.manifest)
