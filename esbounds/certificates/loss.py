"""`Loss`: everything about one loss, from how it is computed to what its bounds assume."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from esbounds.bounds import efron_stein, grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.clips import declared_clip, enveloped_clip
from esbounds.bounds.envelope import CrossEntropyEnvelope, Envelope, SquaredEnvelope
from esbounds.bounds.method import LossKind
from esbounds.bounds.numerics import round_up
from esbounds.certificates.assumptions import Assumption, declared, standing
from esbounds.certificates.certificate import (
    Grid,
    Inputs,
    NonNegative,
    Positive,
    Probability,
    Units,
    required,
)
from esbounds.common.ranges import TargetRange
from esbounds.errors import InputError

# The names of the built-in losses. They are labels, and no bound depends on one.
ZERO_ONE = "zero-one"
CROSS_ENTROPY = "cross-entropy"
BOUNDED_CROSS_ENTROPY = "bounded-cross-entropy"
SQUARED = "squared"
ABSOLUTE = "absolute"
OUTSIDE_TOLERANCE = "outside-tolerance"
REWARD = "reward"
CUSTOM = "custom"
CLIPPED = "-clipped"  # ends the name of min(ℓ, loss_bound)
UNCLIPPED = 1e30  # the `limit` of an unbounded loss that is only measured, and not bounded

Ends = Annotated[list[float], Field(min_length=2, max_length=2)]
_UNRECORDED = Field(exclude=True)


class Clip(Inputs):
    """The value b at which an unbounded loss is cut off for measuring, and any envelope."""

    value: Positive
    grid: list[Positive]  # that b was chosen from
    mean_gap: NonNegative | None = None
    spread: Positive | None = None
    classes: Annotated[int, Field(ge=2)] | None = None  # None for a squared error's envelope


class Loss(Inputs):
    """One loss, with all that is known of it before it is measured.

    Its size is known in one of four ways. It has a `limit`; or a `clip` with an envelope; or a
    declared `second_moment`; or else it lies in [0, 1], once any `loss_range` is scaled to that.
    A certificate records every field but the first four.
    """

    name: Annotated[str, _UNRECORDED]
    of: Annotated[Any, _UNRECORDED] = None  # its function of one example's outputs and target
    scale: Annotated[float, _UNRECORDED] = 1.0  # turns what `of` gives into the user's units
    is_exact: Annotated[bool, _UNRECORDED] = False  # `of` takes unscaled targets, in float64

    trivial: Positive  # the bound that holds with no data
    unit: Positive | None = None  # its usual size, if not 1, which places the grid of y
    binary: Literal[True] | None = None  # it is 0 or 1
    limit: Positive | None = None
    clip: Clip | None = None

    # What the user declared.
    loss_range: Ends | None = None
    loss_bound: Positive | None = None
    second_moment: Positive | None = None
    targets_within: Ends | None = None
    envelope_declared: Literal[True] | None = None  # we cannot see that it is the head's loss

    # Its own parameters, each with any grid that it was chosen from.
    predictions_clipped: Literal[True] | None = None
    p_min: Probability | None = None
    smoothing: Probability | None = None
    smoothing_grid: Grid | None = None
    trained_for: Literal[True] | None = None  # the smoothed predictor was the objective's
    tolerance: Positive | None = None  # the loss is whether `of` gives more than this
    tolerance_grid: Grid | None = None

    @property
    def kind(self) -> LossKind:
        """Which methods suit it. A limit is an envelope with no tail."""
        if self.second_moment:
            return "declared"
        return "enveloped" if self.limit or self.clip else "bounded"

    @property
    def ceiling(self) -> float:
        """The most that it can be."""
        return 1.0 if self.kind == "bounded" else self.limit or math.inf

    @property
    def top(self) -> float:
        """The most that a measured value can be: the clip b, or else the ceiling."""
        return self.clip.value if self.clip else self.ceiling

    @property
    def tails(self) -> tuple[float, float]:
        """τ₁(b) and τ₂(b): the most that the clip hides of the mean loss, and of its square."""
        if self.clip is None:
            return 0.0, 0.0
        if self.second_moment:
            return efron_stein.declared_tail(self.second_moment, self.top), self.second_moment
        return self.envelope.tails(self.top)

    @property
    def envelope(self) -> Envelope:
        clip = required(self.clip, "inputs.clip")
        mean_gap = required(clip.mean_gap, "inputs.clip.mean_gap")
        spread = required(clip.spread, "inputs.clip.spread")
        if clip.classes is None:
            return SquaredEnvelope(mean_gap, spread)
        return CrossEntropyEnvelope(clip.classes, mean_gap, spread)

    @property
    def units(self) -> Units:
        return Units.declared(self.loss_range, "inputs.loss_range")

    @property
    def choices(self) -> int:
        """How many losses it was chosen from. Every event pays for them all."""
        count = 1
        for name in ("smoothing", "tolerance"):
            if getattr(self, name) not in (grid := getattr(self, f"{name}_grid") or [None]):
                raise InputError(f"{name} is not in {name}_grid")
            count *= len(grid)
        return count

    def assumptions(self, group: str | None) -> list[Assumption]:
        """In groups it is measured one row at a time, so what is declared must hold for a row."""
        found, of_a_row = [], f"a random row of a new {group}" if group else None
        if size := self._declared_size(of_a_row):
            what = "loss" if self.name == CUSTOM else f"{self.name} loss"
            what += " of a single row" * bool(group)
            found.append(declared(f"the {what} was fixed without these examples, and {size}."))
        if self.predictions_clipped:
            found.append(standing(f"The predictions are clipped to {self.targets_within}."))
        if ends := self.targets_within:
            found.append(declared(f"every target of that distribution lies in {ends}."))
        for name in ("smoothing", "tolerance"):
            if grid := getattr(self, f"{name}_grid"):
                chosen = f"is from a list of {len(grid)} that no certification example shaped"
                found.append(standing(f"The {name} {chosen}."))
        return found

    def _declared_size(self, of_a_row: str | None) -> str | None:
        each = "row" if of_a_row else "example"
        if self.loss_range and self.binary:
            return f"is 0 or 1 for every {each} that can occur"
        if self.loss_range:
            return f"lies in {self.loss_range} for every {each} and weights that can occur"
        if self.loss_bound:
            return f"so was the bound of {self.loss_bound!r} that cuts it off; it is never negative"
        if self.second_moment:
            return (
                "is never negative, and its square has a mean of at most "
                f"{self.second_moment!r} over {of_a_row or 'new examples'} and this "
                "predictor's weights"
            )
        if self.envelope_declared:
            return "is the bounded head's cross-entropy or squared error, or an average of such"
        return None

    def but(self, **changes: Any) -> "Loss":
        return self.model_copy(update=changes)

    def clipped_for(self, *, kl: float, n: int, draws: int) -> "Loss":
        """The loss, with the clip that suits these sizes if its second moment is declared."""
        if not self.second_moment:
            return self
        with np.errstate(over="ignore"):  # an absurd KL is refused when the bound is computed
            value = declared_clip(self.second_moment, kl=kl, n=n, draws=draws)
        return self.but(clip=Clip(value=value, grid=list(grids.WIDE_CLIPS)))

    def under(self, envelope: Envelope, grid: Sequence[float], *, kl: float, n: int) -> "Loss":
        """The loss, clipped where little of its tail is left. The envelope is of it over `unit`."""
        unit, shape = self.unit or 1.0, (float(envelope.mean_gap), float(envelope.spread))
        if isinstance(envelope, SquaredEnvelope):
            shape = round_up(shape[0] * math.sqrt(unit)), round_up(shape[1] * math.sqrt(unit))
        clip = Clip(
            value=enveloped_clip(envelope, grid, kl=kl, n=n) * unit,
            grid=[value * unit for value in grid],
            mean_gap=shape[0],
            spread=shape[1],
            classes=envelope.classes if isinstance(envelope, CrossEntropyEnvelope) else None,
        )
        return self.but(clip=clip, limit=None)

    def measured_values(self, values: np.ndarray) -> np.ndarray:
        """What `of` gave, as the values in [0, `top`] whose means the bounds take."""
        if self.tolerance:
            return (values > self.tolerance).astype(float)
        low, high, _ = self.units
        return ((self.scale * values - low) / (high - low)).clip(0, self.top)


def declared_loss(
    name: str, *, loss_range: Any = None, loss_bound: Any = None, second_moment: Any = None
) -> Loss:
    """A loss of the user's, whose size is declared by one of these. By default it is in [0, 1]."""
    if second_moment is not None:
        moment = check.magnitude("second_moment", second_moment)
        return Loss(name=name, second_moment=moment, trivial=math.sqrt(moment))  # by Jensen
    if loss_bound is not None:
        most = check.magnitude("loss_bound", loss_bound)
        return Loss(name=name + CLIPPED, loss_bound=most, limit=most, unit=most, trivial=most)
    ends = TargetRange.checked((0, 1) if loss_range is None else loss_range, "loss_range")
    return Loss(name=name, loss_range=list(ends), trivial=1.0)


def only_one(**given: Any) -> str | None:
    """The name of the one argument that tells a loss's size, if any was given."""
    names = [name for name, value in given.items() if value is not None]
    if len(names) > 1:
        raise InputError(f"give {names[0]} or {names[1]}, not both")
    return names[0] if names else None


def error_rate(classes: int) -> Loss:
    """The 0-1 loss. Guessing one of the classes at random gives its trivial value."""
    return Loss(name=ZERO_ONE, binary=True, trivial=1 - 1 / classes)
