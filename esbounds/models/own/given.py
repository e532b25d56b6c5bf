"""`OwnModel`: a user's network, and how the posterior is to be laid over it."""

import fnmatch
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
from flax import linen, nnx

from esbounds.core.head import BoundedHead
from esbounds.errors import InputError
from esbounds.models.own.adapters import (
    Adapter,
    FunctionAdapter,
    LinenAdapter,
    NnxAdapter,
    keywords_of,
)
from esbounds.models.own.inspection import undrawn


class OwnModel:
    """A network of your own, from a batch of inputs to logits, or to a regression's prediction.

    Where esbounds draws the first weights itself, the bounds are `certified`. They assume, and say,
    that the code holds nothing that came from the examples, which cannot be checked::

        OwnModel(lambda rngs: MyNnxModule(rngs=rngs))
        OwnModel(my_linen_module)
        OwnModel(apply, init)  # apply(params, x), and init(key) -> params

    Weights that exist already could have seen the data, so `train` needs `declare` for them::

        OwnModel(my_nnx_module), OwnModel(my_linen_module, variables), OwnModel(apply, params)

    Args:
        network: as above.
        params: as above.
        stochastic: the parameters that get the posterior, as patterns of their dotted names, such
            as `"block2.*"`, or as a test of a name. By default all. The others are learnt with
            the prior, and then stay as they are, as batch statistics always do.
        bounded_head: take the network's output as features, scale them to a norm under
            `model.radius`, and add a stochastic last layer. That gives the unbounded loss an
            envelope, and so a Corollary 1 bound, and gives a classifier the margin bounds.
    """

    def __init__(
        self,
        network: Any,
        params: Any = None,
        *,
        stochastic: str | Sequence[str] | Callable[[str], bool] | None = None,
        bounded_head: bool = False,
    ) -> None:
        if not callable(network):
            raise InputError(
                "a model must be a Flax module, a function that builds an NNX one, or "
                f"apply(params, x) with its parameters, not {type(network).__name__}; "
                "a built-in one is named in the config, as model.name"
            )
        if isinstance(network, nnx.Module):
            if params is not None:
                raise InputError("an NNX module holds its own parameters; leave params out")
            network = nnx.clone(network)  # training the original later must not change it
        _check_subset(stochastic)
        self.network, self.params = network, params
        self.stochastic, self.bounded_head = stochastic, bool(bounded_head)
        self.source: str | None = None  # what the command line imported it as

    # The members from here on serve the rest of esbounds, and may change.

    @classmethod
    def of(cls, model: Any) -> "OwnModel":
        """`model`, if it is one already, or the one whose first argument it is."""
        return model if isinstance(model, cls) else cls(model)

    def with_params(self, params: Any) -> "OwnModel":
        """The same network on this tree, unless it is a Flax NNX one, which has its own.

        A `BoundedHead` becomes its features, on the tree of its body, with a head of ours.
        """
        network = self.network
        has_head = isinstance(network, BoundedHead)
        if has_head:
            network, params = network.features, {} if params is None else params
        if isinstance(network, nnx.Module) or _builds_module(network):
            model = OwnModel(network, bounded_head=has_head)
        else:  # a tree that can be called, such as a module, would pass for an initialiser
            tree = (lambda _: params) if callable(params) else params
            model = OwnModel(network, tree, bounded_head=has_head)
        model.source = self.source
        return model

    def adapter(self, key: jax.Array, x: jax.Array) -> Adapter:
        """The network as a function of named arrays. `key` draws any that were not given."""
        network, params = self.network, self.params
        if isinstance(network, nnx.Module):
            return NnxAdapter(network)
        if callable(params):
            params = params(key)
        if isinstance(network, linen.Module):
            if params is None:
                return LinenAdapter.initialised(network, key, x)
            return LinenAdapter(network, params)
        if params is not None:
            return FunctionAdapter(network, params)
        rngs = nnx.Rngs(key)
        module = network(rngs=rngs) if "rngs" in keywords_of(network) else network(rngs)
        if not isinstance(module, nnx.Module):
            raise TypeError(f"given an nnx.Rngs, it returns {type(module).__name__} and no module")
        return NnxAdapter(module)

    @property
    def is_flax(self) -> bool:
        """Whether the network knows the structure of its own parameters."""
        return isinstance(self.network, nnx.Module | linen.Module) or _builds_module(self.network)

    @property
    def holds_weights(self) -> bool:
        given = self.params is not None and not callable(self.params)
        return given or isinstance(self.network, nnx.Module)

    def undrawn(self, adapter: Adapter, x: jax.Array) -> str | None:
        """The name of an array that esbounds did not draw, if it finds one."""
        if self.holds_weights:
            return next(iter(adapter.values), None)
        return undrawn(adapter, self.adapter(jax.random.key(2**31 - 1), x), x)

    def stochastic_names(self, adapter: Adapter) -> list[str]:
        names, wanted = sorted(adapter.values.keys() - adapter.statistics), self.stochastic
        if wanted is None:
            chosen = names
        elif callable(wanted):
            chosen = list(filter(wanted, names))
        else:
            patterns = [wanted] if isinstance(wanted, str) else wanted
            chosen = sorted({name for pattern in patterns for name in _matching(pattern, names)})
        if not (chosen or self.bounded_head):
            raise InputError("no parameter is stochastic, so there is no posterior; choose some")
        return chosen


def _builds_module(network: Any) -> bool:
    """Whether it takes an `nnx.Rngs`, and so is no `apply(params, x)`."""
    if isinstance(network, linen.Module):
        return False
    try:
        inspect.signature(network).bind_partial(None, None)
    except TypeError:
        return True
    except ValueError:  # it has no signature
        pass
    return False


def _check_subset(stochastic: Any) -> None:
    patterns = stochastic if isinstance(stochastic, list | tuple | set) else [stochastic]
    is_test = inspect.isroutine(stochastic) or isinstance(stochastic, functools.partial)
    if not (stochastic is None or is_test or all(isinstance(p, str) for p in patterns)):
        raise InputError(
            "stochastic takes patterns of dotted names, such as '*.lora_a', or a function of a "
            f"name, and not {stochastic!r}"
        )


def _matching(pattern: str, names: list[str]) -> list[str]:
    """The names that a pattern matches.

    A layer's name stands for all of its parameters, and Linen's `params.` can be left out.
    """
    forms = [f"{start}{pattern}{end}" for start in ("", "params.") for end in ("", ".*")]
    if matches := [n for n in names if any(fnmatch.fnmatchcase(n, form) for form in forms)]:
        return matches
    shown = ", ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-6:]])
    raise InputError(f"stochastic={pattern!r} matches no parameter; the model has {shown}")
