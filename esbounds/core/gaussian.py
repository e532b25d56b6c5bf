"""A Gaussian over any parameter tree, and its KL in float32 and in float64."""

import math
import numbers
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.numerics import Real, array_module, is_traced, round_up
from esbounds.core.normal import normal
from esbounds.core.rotation import Rotated, is_rotated
from esbounds.errors import InputError

Params: TypeAlias = Any

FIXED = np.float32(0)  # the scale of an array that is not stochastic
_BLOCK = 2**16  # weights in float64 at once


class _MeanAndScale(NamedTuple):
    mean: Params
    scale: Params


class Gaussian(_MeanAndScale):
    """Independent normal weights, N(mean, scale²), over a tree of parameters. It is a pytree.

    It keeps its own copy of the trees, so training the originals in place does not move a prior.

    Args:
        mean: any tree of arrays.
        scale: the standard deviations: one number for all, or a tree like `mean` that has a number
            or an array for each of its arrays or branches. A weight whose scale is 0 is not
            stochastic, and neither is an array of integers. In a rotated posterior, a kernel's
            scale is an object with a `basis`, and a `scale` for each direction of it.

    >>> prior = Gaussian(mean={"w": jnp.zeros(8)}, scale=0.5)
    >>> prior.sample(jax.random.key(0))["w"].shape
    (8,)
    >>> float(Gaussian({"w": jnp.ones(8)}, 0.5).kl(prior))
    16.0
    """

    __slots__ = ()

    def __new__(cls, mean: Params, scale: Params) -> "Gaussian":
        return super().__new__(cls, *jax.tree.map(_frozen, (mean, scale)))

    def sample(self, key: jax.Array) -> Params:
        """One draw of all the weights, in at least float32. It is differentiable."""

        def draw(mean: Any, scale: Real, key: jax.Array) -> Any:
            if is_fixed(scale):
                return mean
            # Narrower noise has few values, and a mean that is not 0.
            dtype = jnp.promote_types(jnp.result_type(mean), jnp.float32)
            normals = normal(key, jnp.shape(mean), dtype)
            return mean + (scale.times(normals) if is_rotated(scale) else scale * normals)

        leaves, structure = jax.tree.flatten(self.mean)
        keys = jax.tree.unflatten(structure, jax.random.split(key, len(leaves)))
        return jax.tree.map(draw, *self.per_array(), keys)

    def kl(self, prior: "Gaussian") -> jax.Array:
        """KL(self‖prior), summed over all weights. It works under `jit`, `grad` and `vmap`.

        It is infinite if a weight is fixed under one of the two and not under the other, or is
        fixed at two values. Certificates recompute it in float64.
        """
        if not isinstance(prior, Gaussian):
            raise InputError(f"the prior must be a Gaussian, not {type(prior).__name__}")
        check_alike(self.mean, "the posterior", prior.mean, "the prior")
        check_factorized(prior, "the prior")
        leaves = map(jax.tree.leaves, (*self.marginals(), *prior.per_array()))
        terms = [_kl_of_array(*arrays) for arrays in zip(*leaves, strict=True)]
        return sum([*terms, *(s.total_correlation() for s in self.rotations)], jnp.float32(0))

    # The members from here on serve the rest of esbounds, and may change.

    def per_array(self) -> "Gaussian":
        """This Gaussian with a scale for each array of `mean`: a number, or an array like it."""

        def scale_of(path: Any, mean: Any, scale: Any) -> Real:
            if not is_float(mean):
                return FIXED
            if is_rotated(scale):
                return scale
            if not (isinstance(scale, numbers.Real) or hasattr(scale, "shape")):
                raise InputError(f"the scale of {name_of(path)} is {scale!r}, and not a number")
            if _shape(scale) not in ((), _shape(mean)):
                raise InputError(
                    f"{name_of(path)} has shape {_shape(mean)}, but its scale has {_shape(scale)}"
                )
            return scale

        try:
            scales = jax.tree.broadcast(self.scale, self.mean, is_leaf=is_rotated)
        except ValueError:
            raise InputError(_mismatch(self.scale, "the scale", self.mean, "the mean")) from None
        return Gaussian(self.mean, jax.tree.map_with_path(scale_of, self.mean, scales))

    def part(self, name: str | int) -> "Gaussian":
        """The Gaussian over one branch of the tree."""
        mean, scale = self.per_array()
        return Gaussian(mean[name], scale[name])

    def arrays(self) -> list[tuple[str, Any, Any]]:
        """Each array's name, its mean and its scale, which may be `Rotated`."""
        means, scales = self.per_array()
        own = jax.tree.leaves(scales, is_rotated)
        pairs = zip(jax.tree.leaves_with_path(means), own, strict=True)
        return [(name_of(path), mean, scale) for (path, mean), scale in pairs]

    @property
    def rotations(self) -> list[Rotated]:
        return list(filter(is_rotated, jax.tree.leaves(self.scale, is_rotated)))

    def marginals(self) -> "Gaussian":
        """The factorized Gaussian in which each weight alone has the same law."""

        def own(mean: Any, scale: Any) -> Real:
            if not is_rotated(scale):
                return scale
            exact = scale if is_traced(scale.scale, scale.basis) else scale.in_float64()
            return exact.marginals().reshape(mean.shape)

        return Gaussian(self.mean, jax.tree.map(own, *self.per_array()))

    def as_stored(self, names: Collection[str]) -> "Gaussian":
        """These shapes, with a basis for each kernel that has one among the stored arrays."""

        def shape(path: Any, like: Any) -> Any:
            if not any(name.endswith(f"scale.{name_of(path)}.basis") for name in names):
                return like
            d, k = math.prod(like.shape[:-1]), like.shape[-1]
            return Rotated(*(jax.ShapeDtypeStruct((d, n), like.dtype) for n in (d, k)))

        return Gaussian(self.mean, jax.tree.map_with_path(shape, self.scale))

    def in_float64(self) -> "Gaussian":
        return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), self)

    def is_proper(self) -> bool:
        """Whether all is finite, and no stochastic array has a scale that fell to 0."""
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self))
        return finite and all(np.min(s) > 0 or is_fixed(s) for s in _spreads(self.scale))


