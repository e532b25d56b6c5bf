"""New inputs, read as a run's own were."""

import functools
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.common.files import user_path
from esbounds.data.columns import Reading
from esbounds.data.dataset import Dataset, checked_inputs
from esbounds.data.logs.log import Log
from esbounds.data.logs.new_rows import read_contexts
from esbounds.data.npz import read_arrays
from esbounds.data.sources import read_source
from esbounds.data.tables import is_table
from esbounds.data.tables.table import listed
from esbounds.data.tabular import read_rows
from esbounds.errors import InputError
from esbounds.models.backbones.features import with_features
from esbounds.models.backbones.loading import Backbone, reload_backbone
from esbounds.runs.manifest import NetworkRecord

_ARRAYS = ("x", "x_train", "x_test")  # of an .npz, in order of preference


class Read(NamedTuple):
    x: np.ndarray  # the network's inputs
    on_host: np.ndarray  # the same, or what the backbone was given: no device has rounded these
    offered: np.ndarray | None  # for rounds that list their actions, how many each has


@dataclass(frozen=True, eq=False)
class InputReader:
    """From a user's rows, arrays or file to the network's inputs, before their scaling."""

    network: NetworkRecord
    backbone_at: str | None = None  # if it has moved

    def __call__(self, given: Any) -> np.ndarray:
        return self.in_full(given).x

    def in_full(self, given: Any) -> Read:
        network, offered, reading = self.network, None, None
        if isinstance(given, Log):
            x, offered = self._contexts(given), given._origin.offered
        elif network.log and not _is_array(given):
            x, offered = read_contexts(given, network.log, network.columns)
        elif network.columns and not network.log:
            x, reading = self._rows(given)
        else:
            x = self._arrays(given)
        if not len(x):
            raise InputError("there are no inputs to predict for")
        inputs = network.inputs(with_features(self._loaded, x, reading) if network.backbone else x)
        return Read(inputs, x if network.backbone else inputs, offered)

    @property
    def first_label(self) -> int:
        """The user's number for the first output, where the outputs have no names."""
        return 1 if self.network.log and self.network.log.form == "cb" else 0

    @functools.cached_property
    def _loaded(self) -> Backbone:
        assert self.network.backbone is not None
        return reload_backbone(self.network.backbone, self.backbone_at)

    def _contexts(self, log: Log) -> np.ndarray:
        if (columns := self.network.columns) and log._origin.contexts:
            return read_rows(columns, log._origin.contexts.table)[0]
        return log._context_as(None)

    def _rows(self, given: Any) -> tuple[np.ndarray, Reading | None]:
        columns = self.network.columns or ()
        names = [column.name for column in columns]
        if isinstance(given, Dataset) and given._reading:
            if [(c.name, c.kind) for c in given._reading.columns] != [
                (c.name, c.kind) for c in columns
            ]:
                raise InputError(f"this data was read with other columns than {listed(names)}")
            table = given._reading.table  # which may spell its levels otherwise
            return read_rows(columns, table) if table else (given.x, given._reading)
        if _is_texts(given) and [column.kind for column in columns] == ["text"]:
            return read_rows(columns, {names[0]: list(given)})
        if not _is_array(given):
            return read_rows(columns, given)
        x = checked_inputs("x", getattr(given, "x", given), may_be_missing=True)
        x = x.reshape(len(x), -1) if x.shape[1:] == self.network.input_shape else x
        if any(c.kind != "number" for c in columns) or x.shape[1:] != (
            sum(c.width for c in columns),
        ):
            raise InputError(
                f"this was trained on a table of {listed(names)}, which an array of shape "
                f"{x.shape} cannot stand for; give a file, a data frame or a dict of columns"
            )
        return x, None

    def _arrays(self, given: Any) -> np.ndarray:
        if isinstance(given, str | os.PathLike):
            given = _read_arrays(given)
        return checked_inputs(
            "x", getattr(given, "x", given), may_be_missing=bool(self.network.columns)
        )


def _is_texts(given: Any) -> bool:
    is_column = isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1
    return is_column and all(isinstance(text, str) for text in given)


def _is_array(given: Any) -> bool:
    is_rows = isinstance(given, list | tuple) and not any(isinstance(r, dict) for r in given)
    return is_rows or isinstance(given, Dataset) or hasattr(given, "dtype")


def _read_arrays(source: str | os.PathLike[str]) -> Any:
    """The inputs in an `.npz`, which may lack `y`; or those of any other source of examples."""
    path = user_path(source)
    if path.is_file() and path.suffix.lower() == ".npz":
        names, found = read_arrays(path, lambda name: name.lower() in _ARRAYS)
        if not found:
            raise InputError(f"{path} must hold an array named x; it has {names}")
        return found[min(found, key=lambda name: _ARRAYS.index(name.lower()))]
    if path.is_file() and is_table(path):
        raise InputError(f"{path} is a table, and this was trained on arrays; give an .npz of x")
    return read_source(source, DataConfig())
