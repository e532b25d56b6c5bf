"""Every setting of a run. docs/configuration.md explains each key."""

import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from esbounds.bounds import grids
from esbounds.bounds.grids import Grids
from esbounds.bounds.method import Form
from esbounds.bounds.numerics import geometric_grid
from esbounds.common.config.values import (
    DRAWS,
    GRID,
    MOST_TRIES,
    NUMBER,
    Candidate,
    Count,
    Lambda,
    Methods,
    NonNegative,
    Objective,
    Positive,
    Probability,
    Range,
    Scale,
    Seed,
    Share,
    Tries,
    Whole,
    not_tiny,
)
from esbounds.common.files import user_path


class ConfigPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _names(given: object) -> object:
    """A list of distinct names, from `a,b` on the command line or from TOML's values."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    listed = given if isinstance(given, Iterable) else [given]
    names = [str(name).lower() if isinstance(name, bool) else str(name) for name in listed]
    if len(set(names)) < len(names):
        raise ValueError("should name each one once")
    return names


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


def _one_or_several(given: object) -> object:
    """A list of one name is that name, so that both make the same prior. Commas divide nothing."""
    names: Any = _names([given] if isinstance(given, str) else given)
    if not (names and all(names)):
        raise ValueError("should name a column, or several")
    return names if len(names) > 1 else names[0]


def _absolute(path: object) -> object:
    """A path that means the same from any folder, since a run stores it."""
    return str(user_path(path).resolve()) if isinstance(path, str | os.PathLike) else path


class DataConfig(ConfigPart):
    split_seed: Seed | None = None
    repeats: Literal["independent", "drop"] | None = None
    classes: Annotated[int, Field(ge=2)] | None = None
    positive_classes: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    target_range: Range | None = None
    regression: bool = False
    input_range: Range | None = None
    scaling: Literal["auto", "none"] = "auto"
    target: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_several)] | None = None
    group: Name | None = None
    ignore: Names | None = None
    categorical: Names | None = None
    labels: Annotated[Names, Field(min_length=2)] | None = None
    shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=3)] | None = None
    category_width: Annotated[Count, Field(ge=2, le=2**16)] = 64
    test: Annotated[Name, BeforeValidator(_absolute)] | None = None
    no_header: bool = False
    sheet: Name | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    ignore_case: bool = False
    text: Name | None = None
    backbone: Annotated[str, Field(min_length=1)] | None = None
    backbone_precision: Literal["float32", "bfloat16"] = "float32"
    image_size: Annotated[Count, Field(le=2048)] | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    @property
    def is_regression(self) -> bool:
        return self.regression or self.target_range is not None


class ModelConfig(ConfigPart):
    name: Literal["mlp", "cnn", "linear", "own"] = "mlp"
    features: Literal[
        "none",
        "wavelets",
        "symmetric-wavelets",
        "pooled",
        "oriented-gradients",
        "gradient-spectrum",
    ] = "none"
    cell: Count = 4
    upright: bool = False
    hidden: tuple[Count, ...] | None = None
    channels: Annotated[tuple[Count, ...], Field(min_length=1)] = (32, 64)
    kernels: tuple[Annotated[Count, Field(le=15)], ...] | None = None
    strides: tuple[Count, ...] | None = None
    pooled: tuple[bool, ...] | None = None
    padded: bool = True
    filters: Literal["random", "wavelets"] = "random"
    frequencies: Annotated[Positive, Field(le=64)] | None = None
    bounded_head: bool = True
    radius: Annotated[Positive, Field(le=1e6)] = 8.0
    stochastic: Literal["all", "head"] = "all"
    views: tuple[Literal["mirror", "shifts"], ...] = ()

    @property
    def maps_searched(self) -> int:
        """How many feature maps the search for this one's constants could have reached.

        Bounds on MNIST, Fashion-MNIST and CIFAR-10 guided it. Any data may be a part of those.
        """
        is_tuned = self.upright or self.filters == "wavelets" or self.frequencies
        if is_tuned or self.features in ("wavelets", "symmetric-wavelets", "gradient-spectrum"):
            return 10**18
        return 10**9 if self.features == "oriented-gradients" else 1

    def priors_searched(self, tried: int) -> int:
        """The user's count of priors, times that of the maps. A count as large includes those."""
        maps = self.maps_searched
        return tried if tried >= maps else min(tried * maps, MOST_TRIES)


