"""Flax NNX modules, Linen modules and plain functions, each as a pure function of named arrays."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import linen, nnx
from jax.interpreters.partial_eval import dce_jaxpr

from esbounds.core.gaussian import name_of
from esbounds.models.own.leaves import Leaves, Values

# The usual keywords for a network's mode, each with its value in training.
_MODES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class Adapter(ABC):
    def __init__(self, tree: Any, trainable: Callable[[str], bool] = lambda _: True) -> None:
        self._leaves = Leaves(tree)
        self._leaves.check_exact(self._leaves.whole)
        self.values, self.whole = self._leaves.values, self._leaves.whole
        # No gradient moves these. The network may update them itself, in training.
        self.statistics = self.whole | {name for name in self.values if not trainable(name)}

    def arrays_of(self, tree: Any) -> Values:
        """The arrays of another tree of the network's parameters, named as `values` are."""
        return Leaves(tree).values

    def tree_of(self, values: Values) -> Any:
        """The network's own tree of parameters, with these arrays in it."""
        return self._leaves.tree(values)

    @abstractmethod
    def apply(self, values: Values, x: jax.Array) -> Any:
        """A batch's outputs, in evaluation mode."""

    def train(self, values: Values, x: jax.Array, key: jax.Array) -> tuple[Any, Values]:
        """A batch's outputs in training mode, with dropout, and the new batch statistics."""
        return self.apply(values, x), {}

    def evaluation_fault(self, values: Values, x: Any) -> str | None:
        """What it does in evaluation mode that a certified predictor must not."""
        return None


class NnxAdapter(Adapter):
    def __init__(self, module: nnx.Module) -> None:
        module = nnx.clone(module)
        module.train()
        self._graphs = {True: nnx.graphdef(module)}
        module.eval()
        self._graphs[False], self._streams = nnx.graphdef(module), nnx.state(module, nnx.RngState)
        state = nnx.state(module, nnx.Not(nnx.RngState))
        self._takes_rngs = "rngs" in keywords_of(module.__call__)
        super().__init__(state, Leaves(nnx.state(module, nnx.Param)).values.__contains__)

    def arrays_of(self, tree: Any) -> Values:
        streams = {name_of(path) for path, _ in jax.tree.leaves_with_path(self._streams)}
        return {name: v for name, v in Leaves(tree).values.items() if name not in streams}

    def apply(self, values: Values, x: jax.Array) -> Any:
        return self._call(values, x, jax.random.key(0), training=False)[0]

    def train(self, values: Values, x: jax.Array, key: jax.Array) -> tuple[Any, Values]:
        return self._call(values, x, key, training=True)

    def evaluation_fault(self, values: Values, x: Any) -> str | None:
        if not (self.statistics or self._takes_rngs or jax.tree.leaves(self._streams)):
            return None
        call = jax.jit(functools.partial(self._call, training=False))
        key = jax.random.key(0)
        # By the program, since two keys may well give the same outputs.
        program = jax.make_jaxpr(lambda key: call(values, x, key)[0])(key).jaxpr
        if any(dce_jaxpr(program, [True] * len(program.outvars))[1]):
            return "draws random numbers of its own, as dropout does"
        _, after = call(values, x, key)
        moved = [name for name in after if not np.array_equal(after[name], values[name])]
        return f"updates {moved[0]}" if moved else None

    def _call(
        self, values: Values, x: jax.Array, key: jax.Array, *, training: bool
    ) -> tuple[Any, Values]:
        state = self._leaves.tree(values)
        module = nnx.merge(self._graphs[training], self._streams, state, copy=True)
        old, structure = jax.tree.flatten(nnx.state(module, nnx.RngKey))
        new = [jax.random.split(jax.random.fold_in(key, i), k.shape) for i, k in enumerate(old)]
        nnx.update(module, jax.tree.unflatten(structure, new))
        rngs = {"rngs": nnx.Rngs(jax.random.fold_in(key, len(old)))} if self._takes_rngs else {}
        outputs = module(x, **_mode(module.__call__, training=training), **rngs)
        return outputs, _among(self.statistics, nnx.state(module, nnx.Not(nnx.RngState)))


class LinenAdapter(Adapter):
    def __init__(self, module: linen.Module, variables: Mapping[str, Any]) -> None:
        variables = variables if "params" in variables else {"params": variables}
        super().__init__(linen.meta.unbox(variables), lambda name: name.startswith("params."))
        self._module = module
        self._mutable = [collection for collection in variables if collection != "params"]

    @classmethod
    def initialised(cls, module: linen.Module, key: jax.Array, x: jax.Array) -> "LinenAdapter":
        def init(key: jax.Array, x: jax.Array) -> Any:
            return module.init(key, x, **_mode(module.__call__, training=False))

        return cls(module, jax.jit(init)(key, x))

    def arrays_of(self, tree: Any) -> Values:
        return Leaves(tree if "params" in tree else {"params": tree}).values

    def apply(self, values: Values, x: jax.Array) -> Any:
        mode = _mode(self._module.__call__, training=False)
        return self._module.apply(self._leaves.tree(values), x, **mode)

    def train(self, values: Values, x: jax.Array, key: jax.Array) -> tuple[Any, Values]:
        outputs, updated = self._module.apply(
            self._leaves.tree(values),
            x,
            rngs={"params": key},  # on which Linen falls back for any stream
            mutable=self._mutable,
            **_mode(self._module.__call__, training=True),
        )
        return outputs, _among(self.statistics, updated)


class FunctionAdapter(Adapter):
    def __init__(self, function: Callable[..., Any], params: Any) -> None:
        super().__init__(params)
        self._function = function

    def apply(self, values: Values, x: jax.Array) -> Any:
        return self._function(self._leaves.tree(values), x, **_mode(self._function, training=False))


def keywords_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _mode(function: Callable[..., Any], *, training: bool) -> dict[str, Any]:
    return {name: _MODES[name] == training for name in _MODES.keys() & keywords_of(function).keys()}


def _among(names: frozenset[str], tree: Any) -> Values:
    return {name: value for name, value in Leaves(tree).values.items() if name in names}