class Shift(NamedTuple):
    """A posterior in its prior's units, in which one learning rate suits every weight."""

    offset: Params  # (μ − μ₀)/σ₀
    log_ratio: Params  # ln(σ/σ₀)

    @classmethod
    def zero(cls, prior: Gaussian) -> "Shift":
        """The prior itself. Each weight gets numbers of its own, even where they share a scale."""

        def zeros(mean: Any, scale: Real) -> jax.Array:
            if is_fixed(scale):
                return jnp.zeros((), jnp.float32)
            return jnp.zeros(jnp.shape(mean), jnp.promote_types(jnp.result_type(mean), jnp.float32))

        return cls(*(jax.tree.map(zeros, *prior.per_array()) for _ in cls._fields))

    @classmethod
    def towards(cls, mean: Params, prior: Gaussian) -> "Shift":
        """The posterior with the prior's scales, and this mean for its stochastic weights."""

        def offset(zeros: jax.Array, to: Any, mean0: Any, scale0: Real) -> jax.Array:
            if is_fixed(scale0):
                return zeros
            return jnp.where(scale0 > 0, jnp.divide(to - mean0, scale0), 0).astype(zeros.dtype)

        zero = cls.zero(prior)
        return zero._replace(offset=jax.tree.map(offset, zero.offset, mean, *prior.per_array()))

    def applied_to(self, prior: Gaussian) -> Gaussian:
        means, scales = prior.per_array()
        return Gaussian(
            jax.tree.map(
                lambda m, s, u: m if is_fixed(s) else m + s * u, means, scales, self.offset
            ),
            jax.tree.map(lambda s, ratio: s * jnp.exp(ratio), scales, self.log_ratio),
        )

    def kl(self) -> Real:
        return sum(jax.tree.leaves(jax.tree.map(_kl_of_shift, self.offset, self.log_ratio)))


