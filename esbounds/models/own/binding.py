"""From an `OwnModel` to a `WrappedModel`: for a new run, or for the run that recorded it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from esbounds.common.noise import Purpose, key_for
from esbounds.core.head import BoundedHead
from esbounds.errors import InputError
from esbounds.models.own.adapters import Adapter
from esbounds.models.own.given import OwnModel
from esbounds.models.own.inspection import casts_to_integers
from esbounds.models.own.probe import agree, probe, tolerance_of
from esbounds.models.own.record import OwnRecord
from esbounds.models.own.structure import rebuild
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.tasks import Classification, Regression, Task, UnscaledRegression


class Binding(NamedTuple):
    model: WrappedModel
    record: OwnRecord
    undrawn: str | None  # an array that esbounds did not draw


def bind(
    given: OwnModel,
    shape: tuple[int, ...],
    task: Task,
    *,
    radius: float,
    seed: int,
    byte_inputs: bool = False,
) -> Binding:
    adapter, x, outputs = adapted(given, shape, seed)
    if not (adapter.values.keys() - adapter.whole or given.bounded_head):
        raise InputError("the model has no floating-point parameters")
    integer_inputs = x.dtype == jnp.int32 or casts_to_integers(adapter, x)
    model = WrappedModel(
        adapter,
        _task_of(task, given.bounded_head),
        tuple(given.stochastic_names(adapter)),
        radius if given.bounded_head else None,
        outputs.size,
        "uint8" if byte_inputs else "int32" if integer_inputs else "float32",
    )
    if not (model.has_envelope or model.has_one_logit) and model.width != task.outputs:
        kind = "classes" if isinstance(task, Classification) else "targets"
        wanted = f"{task.outputs} {kind}" if task.outputs > 1 else "one target"
        raise InputError(
            f"the model gives {model.width} outputs for an example, but the data has {wanted}; "
            "change its last layer, or give it a bounded head (bounded_head=True, or for an "
            "imported posterior a BoundedHead), which takes those outputs as features"
        )
    record = OwnRecord(
        source=given.source,
        seed=seed,
        stochastic=model.stochastic,
        radius=model.radius,
        integer_inputs=integer_inputs,
        byte_inputs=byte_inputs,
        shapes={name: value.shape for name, value in adapter.values.items()},
        probe=probe(model, shape),
    )
    return Binding(model, record, given.undrawn(adapter, x))


def rebind(
    given: OwnModel | None, record: OwnRecord, shape: tuple[int, ...], task: Task, where: str
) -> WrappedModel:
    """The model of a stored run. The record, and not `given`, says which weights are stochastic."""
    if given is None:
        raise InputError(
            f"{where} holds the weights of your own model, but not its code, and esbounds imports "
            f"none unless you ask. Give --model {record.source or 'MODULE:NAME'} if you trust "
            "that code, or model= in Python"
        )
    if record.imported:
        given = _as_imported(given, record, task, where)
    adapter, _, outputs = adapted(given, shape, record.seed)
    shapes = {name: value.shape for name, value in adapter.values.items()}
    for name in sorted(shapes.keys() | record.shapes.keys()):
        if shapes.get(name) != record.shapes.get(name):
            found, wanted = (s.get(name, "missing") for s in (shapes, record.shapes))
            raise InputError(f"this is not the model of {where}: {name} is {found}, not {wanted}")
    task = _task_of(task, record.radius is not None)
    model = WrappedModel(
        adapter, task, record.stochastic, record.radius, outputs.size, record.input_type
    )
    if record.probe and not agree(probe(model, shape), record.probe, tolerance_of(model, shape)):
        raise InputError(
            f"this is not the model of {where}: with the same weights it computes other outputs. "
            "Every constant of the code is part of the prior, so restore it, or train again"
        )
    return model


def _as_imported(given: OwnModel, record: OwnRecord, task: Task, where: str) -> OwnModel:
    """`given`, on a tree of the structure that its posterior was imported with."""
    network, params = given.network, given.params
    if isinstance(network, BoundedHead):
        targets = tuple(task.targets) if isinstance(task, Regression) else None
        if (network.radius, network.target_range) != (record.radius, targets):
            raise InputError(
                f"this is not the model of {where}, which has radius {record.radius} and "
                f"target_range {targets}"
            )
        params = params["body"] if isinstance(params, Mapping) else None
    elif params is not None:
        return given
    if params is None and record.structure is not None:
        return given.with_params(rebuild(record.structure))
    model = given.with_params(params)
    if params is None and not model.is_flax:
        raise InputError(
            f"the parameters of {where} are in a class that a run cannot store; give "
            "model=esbounds.OwnModel(apply, params), with any parameters of that structure"
        )
    return model


def _task_of(task: Task, has_head: bool) -> Task:
    return (
        UnscaledRegression(task.targets, task.is_declared, task.several)
        if isinstance(task, Regression) and not has_head
        else task
    )


def adapted(given: OwnModel, shape: tuple[int, ...], seed: int) -> tuple[Adapter, jax.Array, Any]:
    """Its adapter, an input that it accepts (floats, or else tokens), and its output's shape."""
    errors = []
    for dtype in (jnp.float32, jnp.int32):
        x = jnp.zeros((1, *shape), dtype)
        try:
            adapter = given.adapter(key_for(Purpose.INITIALISE, seed), x)
            outputs = jax.eval_shape(adapter.apply, adapter.values, x)
        except InputError:
            raise
        except Exception as error:  # the user's code can raise anything
            errors.append(error)
            continue
        if not isinstance(outputs, jax.ShapeDtypeStruct) or jnp.iscomplexobj(outputs):
            raise InputError("the model must return one real array; wrap it to return that alone")
        return adapter, x, outputs
    cause = str(errors[0]).partition("\n")[0]
    raise InputError(
        f"the model cannot be built and run, in evaluation mode, on a batch of shape {x.shape}: "
        f"{type(errors[0]).__name__}: {cause}"
    ) from errors[0]
