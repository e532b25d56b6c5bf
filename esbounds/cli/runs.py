"""What several commands do with a stored run, and with the user's model that it needs."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

import esbounds
from esbounds.common.files import user_path
from esbounds.common.text import printable
from esbounds.errors import InputError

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


def built_in_or_own(model: str | None) -> tuple[str | None, Any]:
    """A built-in model's name or the user's imported model, and None for the other."""
    return (None, imported_model(model)) if model and ":" in model else (model, None)


def imported_model(spec: str | None) -> Any:
    from esbounds.models.own.given import OwnModel

    if spec is None:
        return None
    place, _, name = spec.rpartition(":")
    if not (place and name):
        raise InputError(f"--model takes FILE.py:NAME or MODULE:NAME here, not {spec!r}")
    is_file = place.endswith(".py")
    # As for a script, so that it can import what lies beside it.
    sys.path.insert(0, str(user_path(place).resolve().parent if is_file else Path.cwd()))
    try:
        if is_file:
            names = runpy.run_path(str(user_path(place)), run_name=Path(place).stem)
        else:
            names = vars(importlib.import_module(place))
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"cannot import {place}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise InputError(f"{place} defines no {name!r}")
    model = OwnModel.of(names[name])
    model.source = spec
    return model
