"""The built-in model that a config describes, for inputs of one shape."""

import math
from typing import Any

from esbounds.common.config.tables import ModelConfig
from esbounds.errors import InputError
from esbounds.models.built_in import BuiltIn
from esbounds.models.features import FeatureMap
from esbounds.models.layers import Convolution
from esbounds.models.spectrum import Spectrum
from esbounds.models.tasks import Policy, Task


def build_model(config: ModelConfig, input_shape: tuple[int, ...], task: Task) -> BuiltIn:
    if config.name == "own":
        raise InputError("a model of your own is for train, and must be given to it as model=")
    feature_map = _feature_map(config, input_shape)
    shape = feature_map.output_shape(input_shape) if feature_map else input_shape
    layouts = _layouts(config)
    maps = _after_convolutions(config, layouts, shape) if layouts else shape
    channels = ((*shape, 1)[2], *config.channels) if layouts else ()
    spectrum = _spectrum(config, maps)
    bands = spectrum.bands if spectrum else None
    if feature_map and not layouts:
        bands = feature_map.bands(input_shape)
    features = math.prod(maps) if bands is None else len(bands)
    front: dict[str, Any] = {"feature_map": feature_map, "layouts": layouts, "spectrum": spectrum}
    front["input_bands"] = () if bands is None else tuple(bands.tolist())
    if config.name == "linear" and config.hidden:
        raise InputError("the linear model has no hidden layers; leave model.hidden out")
    if config.name == "linear" and not config.bounded_head:
        raise InputError("the linear model bounds its inputs; leave model.bounded_head out")
    widths = (features, *(config.hidden or ()))
    if isinstance(task, Policy):  # it has no envelope or margin, so a linear one needs no bound
        reach = math.inf if config.name == "linear" else config.radius
        return BuiltIn(channels, widths, task, reach, **front)
    reach = config.radius if config.bounded_head else math.inf
    radius = None if config.name == "linear" else reach
    fixed_body = config.stochastic == "head"
    if config.views and not (fixed_body and len(input_shape) in (2, 3)):
        raise InputError(
            'model.views needs images, and model.stochastic = "head": the views would share the '
            "other layers' weights"
        )
    return BuiltIn(
        channels, widths, task, radius, fixed_body=fixed_body, views=config.views, **front
    )


def _feature_map(config: ModelConfig, shape: tuple[int, ...]) -> FeatureMap | None:
    if config.features == "none":
        if config.upright:
            raise InputError(
                'model.upright needs model.features; "pooled" with cell 1 is the pixels'
            )
        return None
    feature_map = FeatureMap(config.features, config.cell, config.upright)
    if len(shape) not in (2, 3) or not all(feature_map.output_shape(shape)):
        cells = f", at least model.cell = {config.cell} on each side" * feature_map.has_cells
        raise InputError(
            f"model.features = {config.features} needs images of height × width (× channels)"
            f"{cells}, but an example has shape {shape}"
        )
    return feature_map


def _layouts(config: ModelConfig) -> tuple[Convolution, ...]:
    count = len(config.channels) if config.name == "cnn" else 0
    for key in ("kernels", "strides", "pooled"):
        if (given := getattr(config, key)) and len(given) != count:
            raise InputError(
                f"model.{key} needs a value for each of the {count} convolutions that "
                f"model.name = {config.name} has, and has {len(given)}"
            )
    sides, strides = config.kernels or (3,) * count, config.strides or (1,) * count
    return tuple(
        Convolution(side, stride, side // 2 if config.padded else 0, pooled)
        for side, stride, pooled in zip(
            sides, strides, config.pooled or (True,) * count, strict=True
        )
    )


def _spectrum(config: ModelConfig, maps: tuple[int, ...]) -> Spectrum | None:
    if config.name != "cnn" and (config.frequencies or config.filters != "random"):
        raise InputError('model.frequencies and model.filters are for model.name = "cnn"')
    if not config.frequencies:
        return None
    height, width, channels = maps
    return Spectrum((channels, height, width), config.frequencies, rings=(0.5, 2.1, 3.7, 5.1))


def _after_convolutions(
    config: ModelConfig, layouts: tuple[Convolution, ...], shape: tuple[int, ...]
) -> tuple[int, ...]:
    """The shape of the last convolution's maps."""

    def shrunk(length: int) -> int:
        for layout in layouts:
            length = length and layout.output_length(length)
        return length

    if len(shape) not in (2, 3) or not shrunk(min(shape[:2])):
        least = 1
        for c in reversed(layouts):
            least = max(
                1, ((2 * least if c.pooled else least) - 1) * c.stride + c.side - 2 * c.margin
            )
        raise InputError(
            f"this cnn needs images of height × width (× channels), at least {least} × {least}, "
            f"but an example has shape {shape}; reshape x, or use --model mlp"
        )
    return shrunk(shape[0]), shrunk(shape[1]), config.channels[-1]
