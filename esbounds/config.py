"""Every setting of a run. docs/configuration.md explains each key."""

import difflib
import logging
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from esbounds.bounds import grids
from esbounds.bounds.efron_stein import Form
from esbounds.bounds.methods import METHODS
from esbounds.bounds.numerics import geometric_grid
from esbounds.documents import first_problem, read_document
from esbounds.errors import InputError
from esbounds.targets import TargetRange

_log = logging.getLogger(__name__)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _not_tiny(delta: float) -> float:
    if delta < 1e-200:
        raise ValueError("should be at least 1e-200, or its shares underflow")
    return delta


_Number = BeforeValidator(_not_boolean)
Count = Annotated[int, Field(ge=1), _Number]
Seed = Annotated[int, Field(ge=0, lt=2**32), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Share = Annotated[float, Field(ge=0, lt=1), _Number]
Probability = Annotated[float, Field(gt=0, lt=1), _Number]


def _among(names: Iterable[str]) -> AfterValidator:
    choices = list(dict.fromkeys(names))

    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"should be one of {', '.join(choices)}")
        return name

    return AfterValidator(check)


def _target_range(ends: Any) -> tuple[float, float]:
    try:
        low, high = TargetRange.checked(ends)
    except InputError:
        raise ValueError("should be [low, high] with low < high, within ±1e20") from None
    return low, high


def _listed(names: Any) -> Any:
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    return ALL_METHODS if isinstance(names, list | tuple) and "all" in names else names


_PAC_BAYES = [method for method in METHODS if "declared" not in method.kinds]
DETERMINISTIC = ("margin-gaussian", "margin-cube", "single-draw", "majority-vote")
ALL_METHODS = (
    *dict.fromkeys(method.name for method in _PAC_BAYES),
    "best",
    "hold-out",
    *DETERMINISTIC,
)
Objective = Annotated[
    str,
    BeforeValidator(lambda name: "efron-stein" if name == "corollary-1" else name),
    _among(method.name for method in _PAC_BAYES),
]
Methods = Annotated[
    tuple[Annotated[str, _among([*ALL_METHODS, "all"])], ...],
    Field(min_length=1),
    BeforeValidator(_listed),
]
Candidate = Annotated[str, _among(m.name for m in _PAC_BAYES if not m.is_estimate)]
Range = Annotated[tuple[float, float], BeforeValidator(_target_range)]
Scale = Annotated[float, Field(ge=1e-12, le=1e6), _Number]
Tries = Annotated[int, Field(ge=1, le=10**18), _Number]
Whole = Annotated[int, Field(ge=0), _Number]
_Grid = Field(min_length=1, max_length=1000)
Lambda = Annotated[float, Field(ge=1e-9, le=30), _Number]  # 1 − e^−λ must stay under 1


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataConfig(_Table):
    split_seed: Seed = 0
    classes: Annotated[int, Field(ge=2)] | None = None
    positive_classes: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    target_range: Range | None = None
    input_range: Range | None = None
    scaling: Literal["auto", "none"] = "auto"


class ModelConfig(_Table):
    name: Literal["mlp", "cnn", "linear"] = "mlp"
    features: Literal["none", "pooled", "oriented-gradients"] = "none"
    cell: Count = 4
    hidden: tuple[Count, ...] | None = None
    channels: Annotated[tuple[Count, ...], Field(min_length=1)] = (32, 64)
    radius: Annotated[Positive, Field(le=1e6)] = 4.0


class PriorConfig(_Table):
    fraction: Share = 0.5
    scale: Scale | None = None
    scale_grid: Annotated[tuple[Scale, ...], _Grid] | None = None
    priors_tried: Tries = 1
    initial_gain: NonNegative = 1.0
    validation_fraction: Share = 0.05
    epochs: Whole = 35
    batch_size: Count | None = None
    learning_rate: Positive = 1.5e-3
    weight_decay: NonNegative = 0.3
    input_dropout: Share = 0.1
    mixup: NonNegative = 0.2
    shift_probability: Annotated[float, Field(ge=0, le=1), _Number] = 0.3
    resamples: Annotated[Whole, Field(le=1000)] = 0
    resample_epochs: Count = 5
    resample_learning_rate: Positive = 0.02

    @model_validator(mode="after")
    def _learns_something(self) -> "PriorConfig":
        if not (self.epochs or self.resamples):
            raise ValueError("prior.epochs should be at least 1, unless there are prior.resamples")
        if self.resamples and not self.fraction:
            raise ValueError(
                "prior.resamples are of the prior's part, so prior.fraction must not be 0"
            )
        return self


class TrainConfig(_Table):
    objective: Objective = "efron-stein"
    form: Form = "tight"
    loss: Literal["cross-entropy", "bounded-cross-entropy", "smooth-zero-one", "squared"] | None = (
        None
    )
    temperature: Annotated[float, Field(ge=1e-6, le=1e6), _Number] = 0.1
    seed: Seed = 0
    epochs: Whole | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    kl_warmup: Share | None = None
    checkpoint_seconds: NonNegative = 10.0
    posteriors_tried: Tries = 1


class HeadConfig(_Table):
    objective: Literal["margin-gaussian", "margin-cube", "none"] | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None


class CertifyConfig(_Table):
    delta: Annotated[Probability, AfterValidator(_not_tiny)] = 0.05
    draws: Annotated[int, Field(ge=1, lt=2**31), _Number] = 300_000
    seed: Seed = 0
    methods: Methods = (
        "efron-stein",
        "efron-stein-plug-in",
        "theorem-5",
        "pac-bayes-kl",
        "catoni",
        "unexpected-bernstein",
        "hold-out",
        *DETERMINISTIC,
    )
    best_of: Annotated[tuple[Candidate, ...], Field(min_length=1)] = (
        "efron-stein",
        "catoni",
        "unexpected-bernstein",
    )
    two_sided: bool = False
    lambda_grid: Annotated[tuple[Lambda, ...], Field(min_length=1)] | None = None
    gamma_grid: Annotated[tuple[Scale, ...], _Grid] | None = None
    sigma_grid: Annotated[tuple[Scale, ...], _Grid] = geometric_grid(2.0**-16, 2, 20)
    shift_grid: Annotated[tuple[Annotated[NonNegative, Field(le=8)], ...], _Grid] = (
        0.5,
        0.75,
        1.0,
        1.25,
        1.5,
        2.0,
        2.5,
        3.0,
    )
    p_min: Probability = 1e-5
    y_grid_ratio: Annotated[float, Field(ge=1.1)] = 4.0
    clip_grid_start: Annotated[float, Field(ge=1e-3, le=1e6), _Number] = 4.0
    clip_grid_ratio: Annotated[float, Field(gt=1, le=4)] = 1.25
    clip_grid_size: Annotated[int, Field(ge=1, le=100), _Number] = 24

    @property
    def clip_grid(self) -> tuple[float, ...]:
        return geometric_grid(self.clip_grid_start, self.clip_grid_ratio, self.clip_grid_size)

    def lambdas(self, n: int) -> tuple[float, ...]:
        return self.lambda_grid or grids.lambda_grid(n)

    def gammas(self, l1_bound: float) -> tuple[float, ...]:
        return self.gamma_grid or grids.gamma_grid(l1_bound)


class Config(_Table):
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
        tables = read_document(Path(path), tomllib.loads)
        if not tables:
            _log.warning("%s holds no settings, so the defaults apply", path)
        try:
            return cls(**tables)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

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
    asked = flat(config.model_dump(exclude_unset=True, exclude_none=True))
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
