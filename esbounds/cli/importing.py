"""`--model MODULE:NAME`: the one place where code is imported, and only by the user's own flag."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

from esbounds.errors import InputError
from esbounds.files import user_path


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
