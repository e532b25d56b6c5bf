"""`Provenance`: what a certificate says of where its examples and its prior came from."""

import math
from typing import Annotated, Literal

from pydantic import Field

from esbounds.bounds.numerics import round_up
from esbounds.certificates.assumptions import (
    Assumption,
    adaptive_search,
    declared,
    fixed_among,
    independent_examples,
    of_repeats,
    standing,
)
from esbounds.certificates.certificate import Count, Declaration, Grid, Inputs, Positive
from esbounds.errors import InputError

_DECLARATIONS = {
    "unseen": "the weights that were given for the prior, with its batch statistics and any arrays "
    "in its code, were made and chosen without the certification examples.",
    "initial": "the weights that were given for the prior are training's initial ones, drawn "
    "without the certification examples and not chosen among several.",
    "imported": "the prior's means and scales, the architecture and any scaling of the inputs were "
    "fixed without the certification examples.",
    "given": "the prior's means and scales, and every array and constant in the loss's code, were "
    "fixed without these examples.",
    "outside": "the very posterior that the weights were drawn from has at most the stated KL from "
    "its prior. That prior, with every number that affects a loss and is not in the KL, was fixed "
    "without these examples.",
    "outside-model": "the model, with every number that affects a loss, was fixed without these "
    "examples. They took no part in training it, tuning it or stopping it.",
}
# Where another framework measured the losses, we cannot see how.
_OF_MEASURING = {
    "outside": "the weight draws, as they are labelled, are independent, and took no part in "
    "training or choosing the posterior. Their number and their examples were fixed before "
    "drawing, no loss was dropped, and each depends only on its own example and draw.",
    "outside-model": "the number of examples was fixed beforehand, each has one loss, none was "
    "dropped, and each loss depends only on its own example.",
}
_COMPRESSED = (
    "these are the losses of a model that is decoded from {:,} bits. Those hold all that was "
    "fitted on these examples. The decoder, the architecture and any starting weights were fixed "
    "without them."
)
_BACKBONE = declared(
    "the pretrained backbone never saw the certification examples, and was chosen without them."
)
_OWN_CODE = Assumption(
    "unchecked",
    "The model's code and its initialiser hold nothing that came from the certification examples.",
)
_ALONE = standing("An example's loss is the value that it gets in a batch of its own.")
_SCALES = standing(
    "The prior's groups of weights, and the grid of their scales, were fixed without the "
    "certification examples."
)
_SEVERAL = standing(
    "An example's squared or absolute error is the mean over its targets. It is outside a "
    "tolerance if any of its targets is, and unlabelled if it lacks any."
)
_LABELLED = standing(
    "The risk is about labelled rows. Those with no target were left out, and may differ."
)
_OF_THE_PRIORS_LABELS = standing(
    "The risk is about rows whose label occurs in the prior's part. Any with another label are "
    "left out, and the network never predicts theirs."
)
_NO_OTHER_LABEL = declared(
    "no label can occur but those in the sample, from which the data-free prior took its classes. "
    "Giving data.classes or data.labels makes this needless."
)
KINDS_OF_COLUMN = Assumption(
    "unchecked",
    "What each column holds (classes, a quantity, dates or categories), and how it is written, is "
    "a fact about the table's source, though it was read off the whole sample.",
)
_OF_THE_SCALE = {"prior_scales", "prior_scale_grid"}


class Provenance(Inputs):
    """Which examples the risk is about, and how the prior was chosen."""

    classes: Annotated[int, Field(ge=2)] | None = None
    positive_classes: list[int] | None = None
    target_range: list[float] | None = None
    regression: Literal[True] | None = None  # with no range
    targets: Annotated[int, Field(ge=2)] | None = None  # if there are several
    priors_tried: Count
    adaptive_search: Literal[True] | None = None
    prior_scales: Annotated[list[Positive], Field(min_length=1)] | None = None  # one for each group
    prior_scale_grid: Grid | None = None
    prior_declared: Declaration | Literal["given", "outside", "outside-model"] | None = None
    own_model: Literal[True] | None = None
    repeats: Literal["independent", "drop"] | None = None
    group: Annotated[str, Field(min_length=1)] | None = None  # what the rows of one example share
    code_bits: Count | None = None  # the length of a compressed model
    unlabelled_rows: Count | None = None
    classes_from_prior: Literal[True] | None = None
    classes_counted_in: Literal["prior", "sample"] | None = None  # if they were not declared
    rows_of_other_labels: Count | None = None
    columns_from_sample: Literal[True] | None = None
    backbone: str | None = None  # the SHA-256 of its weights

    @property
    def priors(self) -> int:
        """How many priors share δ. One scale for the whole network is among them."""
        return self.priors_tried * (self._scale_choices if len(self.prior_scales or ()) == 1 else 1)

    @property
    def nats(self) -> float:
        """What the scales of several groups add to a KL. As a divisor of δ it would underflow."""
        nats = (groups := len(self.prior_scales or ())) * math.log(self._scale_choices)
        return round_up(nats) if nats and groups > 1 else 0.0

    @property
    def code_nats(self) -> float:
        """What a compressed model pays. A code of plain length B must say where it ends."""
        bits = self.code_bits
        return round_up((bits + 2 * math.log2(bits + 1)) * math.log(2)) if bits else 0.0

    @property
    def allows_binomial(self) -> bool:
        """A group's 0-1 loss is a fraction, and a compressed model's part of δ would underflow."""
        return not (self.group or self.code_bits)

    @property
    def _scale_choices(self) -> int:
        scales, grid = self.prior_scales or (), self.prior_scale_grid or ()
        if not set(scales) <= set(grid) or (grid and not scales):
            raise InputError("prior_scales are not in prior_scale_grid")
        return len(grid) or 1

    @property
    def assumptions(self) -> list[Assumption]:
        labels = f", whose labels are 0 to {self.classes - 1}" if self.classes else ""
        if positive := self.positive_classes:
            labels = f", whose labels are 1 for the classes {positive} and 0 otherwise"
        what = "model" if self.prior_declared == "outside-model" else "prior"
        words = [texts.get(self.prior_declared or "") for texts in (_DECLARATIONS, _OF_MEASURING)]
        if self.code_bits:
            what, words[0] = "decoder", _COMPRESSED.format(self.code_bits)
        chosen = f"The {what} {fixed_among(self.priors)} without the certification examples."
        return [
            independent_examples(labels, self.group),
            adaptive_search(self.priors) if self.adaptive_search else standing(chosen),
            *([_SCALES] if self.nats else []),
            *map(declared, filter(None, words)),
            *([_ALONE] if self.prior_declared == "given" else []),
            *of_repeats(self.repeats),
            *([_NO_OTHER_LABEL] if self.classes_counted_in == "sample" else []),
            *([_BACKBONE] if self.backbone else []),
            *([_OWN_CODE] if self.own_model else []),
            *([_SEVERAL] if self.targets else []),
            *([_LABELLED] if self.unlabelled_rows else []),
            *([_OF_THE_PRIORS_LABELS] if self.classes_from_prior else []),
            *([KINDS_OF_COLUMN] if self.columns_from_sample else []),
        ]

    @property
    def is_of_a_run(self) -> bool:
        """Whether a config set the grids, and esbounds knows the model's layers."""
        return self.prior_declared not in ("given", "outside", "outside-model")

    def facts(self, *, uses_kl: bool) -> dict[str, object]:
        """The values that a run's certificates share. Only a KL depends on the chosen scale."""
        facts = {key: getattr(self, key) for key in Provenance.model_fields}
        return {key: value for key, value in facts.items() if uses_kl or key not in _OF_THE_SCALE}
