"""From the record of a network to its task and its architecture."""

import numpy as np

from esbounds.common.ranges import TargetRange
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.building import build_model
from esbounds.models.own.binding import rebind
from esbounds.models.own.given import OwnModel
from esbounds.models.tasks import Classification, Policy, Regression, Task
from esbounds.runs.manifest import NetworkRecord


def task_of(network: NetworkRecord) -> Task:
    if ends := network.target_range or network.usual_targets:
        each = np.broadcast_to(ends, (len(network.targets or ()) or 1, 2)).tolist()
        ranges = tuple(TargetRange(*own) for own in each)
        widest, is_declared = max(ranges, key=lambda own: own.half), bool(network.target_range)
        return Regression(widest, is_declared, ranges if network.targets else ())
    assert network.classes is not None
    if network.kind == "policy":
        return Policy(network.classes)
    return Classification(network.classes, network.positive_classes, network.class_numbers)


def architecture_of(network: NetworkRecord, own: OwnModel | None, where: object) -> Architecture:
    """The network as a function. `own` is the code of a user's model, which no folder holds."""
    if network.own_model:
        return rebind(own, network.own_model, network.input_shape, task_of(network), str(where))
    if own:
        raise InputError(f"{where} holds a built-in model, so it takes no other")
    return build_model(network.model, network.input_shape, task_of(network))
