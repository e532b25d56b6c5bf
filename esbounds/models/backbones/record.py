"""What a run stores of its backbone, so that it can refuse another."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from esbounds.errors import InputError

_TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-3}  # of a unit vector's entries, for rounding


class Inputs(BaseModel):
    """What a backbone is given: texts, or images of one shape; and in what precision."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["text", "image"]
    shape: tuple[int, ...] | None = None
    white: Literal[1, 255] | None = None  # the value of a full pixel
    image_size: int | None = None  # in place of the model's own resizing and cropping
    precision: Literal["float32", "bfloat16"] = "float32"


class BackboneRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # on the hub, or an absolute path
    revision: str | None = None  # the commit that was loaded from the hub
    weights_sha256: str
    inputs: Inputs
    preprocessing: dict[str, Any]
    width: int
    probe: tuple[float, ...]  # some features of a fixed input, which show any other change

    def check_is(self, other: "BackboneRecord") -> None:
        """Refuses a backbone that computes other features. Its name and place may differ."""
        changed = [k for k, v in self.preprocessing.items() if other.preprocessing.get(k, v) != v]
        rounding = _TOLERANCES[self.inputs.precision]
        if other.weights_sha256 != self.weights_sha256:
            fault = "its weights have another hash"
        elif changed:
            fault = f"its preprocessing has another {changed[0]}"
        elif other.width != self.width or not np.allclose(other.probe, self.probe, 0, rounding):
            fault = "with the same weights it computes other features"
        else:
            return
        raise InputError(
            f"{other.name} is not the backbone that was trained with ({self.name}, "
            f"{self.weights_sha256[:12]}): {fault}. Give --backbone a copy of that one, or train "
            "again"
        )
