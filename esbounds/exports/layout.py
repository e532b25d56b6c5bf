"""What an exported folder holds."""

from typing import Any

from esbounds.core.gaussian import Gaussian, Params
from esbounds.data.scaling import Scaling
from esbounds.documents import FORMAT
from esbounds.runs.manifest import NetworkRecord

DESCRIPTION = "network.json"
CHECKPOINT = "checkpoint"
CERTIFICATES = "certificates.json"


class Description(NetworkRecord):
    """`network.json`."""

    format: int = FORMAT
    predictor: str
    weights_hash: str
    sha256: str  # of the checkpoint's arrays
    files: dict[str, str]  # each one's SHA-256


def state_of(weights: Gaussian | Params, scaling: Scaling) -> dict[str, Any]:
    """The checkpoint's tree. A stochastic network's has `mean` and `scale` under `network`."""
    network = weights._asdict() if isinstance(weights, Gaussian) else weights
    return {"network": network, **scaling._asdict()}
