"""`sweep.json`: the whole list of rows, which is written before any is trained and only grows."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from esbounds.common import migration
from esbounds.common.config import Config, flat
from esbounds.common.documents import FORMAT, read_checksummed
from esbounds.common.files import SCRATCH
from esbounds.data.dataset import Dataset, fingerprint
from esbounds.errors import InputError
from esbounds.models.backbones.features import through_new_backbone
from esbounds.training.networks.prepare import prepare
from esbounds.training.networks.user_inputs import UserInputs
from esbounds.training.setup import Setup
from esbounds.training.tries import prior_settings
from esbounds.workflows.sweeps.grid import SEED, Point, check_size, described
from esbounds.workflows.sweeps.own_model import ListedModel, check_same_model, listed_model
from esbounds.workflows.sweeps.tries import COUNTS, Tries, larger, tries_in, tries_owed

PLAN = "sweep.json"


class Row(BaseModel):
    """One run of a sweep."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # of its folder
    point: Point
    config: Config  # with every default filled in, and no tries
    addition: int  # 0 in the first list
    own_model: Annotated[ListedModel | None, Field(exclude_if=lambda model: model is None)] = None


class Plan(BaseModel):
    """A sweep's rows, and the tries that each pays for."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    fingerprint: str
    base: dict[str, Any]  # the settings that were given outside the grid
    declared: Tries  # from before the sweep
    tries: Tries
    rows: list[Row]

    @property
    def additions(self) -> int:
        return self.rows[-1].addition


def read_plan(folder: Path) -> Plan | None:
    """The folder's list, or None if it is new. Raises if something else is there."""
    if (folder / PLAN).is_file():
        return read_checksummed(folder / PLAN, Plan, migration.of_sweep, "restore it from a copy")
    if any(not (path.name == ".lock" or path.match(SCRATCH)) for path in folder.glob("*")):
        raise InputError(f"{folder} already holds files, and no {PLAN}; give a new folder")
    return None


def planned(
    data: Dataset, base: Config, points: list[Point], earlier: Plan | None, inputs: UserInputs
) -> Plan:
    """The earlier list, with a row for each new point. It checks each as `train` would."""
    given = flat(base.model_dump(mode="json", exclude_unset=True, exclude_none=True))
    given = {key: value for key, value in given.items() if key not in COUNTS}
    identity, declared, rows, addition = fingerprint(data), tries_in(base), [], 0
    if earlier:
        _check_same_sweep(earlier, identity, given, swept=points[0].keys() - {SEED})
        _check_same_model(earlier, data, inputs)
        given, declared = earlier.base, larger(declared, earlier.declared)
        rows, addition = [*earlier.rows], earlier.additions + 1
    known = [row.point for row in rows]
    for point in (point for point in points if point not in known):
        setup = _setup_at(point, given, data, inputs)
        config = setup.config
        if all(config.model_dump() != row.config.model_dump() for row in rows):
            check_size(number := len(rows) + 1)
            name, own = f"{number:03}", listed_model(setup)
            rows.append(
                Row(name=name, point=point, config=config, addition=addition, own_model=own)
            )
    # As in any run, the search for a feature map of ours counts as declared.
    maps = max(row.config.model.maps_searched for row in rows)
    priors = max(row.config.model.priors_searched(base.prior.priors_tried) for row in rows)
    declared = larger(declared, dict(zip(COUNTS, (priors, maps > 1, 1), strict=True)))
    tries = tries_owed([row.config for row in rows], declared, was_extended=rows[-1].addition > 0)
    return Plan(fingerprint=identity, base=given, declared=declared, tries=tries, rows=rows)


def _setup_at(point: Point, base: dict[str, Any], data: Dataset, inputs: UserInputs) -> Setup:
    try:
        config = Config().with_values(base | point)
        return prepare(through_new_backbone(data, config.data), config, None, inputs)
    except InputError as error:
        raise InputError(f"with {described(point)}: {error}") from None


def _check_same_model(earlier: Plan, data: Dataset, inputs: UserInputs) -> None:
    if (was_own := bool(earlier.rows[0].own_model)) != bool(inputs.model):
        whose = "your own" if was_own else "a built-in"
        raise InputError(f"the sweep was begun with {whose} model; give that, or another --out")
    for row in {prior_settings(row.config): row for row in earlier.rows}.values():
        if row.own_model and inputs.model:
            setup = _setup_at(row.point, flat(row.config.model_dump()), data, inputs)
            check_same_model(row.own_model, inputs.model, setup)


def _check_same_sweep(earlier: Plan, identity: str, given: dict[str, Any], swept: set[str]) -> None:
    if identity != earlier.fingerprint:
        raise InputError(
            "this is not the data that the sweep was begun on: the fingerprint differs. "
            "Give the same examples in the same order, or another --out"
        )
    for key in earlier.base | given:
        if key not in swept and (old := earlier.base.get(key)) != (new := given.get(key)):
            was, now = ("its default" if value is None else repr(value) for value in (old, new))
            raise InputError(
                f"the sweep was begun with {key} at {was}, not {now}; give the same config. "
                "To add rows with another value, put it in --grid"
            )
