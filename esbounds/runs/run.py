"""A run, loaded whole and checked."""

import dataclasses
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.certificates.certificate import Declaration
from esbounds.common.arrays import Arrays, check_files, load_arrays, unflatten
from esbounds.common.config import Config
from esbounds.common.devices.layout import without_mesh
from esbounds.common.documents import hash_json, read_json
from esbounds.common.files import user_path
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.scaling import Scaling, constant_scaling
from esbounds.data.classes import has_labels
from esbounds.data.dataset import (
    Dataset,
    check_inputs_within,
    check_labels_below,
    check_targets_within,
    fingerprint,
)
from esbounds.data.sources import read_source
from esbounds.data.split import Split
from esbounds.data.tables.table import listed
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.backbones.features import through_backbone
from esbounds.models.own.given import OwnModel
from esbounds.models.own.wrapped import WrappedModel
from esbounds.runs.architecture import architecture_of
from esbounds.runs.folder import ARRAYS, SPLIT, settle
from esbounds.runs.manifest import Component, DataRecord, Manifest, read_manifest


@dataclass(frozen=True, eq=False)
class Run:
    """A prior and a posterior in a folder, with the record of what they were trained on.

    Programs can rely on `path`, `config`, `kind`, `status`, `history`, `labels`, `split`, `prior`,
    `posterior` and `predict`. The other members serve the rest of esbounds, and may change.
    """

    path: Path
    manifest: Manifest = field(repr=False)
    split: Split = field(repr=False)
    _arrays: dict[str, Arrays] = field(repr=False)
    own_model: OwnModel | None = field(default=None, repr=False)
    backbone_at: str | None = field(default=None, repr=False)  # if it has moved

    @property
    def config(self) -> Config:
        return self.manifest.config

    @property
    def kind(self) -> str:
        """`classifier`, `regressor` or `policy`."""
        return self.manifest.kind

    @property
    def status(self) -> str:
        """`finished`; `training` if it was interrupted; or `diverged`."""
        return self.manifest.status

    @property
    def history(self) -> dict[str, list[dict[str, float]]]:
        """For each stage of training, each epoch's mean metrics."""
        return self.manifest.history

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The names of the data's classes 0, 1, ..., if it gave any."""
        return self.data_record.labels

    @property
    def prior(self) -> Gaussian:
        return self._gaussian("prior")

    @property
    def posterior(self) -> Gaussian:
        return self._gaussian("posterior")

    def predict(
        self,
        x: Any,
        predictor: str | None = None,
        seed: int | None = None,
        *,
        probabilities: bool = False,
        quiet: bool = False,
    ) -> Any:
        """A certified predictor's label, action or value for each new input, as an array.

        Several targets give n × m values, in the order in which they were named.
        It says on standard error which certificate covers them.

        Args:
            x: a batch of raw inputs, a `Dataset` or a file. For a table, also a data frame or a
                dict of columns, in any order and with or without the target.
            predictor: as certificates name it, or `mean`, which has none. By default `stochastic`,
                which draws fresh weights for each input; `clipped` for a regression with a range;
                and `policy` for a policy, which samples its action.
            seed: repeats the draws, as for debugging. The certificates are about fresh ones.
            probabilities: also return each class's or action's, as n × K, from the same draws.
            quiet: do not say which certificate covers them.
        """
        from esbounds.runs.predictions.predict import certified_predictor, predict

        chosen = certified_predictor(self, predictor)
        return predict(chosen, x, seed, probabilities=probabilities, quiet=quiet)

    @property
    def data_record(self) -> DataRecord:
        """The source, fingerprint and shape of the data that it was trained on."""
        return self.manifest.data

    @property
    def components(self) -> dict[str, Component]:
        """Each stored tree's hash, and the parts of the split that it has seen."""
        return self.manifest.components

    @property
    def declared(self) -> Declaration | None:
        """What the user declared of a prior that esbounds did not draw."""
        return self.manifest.declared

    @functools.cached_property
    @without_mesh()
    def model(self) -> Architecture:
        """The network, as a function of a parameter tree."""
        return architecture_of(self.manifest.network, self.own_model, self.path)

    def with_model(self, model: Any) -> "Run":
        """This run with the code of the user's own model, which the folder does not hold."""
        if model is not None and not self.manifest.own_model:
            raise InputError(f"{self.path} holds a built-in model, so it takes no other")
        return dataclasses.replace(self, own_model=None if model is None else OwnModel.of(model))

    @property
    def is_imported(self) -> bool:
        """Whether `import_posterior` made it, from a prior and a posterior of the user's."""
        return self.declared == "imported"

    @property
    def has_learnt_prior(self) -> bool:
        """Whether the prior is a trained network, here or elsewhere, that has a hold-out bound."""
        return bool(self.components["prior"].saw) or self.declared == "unseen"

    @property
    def scaling(self) -> Scaling:
        """The map from raw inputs to the network's. It is part of the prior."""
        return self.restore("scaling", constant_scaling(self.data_record.input_shape))

    def examples(
        self, x: np.ndarray, y: Any, rows: np.ndarray, groups: np.ndarray | None = None
    ) -> Examples:
        """These rows of the data, as the network takes them."""
        x = self.data_record.inputs(x)
        return Examples(x, self.model.task.for_network(y), rows, self.scaling, groups)

    def unseen_rows(self) -> np.ndarray:
        """The examples that nothing outside the KL has read, by the components' own records."""
        components = self.components
        seen = [getattr(self.split, p) for c in ("prior", "scaling") for p in components[c].saw]
        everything = np.concatenate(self.split)  # but for rows whose label is no class
        return np.setdiff1d(everything, np.concatenate([everything[:0], *seen]))

    def checked_data(self, data: Dataset) -> Dataset:
        """The data, through any backbone. Refuses all but that which the run was trained on."""
        own = self.data_record
        if own.log:
            raise InputError(f"{self.path} holds a policy, which esbounds offpolicy learn trains")
        if not isinstance(data, Dataset):
            raise InputError(f"{self.path} needs a Dataset, and not {type(data).__name__}")
        if fingerprint(data) != own.fingerprint:
            form = f"shape {own.input_shape}"
            if own.columns:
                form = f"the columns {listed([column.name for column in own.columns])}"
            raise InputError(
                f"this is not the data that {self.path} was trained on: the fingerprint differs. "
                f"The run needs the same {own.examples:,} training examples of {form}, "
                f"in the same order{' and groups' * bool(self.config.data.group)}"
                + (f"; they came from {own.source}" if own.source else "")
            )
        if own.labels and data.labels and not has_labels(data, own.labels, own.class_numbers):
            raise InputError(
                f"{self.path} has the labels {listed(own.labels)}, and not {listed(data.labels)}"
            )
        data = through_backbone(data, own.backbone, self.backbone_at)
        if input_range := self.config.data.input_range:
            check_inputs_within(data, input_range)
        if target_range := self.config.data.target_range:
            check_targets_within(data, target_range)
        elif own.classes and not own.class_numbers:
            check_labels_below(data, own.classes)
        return data

    def _gaussian(self, name: str) -> Gaussian:
        return self.restore(name, self._shapes)

    @functools.cached_property
    @without_mesh()
    def _shapes(self) -> Gaussian:
        return self.model.shapes()

    def restore(self, name: str, template: Any) -> Any:
        """A stored component, as a tree of the template's structure."""
        if name not in self._arrays:
            raise InputError(f"{self.path} has no {name}: its training stopped before that")
        if isinstance(template, Gaussian):
            template = template.as_stored(self._arrays[name])
        return unflatten(self._arrays[name], template, f"the {name} in {self.path}")


