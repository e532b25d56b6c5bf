# The public names. Whatever is not listed here is private.
from . import bounds as bounds
from . import offpolicy as offpolicy
from .bounds.method import Method as Method
from .certification import certify as certify
from .claims.certificate import Certificate as Certificate
from .claims.results import Certification as Certification
from .claims.verify import verify as verify
from .config import Config as Config
from .core.gaussian import Gaussian as Gaussian
from .core.head import BoundedHead as BoundedHead
from .core.pac_bayes import pac_bayes as pac_bayes
from .data.dataset import Dataset as Dataset
from .data.sources import load_data as load_data
from .errors import InputError as InputError
from .errors import TrainingDiverged as TrainingDiverged
from .errors import VerificationFailed as VerificationFailed
from .exports.read import load_network as load_network
from .exports.write import export as export
from .external.gibbs import certify_gibbs as certify_gibbs
from .external.linear import certify_linear as certify_linear
from .external.losses import certify_losses as certify_losses
from .external.posterior import certify_posterior as certify_posterior
from .models.own.given import OwnModel as OwnModel
from .networks.learning.importing import import_posterior as import_posterior
from .networks.learning.train import train as train
from .report.document.write import write_report as write_report
from .runs.run import Run as Run
from .runs.run import load_run as load_run
from .statistic.enumeration import FiniteSupport as FiniteSupport
from .statistic.radius import Concentration as Concentration
from .statistic.radius import concentration as concentration
from .sweeps.sweep import sweep as sweep

__version__: str
