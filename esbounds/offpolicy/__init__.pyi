# The public names. Whatever is not listed here is private.
from .evaluation import Evaluation as Evaluation
from .fixed import evaluate as evaluate
from .learning.acting import action_probabilities as action_probabilities
from .learning.learn import learn as learn
from .mixture import certify_mixture as certify_mixture
from .reading import Log as Log
from .reading import load_contexts as load_contexts
from .reading import load_log as load_log
from .weighted import exact_variance_proxy as exact_variance_proxy
from .weighted import proposition_1_proxy as proposition_1_proxy
from .weighted import weight_sum_bound as weight_sum_bound
from .weighted import weighted_average_radius as weighted_average_radius
