"""Predictors and losses that are bounded by construction, and so need no envelope."""

import math
from typing import Literal

from esbounds.claims.assumptions import Assumption, declared, standing
from esbounds.claims.certificate import Grid, Positive, Probability, required
from esbounds.claims.claim import UNKNOWN
from esbounds.claims.prior import PriorInputs
from esbounds.errors import InputError
from esbounds.loss_names import ABSOLUTE, CROSS_ENTROPY, OUTSIDE_TOLERANCE, SQUARED
from esbounds.targets import TargetRange

# A regression's deterministic networks are certified with their predictions clipped, too.
_CLIPPED = ("clipped", "prior-mean", "single-draw")
_POWERS = {SQUARED: 2, ABSOLUTE: 1}


class LimitInputs(PriorInputs):
    """Any α or tolerance, with the grid that it was chosen from."""

    smoothing: Probability | None = None
    smoothing_grid: Grid | None = None
    trained_for: Literal[True] | None = None  # the smoothed predictor was the objective's
    tolerance: Positive | None = None
    tolerance_grid: Grid | None = None

    @property
    def choices(self) -> int:
        """How many priors and losses it was chosen from. Every event pays for them all."""
        count = self.priors
        for name in ("smoothing", "tolerance"):
            if getattr(self, name) not in (grid := getattr(self, f"{name}_grid") or [None]):
                raise InputError(f"{name} is not in {name}_grid")
            count *= len(grid)
        return count

    def limit(self, predictor: str, loss: str) -> float | None:
        """The most that a smoothed or clipped predictor's loss can be, or None for any other."""
        if predictor == "smoothed":
            classes = required(self.classes, "inputs.classes")
            return math.log(classes / required(self.smoothing, "inputs.smoothing"))
        if predictor in _CLIPPED and loss in _POWERS:
            return 2 ** _POWERS[loss] * self.of_the_middle(loss)
        return None

    def of_the_middle(self, loss: str) -> float:
        """The most that predicting the middle of the range can lose."""
        ends = required(self.target_range, "inputs.target_range")
        return TargetRange.checked(ends).half ** _POWERS[loss]

    def limit_assumptions(self, predictor: str, loss: str) -> list[Assumption]:
        if loss == OUTSIDE_TOLERANCE:
            return [_chosen("tolerance", self.tolerance_grid)]
        if self.smoothing:
            return [_chosen("smoothing", self.smoothing_grid)]
        if loss in _POWERS:
            ends = required(self.target_range, "inputs.target_range")
            clipped = standing(f"The network's predictions are clipped to {ends}.")
            within = declared(f"every target of that distribution lies in {ends}.")
            return [clipped, within] if predictor in _CLIPPED else [within]
        return []

    def check_limits(self, predictor: str, loss: str) -> None:
        if [self.classes, self.target_range, self.regression].count(None) != 2:
            raise InputError("inputs must hold either classes or target_range, or else regression")
        losses = {"smoothed": [CROSS_ENTROPY], "clipped": [*_POWERS]}.get(predictor, [loss])
        if loss not in losses or (loss == OUTSIDE_TOLERANCE and self.classes):
            raise InputError(UNKNOWN)
        if (predictor == "smoothed") != bool(self.smoothing or self.trained_for):
            raise InputError("only the smoothed predictor has a smoothing, and it needs one")
        if (loss == OUTSIDE_TOLERANCE) != bool(self.tolerance):
            raise InputError(f"only the {OUTSIDE_TOLERANCE} loss has a tolerance, and it needs one")


def _chosen(name: str, grid: list[float] | None) -> Assumption:
    size = len(required(grid, f"inputs.{name}_grid"))
    return standing(f"The {name} is from a list of {size} that no certification example shaped.")