def exact_kl(posterior: Gaussian, prior: Gaussian) -> float:
    """KL(posterior‖prior) in float64, from the very weights given, rounded up."""
    rotations = map(Rotated.in_float64, posterior.rotations)
    terms = [own.allowance() + own.total_correlation() for own in rotations]
    marginals = posterior.marginals()
    for _, mean, scale, mean0, scale0 in _stochastic_weights(marginals, prior, posterior.mean):
        log_ratio = np.log(scale / scale0)
        # Where a scale barely moved, its term's error is absolute, not relative.
        terms += _kl_of_shift((mean - mean0) / scale0, log_ratio), 1e-14 * np.abs(log_ratio).sum()
    kl = math.fsum(terms)
    return round_up(kl) if kl else 0.0


def log_density_ratio(posterior: Gaussian, prior: Gaussian, weights: Params) -> float:
    """An upper bound on ln(dQ/dP) at any draw from Q that float64 rounds to `weights`."""

    def lost_at(w: Real, mean: Real) -> np.ndarray:
        return 2.0**-52 * (np.abs(w) + np.abs(mean))  # all of the noise, if the scale is that small

    def terms(w: Real, mean: Real, scale: Real, mean0: Real, scale0: Real) -> np.ndarray:
        under_prior = ((np.abs(w - mean0) + lost_at(w, mean)) / scale0) ** 2
        under_posterior = (np.maximum(np.abs(w - mean) - lost_at(w, mean), 0) / scale) ** 2
        return np.stack([np.log(scale0 / scale), under_prior / 2, -under_posterior / 2])

    # A rotated array first counts as N(w, 1), whose log density at w is 0, and then adds its own.
    means, scales, densities = [], [], []
    for (_, mean, scale), w in zip(posterior.arrays(), jax.tree.leaves(weights), strict=True):
        if is_rotated(scale):
            w, mean = np.asarray(w, np.float64), np.asarray(mean, np.float64)
            densities.append(scale.log_density(w - mean, lost_at(w, mean)))
            mean, scale = w, 1.0
        means.append(mean)
        scales.append(scale)
    structure = jax.tree.structure(posterior.mean)
    plain = Gaussian(jax.tree.unflatten(structure, means), jax.tree.unflatten(structure, scales))
    leaves = (terms(*arrays) for arrays in _stochastic_weights(plain, prior, weights))
    # The terms cancel, so the rounding error follows their sizes and not their sum.
    return math.fsum([*densities, *(leaf.sum() + 1e-13 * np.abs(leaf).sum() for leaf in leaves)])


def checked_gaussian(given: Any, what: str) -> Gaussian:
    """`given.per_array()`, unless it is no Gaussian, is not finite or has a negative scale."""
    if not isinstance(given, Gaussian):
        raise InputError(
            f"{what} must be an esbounds.Gaussian(mean, scale), not {type(given).__name__}"
        )
    try:
        means, scales = given.per_array()
    except InputError as error:
        raise InputError(f"in {what}, {error}") from None
    for name, mean, scale in Gaussian(means, scales).arrays():
        if not is_float(mean):
            continue
        for part, values in (("mean", mean), *(("scale", s) for s in jax.tree.leaves(scale))):
            if not (is_traced(values) or np.isfinite(values).all()):
                raise InputError(f"{what} has a NaN or an infinity in the {part} of {name}")
        if any(not is_traced(s) and np.less(s, 0).any() for s in _spreads(scale)):
            raise InputError(
                f"{what} has a negative scale for {name}; give standard deviations, and not their "
                "logarithms"
            )
    return Gaussian(means, scales)


def check_factorized(given: Gaussian, what: str) -> None:
    if given.rotations:
        raise InputError(f"{what} must have independent weights, and this Gaussian is rotated")


def check_alike(one: Params, what: str, other: Params, what_else: str) -> None:
    """Refuses two trees that differ in their structure or their shapes."""
    structure: Any = jax.tree.structure(one)
    if structure != jax.tree.structure(other):
        raise InputError(_mismatch(one, what, other, what_else))
    for (path, a), b in zip(jax.tree.leaves_with_path(one), jax.tree.leaves(other), strict=True):
        if _shape(a) != _shape(b):
            raise InputError(
                f"{name_of(path)} has shape {_shape(a)} in {what}, but {_shape(b)} in {what_else}"
            )


