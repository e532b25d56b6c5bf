# The public names. Whatever is not listed here is private.
from . import bounds as bounds
from . import offpolicy as offpolicy
from .bounds.method import Method as Method
from .certificates.certificate import Certificate as Certificate
from .certificates.results import Certification as Certification
from .certificates.verify import verify as verify
from .common.config import Config as Config
from .core.gaussian import Gaussian as Gaussian
from .core.head import BoundedHead as BoundedHead
from .core.pac_bayes import pac_bayes as pac_bayes
from .core.statistic.proxy import FiniteSupport as FiniteSupport
from .core.statistic.radius import Concentration as Concentration
from .core.statistic.radius import concentration as concentration
from .data.dataset import Dataset as Dataset
from .data.sources import load_data as load_data
from .errors import InputError as InputError
from .errors import TrainingDiverged as TrainingDiverged
from .errors import VerificationFailed as VerificationFailed
from .models.own.given import OwnModel as OwnModel
from .report.document.write import write_report as write_report
from .runs.exports import load_network as load_network
from .runs.run import Run as Run
from .runs.run import load_run as load_run
from .training.networks.importing import import_posterior as import_posterior
from .training.networks.train import train as train
from .workflows.certify import certify as certify
from .workflows.export import export as export
from .workflows.external.gibbs import certify_gibbs as certify_gibbs
from .workflows.external.linear import certify_linear as certify_linear
from .workflows.external.losses import certify_losses as certify_losses
from .workflows.posterior import certify_posterior as certify_posterior
from .workflows.sweeps.sweep import sweep as sweep

__version__: str
