"""What a sweep's list keeps of a user's model, whose code is as much the prior as a setting is."""

from pydantic import BaseModel, ConfigDict

from esbounds.errors import InputError
from esbounds.models.own.binding import rebind
from esbounds.models.own.given import OwnModel
from esbounds.models.own.probe import Probe, agree, probe_training, probe_weights, tolerance_of
from esbounds.models.own.record import OwnRecord
from esbounds.models.own.wrapped import WrappedModel
from esbounds.runs.architecture import task_of
from esbounds.training.setup import Setup


class ListedModel(BaseModel):
    """The figures by which a row knows its model again, before it has a run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    record: OwnRecord
    declared: str | None
    initial_weights: list[Probe]  # one for each array
    training: list[Probe]  # empty under a data-free prior, which has no training mode


def listed_model(setup: Setup) -> ListedModel | None:
    if not isinstance(model := setup.model, WrappedModel):
        return None
    prior, is_learnt = setup.components["prior"].tree, setup.config.prior.fraction > 0
    return ListedModel(
        record=setup.manifest_fields["own_model"],
        declared=setup.manifest_fields["declared"],
        initial_weights=probe_weights(prior.mean),
        training=probe_training(model, prior, setup.data.input_shape) if is_learnt else [],
    )


def check_same_model(then: ListedModel, given: OwnModel, setup: Setup) -> None:
    """Refuses another model, since the rows still to train would then be priors off the list."""
    now, shape = listed_model(setup), setup.data.input_shape
    assert now
    if (now.record.stochastic, now.record.radius) != (then.record.stochastic, then.record.radius):
        raise _begun_with("other stochastic parameters or another head")
    if now.declared != then.declared:
        raise _begun_with(f"declare = {then.declared!r}")
    model = rebind(
        given, then.record, shape, task_of(setup.data.network(setup.config)), "the sweep"
    )
    tolerance = tolerance_of(model, shape)
    for new, old, difference in [
        (now.initial_weights, then.initial_weights, "other initial weights"),
        (now.training, then.training, "another training mode, such as another dropout rate"),
    ]:
        if not all(agree(a, b, tolerance) for a, b in zip(new, old, strict=True)):
            raise _begun_with(difference)


def _begun_with(difference: str) -> InputError:
    return InputError(
        f"the sweep was begun with {difference}; give the model as it was, or another --out"
    )