class PriorConfig(ConfigPart):
    fraction: Share = 0.5
    scale: Scale | None = None
    scale_grid: Annotated[tuple[Scale, ...], GRID] | None = None
    scale_groups: Literal["network", "layers", "bands"] = "network"
    scale_by_fan_in: bool = False
    priors_tried: Tries = 1
    adaptive_search: bool = False
    initial_gain: NonNegative = 1.0
    validation_fraction: Share = 0.05
    epochs: Whole = 30
    batch_size: Count | None = None
    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"
    momentum: Share = 0.9
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 1.0
    dropout: Share | None = None
    input_dropout: Share = 0.1
    mixup: NonNegative = 0.0
    shift_probability: Annotated[float, Field(ge=0, le=1), NUMBER] = 1.0
    shift_pixels: Annotated[Count, Field(le=64)] = 1
    mirror: bool = False
    warp: NonNegative = 0.0
    label_smoothing: Share = 0.0
    resamples: Annotated[Whole, Field(le=1000)] = 0
    resample_epochs: Count = 5
    resample_learning_rate: Positive = 0.02

    @model_validator(mode="after")
    def _learns_something(self) -> "PriorConfig":
        if not (self.epochs or self.resamples):
            raise ValueError("prior.epochs should be at least 1, unless there are prior.resamples")
        if self.scale_groups != "network" and not self.scale_grid:
            raise ValueError("prior.scale_groups needs a prior.scale_grid to choose from")
        if self.resamples and not self.fraction:
            raise ValueError(
                "prior.resamples are of the prior's part, so prior.fraction must not be 0"
            )
        return self

    @model_validator(mode="after")
    def _pays_for_its_search(self) -> "PriorConfig":
        if self.adaptive_search and self.priors_tried == 1:
            raise ValueError(
                "prior.adaptive_search needs prior.priors_tried: the number of priors that the "
                "search could have reached, and not only of those that it tried"
            )
        return self


class TrainConfig(ConfigPart):
    objective: Objective = "efron-stein"
    form: Form | None = None
    posterior: Literal["factorized", "rotated"] | None = None
    loss: (
        Literal[
            "cross-entropy",
            "bounded-cross-entropy",
            "smoothed-cross-entropy",
            "smooth-zero-one",
            "zero-one",
            "squared",
            "clipped-squared",
            "smooth-tolerance",
        ]
        | None
    ) = None
    temperature: Annotated[float, Field(ge=1e-6, le=1e6), NUMBER] = 0.1
    seed: Seed = 0
    epochs: Whole | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    kl_warmup: Share | None = None
    sampling: Literal["outputs", "weights"] | None = None
    draws: Count = 1
    examples: Literal["unseen", "all"] = "unseen"
    checkpoint_seconds: NonNegative = 10.0
    posteriors_tried: Tries = 1


class HeadConfig(ConfigPart):
    objective: Literal["margin-gaussian", "margin-cube", "none"] | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None


class CertifyConfig(ConfigPart):
    delta: Annotated[Probability, AfterValidator(not_tiny)] = 0.05
    draws: Annotated[int, Field(ge=1, lt=2**31), NUMBER] = DRAWS
    block_size: Annotated[Count, Field(le=2**16)] | None = None
    monte_carlo_share: Annotated[Probability, Field(ge=1e-6, le=0.9)] | None = None
    quadrature: bool = True
    seed: Seed = 0
    methods: Methods | None = None
    best_of: Annotated[tuple[Candidate, ...], Field(min_length=1)] = (
        "efron-stein/sharp",
        "betting",
    )
    two_sided: bool = False
    smoothing_grid: Annotated[tuple[Annotated[Probability, Field(ge=1e-12)], ...], GRID] | None = (
        None
    )
    tolerance_grid: Annotated[tuple[Annotated[Positive, Field(le=1e30)], ...], GRID] | None = None
    tolerance_risk: Probability = 0.1
    lambda_grid: Annotated[tuple[Lambda, ...], Field(min_length=1)] | None = None
    gamma_grid: Annotated[tuple[Scale, ...], GRID] | None = None
    sigma_grid: Annotated[tuple[Scale, ...], GRID] = geometric_grid(2.0**-16, 2, 20)
    shift_grid: Annotated[tuple[Annotated[NonNegative, Field(le=8)], ...], GRID] = (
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
    y_grid_ratio: Annotated[float, Field(ge=1.1)] = grids.Y_RATIO
    y_grid_end: Annotated[float, Field(ge=1, le=1e6), NUMBER] = grids.Y_END
    clip_grid_start: Annotated[float, Field(ge=1e-3, le=1e6), NUMBER] = grids.FIRST_CLIP
    clip_grid_ratio: Annotated[float, Field(gt=1, le=4)] = grids.CLIP_RATIO
    clip_grid_size: Annotated[int, Field(ge=1, le=100), NUMBER] = grids.CLIP_CHOICES

    @property
    def grids(self) -> Grids:
        clips = geometric_grid(self.clip_grid_start, self.clip_grid_ratio, self.clip_grid_size)
        return Grids(self.y_grid_ratio, self.y_grid_end, self.lambda_grid, clips)

    def smoothings(self, n: int, *, is_learnt: bool) -> tuple[float, ...]:
        return self.smoothing_grid or grids.smoothing_grid(n, is_learnt=is_learnt)

    def gammas(self, l1_bound: float) -> tuple[float, ...]:
        return self.gamma_grid or grids.gamma_grid(l1_bound)