def name_of(path: Any) -> str:
    """A leaf's dotted name, without the box that Flax keeps each of its arrays in."""
    boxed = path and getattr(path[-1], "name", None) in ("value", "raw_value")
    name = jax.tree_util.keystr(path[:-1] if boxed else path, simple=True, separator=".")
    return name or "params"


def is_float(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return isinstance(leaf, float) if dtype is None else jnp.issubdtype(dtype, jnp.floating)


def is_fixed(scale: Real) -> bool:
    """Whether this is a single 0. A traced one may be, and the formulas hold for it too."""
    return not is_traced(scale) and np.ndim(scale) == 0 and bool(scale == 0)


def _spreads(scales: Params) -> list[Real]:
    """The standard deviations of the independent parts of the noise."""
    return [s.scale if is_rotated(s) else s for s in jax.tree.leaves(scales, is_rotated)]


def _frozen(leaf: Any) -> Any:
    """The leaf, or a read-only copy if it is a NumPy array that could change."""
    if isinstance(leaf, np.ndarray) and leaf.flags.writeable:
        leaf = leaf.copy()
        leaf.setflags(write=False)
    return leaf


def _shape(leaf: Any) -> tuple[int, ...]:
    return tuple(getattr(leaf, "shape", ()))


def _mismatch(one: Params, what: str, other: Params, what_else: str) -> str:
    names, others = ({name_of(p) for p, _ in jax.tree.leaves_with_path(t)} for t in (one, other))
    # A number may stand for a whole branch.
    lacking = {o for o in others - names if not any(o.startswith(f"{n}.") for n in names)}
    extra = {n for n in names - others if not any(o.startswith(f"{n}.") for o in others)}
    problems = [f"{what} lacks {name}, which {what_else} has" for name in sorted(lacking)[:1]]
    problems += [f"{what} has {name}, which {what_else} lacks" for name in sorted(extra)[:1]]
    return ", and ".join(problems) or f"{what} and {what_else} are trees of different structures"


def _stochastic_weights(
    posterior: Gaussian, prior: Gaussian, weights: Params
) -> Iterator[list[np.ndarray]]:
    """For each block of an array, in float64: the weights, then the means and scales of Q and of P.

    No KL pays for a weight that the prior fixes, so it must equal the prior's. It is left out.
    """
    check_factorized(prior, "the prior")
    trees = weights, *posterior.per_array(), *prior.per_array()
    for (path, _), *leaves in zip(
        jax.tree.leaves_with_path(weights), *map(jax.tree.leaves, trees), strict=True
    ):
        flat = [array.reshape(-1) for array in np.broadcast_arrays(*map(np.asarray, leaves))]
        for start in range(0, len(flat[0]), _BLOCK):
            arrays = [array[start : start + _BLOCK].astype(np.float64) for array in flat]
            drawn, mean, scale, mean0, scale0 = arrays
            fixed = scale0 == 0
            if (fixed & ((scale != 0) | (mean != mean0) | (drawn != mean0))).any():
                raise InputError(
                    f"{name_of(path)} is not stochastic, but has left the prior's value, so "
                    "nothing can be certified"
                )
            yield [array[~fixed] for array in arrays] if fixed.any() else arrays


def _kl_of_array(mean: Any, scale: Real, mean0: Any, scale0: Real) -> Real:
    if not (is_float(mean) or is_float(mean0)):
        return jnp.where(jnp.all(jnp.asarray(mean == mean0)), 0.0, jnp.inf)
    free = scale0 != 0
    # The inner choices keep the gradient finite where a weight is fixed.
    unit = jnp.where(free, scale0, jnp.float32(1))
    offset = jnp.where(free, (mean - mean0) / unit, 0)
    log_ratio = jnp.log(jnp.where(free, scale, jnp.float32(1)) / unit)
    is_paid = jnp.all(free | ((mean == mean0) & (scale == 0)))
    return _kl_of_shift(offset, log_ratio) + jnp.where(is_paid, 0.0, jnp.inf)


def _kl_of_shift(offset: Real, log_ratio: Real) -> Real:
    xp = array_module(offset)
    return xp.sum(offset**2 + (xp.expm1(2 * log_ratio) - 2 * log_ratio)) / 2
