"""`Config`: reading, changing and inheriting settings, and naming the one that is wrong."""

import difflib
import logging
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from esbounds.common.config.tables import (
    CertifyConfig,
    ConfigPart,
    DataConfig,
    HeadConfig,
    ModelConfig,
    PriorConfig,
    TrainConfig,
)
from esbounds.common.documents import first_problem, read_document
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


class Config(ConfigPart):
    """The tables `data`, `model`, `prior`, `train`, `head` and `certify`, each given as a dict.

    >>> Config(model={"hidden": [100]}, prior={"fraction": 0}).model.hidden
    (100,)
    """

    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    prior: PriorConfig = PriorConfig()
    train: TrainConfig = TrainConfig()
    head: HeadConfig = HeadConfig()
    certify: CertifyConfig = CertifyConfig()

    def __init__(self, /, **tables: Any) -> None:
        try:
            super().__init__(**tables)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> "Config":
        """The settings in a TOML file."""
        tables = read_document(Path(path), tomllib.loads)
        if not tables:
            _log.warning("%s holds no settings, so the defaults apply", path)
        try:
            return cls(**tables)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def delta_of_each_prior(self) -> float:
        """The part of δ that a bound in training gets, as its certificate will."""
        return self.certify.delta / self.prior.priors_tried

    def with_values(self, values: Mapping[str, Any]) -> "Config":
        """A copy with some keys replaced.

        >>> Config().with_values({"train.epochs": 3}).train.epochs
        3
        """
        tables = self.model_dump(exclude_unset=True)
        for key, value in values.items():
            if key not in _KEYS:
                raise InputError(_unknown_key(key))
            table, name = key.split(".")
            tables.setdefault(table, {})[name] = value
        return Config(**tables)


_KEYS = [f"{table}.{name}" for table, names in Config().model_dump().items() for name in names]


def inherit(config: Config, stored: Config, *, keys: Iterable[str], source: str) -> Config:
    """Take `keys` (or whole tables) from a stored run, and refuse a setting that disagrees."""
    wanted = set(keys)
    asked = given_in(config)
    fixed = {
        key: value
        for key, value in flat(stored.model_dump()).items()
        if wanted & {key, key.split(".")[0]}
    }
    for key, value in fixed.items():
        if asked.get(key, value) != value:
            raise InputError(
                f"{source} has {key} = {value!r}, not {asked[key]!r}; "
                "leave that setting out, or start a new run"
            )
    return config.with_values(fixed)


def given_in(config: Config) -> dict[str, Any]:
    """The settings that were not left to their defaults."""
    return flat(config.model_dump(exclude_unset=True, exclude_none=True))


def flat(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{table}.{k}": v for table, values in tables.items() for k, v in values.items()}


def _explain(error: ValidationError) -> str:
    for problem in error.errors():
        if problem["type"] == "extra_forbidden":
            return _unknown_key(".".join(map(str, problem["loc"])))
    return first_problem(error)


def _unknown_key(key: str) -> str:
    name = key.rpartition(".")[2].lower()
    same_name = [known for known in _KEYS if known.endswith(f".{name}")]
    candidates = same_name or [*_KEYS, *Config.model_fields]
    (nearest,) = difflib.get_close_matches(key.lower(), candidates, n=1, cutoff=0)
    return f"unknown key {key!r}; did you mean {nearest!r}?"
