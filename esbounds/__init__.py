"""PAC-Bayes risk certificates for neural networks, in JAX.

Whatever is not in an `__all__` is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esbounds import bounds, offpolicy
    from esbounds.certification import certify
    from esbounds.claims.certificate import Certificate
    from esbounds.claims.results import Certification
    from esbounds.claims.verify import verify
    from esbounds.config import Config
    from esbounds.data.dataset import Dataset
    from esbounds.data.sources import load_data
    from esbounds.errors import InputError, TrainingDiverged, VerificationFailed
    from esbounds.exports.read import load_network
    from esbounds.exports.write import export
    from esbounds.external.gibbs import certify_gibbs
    from esbounds.external.linear import certify_linear
    from esbounds.external.losses import certify_losses
    from esbounds.models.own.given import OwnModel
    from esbounds.report.document.write import write_report
    from esbounds.runs.run import Run, load_run
    from esbounds.statistic.enumeration import FiniteSupport
    from esbounds.statistic.radius import Concentration, concentration
    from esbounds.training.train import train

__all__ = [
    "Certificate",
    "Certification",
    "Concentration",
    "Config",
    "Dataset",
    "FiniteSupport",
    "InputError",
    "OwnModel",
    "Run",
    "TrainingDiverged",
    "VerificationFailed",
    "bounds",
    "certify",
    "certify_gibbs",
    "certify_linear",
    "certify_losses",
    "concentration",
    "export",
    "load_data",
    "load_network",
    "load_run",
    "offpolicy",
    "train",
    "verify",
    "write_report",
]

# Names load on first use, because JAX takes seconds and --help and verify do not need it.
_HOMES = {
    "Certificate": "claims.certificate",
    "Certification": "claims.results",
    "Concentration": "statistic.radius",
    "Config": "config",
    "Dataset": "data.dataset",
    "FiniteSupport": "statistic.enumeration",
    "InputError": "errors",
    "OwnModel": "models.own.given",
    "Run": "runs.run",
    "TrainingDiverged": "errors",
    "VerificationFailed": "errors",
    "certify": "certification",
    "concentration": "statistic.radius",
    "certify_gibbs": "external.gibbs",
    "certify_linear": "external.linear",
    "certify_losses": "external.losses",
    "export": "exports.write",
    "load_network": "exports.read",
    "load_data": "data.sources",
    "load_run": "runs.run",
    "train": "training.train",
    "verify": "claims.verify",
    "write_report": "report.document.write",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("bounds", "offpolicy"):
            return importlib.import_module(f"esbounds.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("esbounds")
        if name in _HOMES:
            return getattr(importlib.import_module(f"esbounds.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'esbounds' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
