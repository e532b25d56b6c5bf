"""The points of a grid of settings and seeds."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from esbounds.common.config import Config, flat
from esbounds.data.tabular import TABLE_KEYS
from esbounds.errors import InputError
from esbounds.workflows.sweeps.tries import COUNTS

MOST_ROWS = 1000
SEED = "train.seed"
_OF_THE_TASK = (*TABLE_KEYS, "positive_classes", "target_range", "regression")
_NOT_SWEPT = {
    "certify.delta": "the rows share one delta",
    "certify.seed": "the sweep seeds each certification itself",
    **dict.fromkeys(COUNTS, "it is a declaration, which the sweep adds its own tries to"),
    **{f"data.{key}": "all rows are about one table and one target" for key in _OF_THE_TASK},
}

Point = dict[str, Any]


def points_of(grid: Mapping[str, Iterable[Any]], seeds: int, base: Config) -> list[Point]:
    """Each combination of the grid's values with a seed, as a config stores them.

    The last key changes fastest, but for the seed, which counts up from the base's.
    """
    if not isinstance(grid, Mapping):
        raise InputError('grid must be a dict of lists, such as {"prior.scale": [0.01, 0.03]}')
    if type(seeds) is not int or seeds < 1:
        raise InputError(f"seeds must be a whole number, at least 1, not {seeds!r}")
    if seeds > 1 and SEED in grid:
        raise InputError(f"give --seeds or a grid of {SEED}, not both")
    if seeds == 1 and not grid:
        raise InputError("there is nothing to sweep; give --grid KEY=V,V or --seeds N")
    check_size(seeds * math.prod(_count(key, values) for key, values in grid.items()))
    axes = dict(grid)
    axes[SEED] = axes.pop(SEED, range(base.train.seed, base.train.seed + seeds))
    combinations = itertools.product(*axes.values())
    points = [_as_stored(dict(zip(axes, values, strict=True)), base) for values in combinations]
    if repeated := next((p for at, p in enumerate(points) if p in points[:at]), None):
        raise InputError(f"the grid has {described(repeated)} twice; give each value once")
    return points


def check_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(
            f"the sweep would have {rows:,} rows, and the most is {MOST_ROWS:,}; "
            "give fewer values or seeds"
        )


def described(point: Point) -> str:
    return ", ".join(f"{key} = {value!r}" for key, value in point.items())


def _count(key: str, values: Iterable[Any]) -> int:
    if not isinstance(key, str):
        raise InputError(f"a grid's keys are settings, such as prior.scale, and not {key!r}")
    if key in _NOT_SWEPT:
        raise InputError(f"{key} cannot be in a grid: {_NOT_SWEPT[key]}. Put it in the config")
    # A set has no order, so its rows would be others each time.
    if isinstance(values, str | Mapping | set) or not (isinstance(values, Sized) and len(values)):
        raise InputError(f"the grid of {key} must be a list of one value or more, not {values!r}")
    return len(values)


def _as_stored(point: Point, base: Config) -> Point:
    settings = flat(base.with_values(point).model_dump(mode="json"))
    return {key: settings[key] for key in point}
