"""The linear model, the MLP and the CNN as one ordinary Flax NNX module."""

import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from esbounds.core.head import bound_norm
from esbounds.models.features import FeatureMap
from esbounds.models.layers import Convolution
from esbounds.models.spectrum import Spectrum
from esbounds.models.warping import views_of

_UNDER_THE_ROOT = 0.01  # which keeps its slope finite
_FLOAT32_ROOM = 1 + 1e-5  # by which a rounded norm may pass the radius


class Network(nnx.Module):
    """A fixed feature map, convolutions, dense ReLU layers (each optional), a bound and a head."""

    def __init__(
        self,
        channels: Sequence[int],
        widths: Sequence[int],
        outputs: int,
        *,
        layouts: Sequence[Convolution],
        radius: float | None,
        feature_map: FeatureMap | None = None,
        spectrum: Spectrum | None = None,
        views: tuple[str, ...] = (),
        rngs: nnx.Rngs,
    ) -> None:
        """Builds the layers. `channels` and `widths` each start with their first input's size."""
        self.convolutions = nnx.List(
            [
                nnx.Conv(*sizes, (c.side, c.side), c.stride, padding=c.margin, rngs=rngs)
                for sizes, c in zip(itertools.pairwise(channels), layouts, strict=True)
            ]
        )
        self.hidden = nnx.List(
            [nnx.Linear(*sizes, rngs=rngs) for sizes in itertools.pairwise(widths)]
        )
        self.head = nnx.Linear(widths[-1], outputs, rngs=rngs)
        self.layouts = tuple(layouts)
        self.radius = radius
        self.feature_map = feature_map
        self.spectrum = spectrum
        self.views = views

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.head(self.features(x))

    def features(self, x: jax.Array) -> jax.Array:
        """The head's inputs. A mean over views stays within the bound, which is convex."""
        each = [self.features_of_view(view) for view in views_of(x, self.views)]
        return sum(each[1:], each[0]) / len(each) if self.views else each[0]

    def features_of_view(
        self,
        x: jax.Array,
        after_layer: Callable[[jax.Array], jax.Array] = lambda h: h,
        before_layer: Callable[[str, jax.Array], None] | None = None,
    ) -> jax.Array:
        """`before_layer` is shown each layer's name, and the vectors that its kernel multiplies."""
        if self.feature_map:
            x = jax.vmap(self.feature_map)(x)
        for depth, layout in enumerate(self.layouts):
            x = x if x.ndim == 4 else x[..., None]
            if before_layer:
                before_layer(f"convolutions.{depth}", jax.vmap(layout.patches)(x))
            x = after_layer(layout.activate(self.convolutions[depth](x)))
        h = jax.vmap(lambda maps: flattened(maps, self.spectrum))(x)
        for depth, layer in enumerate(self.hidden):
            if before_layer:
                before_layer(f"hidden.{depth}", h)
            h = after_layer(jax.nn.relu(layer(h)))
        return bounded(h, self.radius)


def flattened(maps: jax.Array, spectrum: Spectrum | None) -> jax.Array:
    """One example's input to the dense layers: its maps, or the spectrum of their square roots."""
    if spectrum is None:
        return maps.reshape(-1)
    return spectrum(jnp.sqrt(jnp.moveaxis(maps, 2, 0) + _UNDER_THE_ROOT))


def bounded(h: jax.Array, radius: float | None) -> jax.Array:
    """h, scaled into a ball; or with no radius, clipped to the cube [−1, 1]^d."""
    if radius == math.inf:
        return h
    return jnp.clip(h, -1, 1) if radius is None else bound_norm(h, radius)


def ball_l1_bound(radius: float, width: int) -> float:
    """At least ‖h‖₁ + 1, for any h that `bound_norm` gives."""
    return radius * math.sqrt(width) * _FLOAT32_ROOM + 1