@without_mesh()
def load_run(
    path: str | os.PathLike[str], *, model: Any = None, backbone: str | None = None
) -> Run:
    """Open a run folder, and check every array in it against its recorded hash.

    It never imports code. To use the weights of a run of your own model, give that `model` again.
    `backbone` is where the run's backbone is now, if it has moved.
    """
    folder = user_path(path).absolute()
    settle(folder)
    manifest = read_manifest(folder)
    if not manifest.components:
        raise InputError(
            f"{folder} was interrupted before its first checkpoint; use train --resume, or if it "
            "was an import, run import-posterior again"
        )
    if backbone is not None and not manifest.data.backbone:
        raise InputError(f"{folder} has no backbone, so it takes none")
    rows = read_json(folder / SPLIT)
    if hash_json(rows) != manifest.split.sha256:
        raise InputError(
            f"{folder / SPLIT} does not match its recorded hash, so it was changed after "
            "training; restore it from a copy, or train again"
        )
    split = Split(**{part: np.array(rows[part], np.int64) for part in Split._fields})
    arrays = {}
    for name, component in manifest.components.items():
        stored = folder / ARRAYS / component.folder
        # It is thrice the size of the weights, and only further training reads it.
        if name == "optimiser" and manifest.status == "finished" and component.files:
            check_files(stored, component.files)
        else:
            arrays[name] = load_arrays(stored, component.sha256, component.files)
    return Run(folder, manifest, split, arrays, backbone_at=backbone).with_model(model)


def read_as_stored(source: str, manifest: Manifest) -> Dataset:
    """The data at `source`, read as it was for this run."""
    return read_source(source, manifest.config.data, manifest.data.columns)


def check_own_code(run: Run) -> None:
    """Refuses an undeclared callback, as training does: a stored run is given its code anew."""
    model, shape = run.model, run.data_record.input_shape
    if isinstance(model, WrappedModel) and not run.declared and (call := model.callback(shape)):
        raise InputError(
            f"the model's {call} may hide weights that saw these examples, and {run.path} has no "
            "declaration about them; train again with declare='unseen' (--declare unseen)"
        )
