"""Numbers in, number out. Nothing here knows a network, a data set or a file."""

from esbounds.bounds.checked.classical import (
    catoni,
    mcallester,
    pac_bayes_kl,
    pac_bayes_kl_any_n,
    pac_bayes_lambda,
    pac_bayes_quadratic,
    refined_pinsker,
    unexpected_bernstein,
)
from esbounds.bounds.checked.derandomized import (
    gibbs_posterior_bound,
    linear_margin_bound,
    majority_vote_bound,
    margin_cube_bound,
    margin_gaussian_bound,
    single_draw_bound,
)
from esbounds.bounds.checked.efron_stein import (
    bounded_loss_radius,
    efron_stein_grid_radius,
    efron_stein_radius,
    efron_stein_y_free_radius,
    statistic_y_free_radius,
    y_grid,
)
from esbounds.bounds.checked.means import (
    clopper_pearson,
    hold_out,
    kl_inverse_lower,
    kl_inverse_upper,
    mcdiarmid_radius,
    monte_carlo_bernstein,
    monte_carlo_kl,
)
from esbounds.bounds.checked.unbounded import (
    cross_entropy_tails,
    declared_moment_bound,
    enveloped_loss_bound,
    squared_loss_tails,
)

__all__ = [
    "bounded_loss_radius",
    "catoni",
    "clopper_pearson",
    "cross_entropy_tails",
    "declared_moment_bound",
    "efron_stein_grid_radius",
    "efron_stein_radius",
    "efron_stein_y_free_radius",
    "enveloped_loss_bound",
    "gibbs_posterior_bound",
    "hold_out",
    "kl_inverse_lower",
    "kl_inverse_upper",
    "linear_margin_bound",
    "majority_vote_bound",
    "margin_cube_bound",
    "margin_gaussian_bound",
    "mcallester",
    "mcdiarmid_radius",
    "monte_carlo_bernstein",
    "monte_carlo_kl",
    "pac_bayes_kl",
    "pac_bayes_kl_any_n",
    "pac_bayes_lambda",
    "pac_bayes_quadratic",
    "refined_pinsker",
    "single_draw_bound",
    "squared_loss_tails",
    "statistic_y_free_radius",
    "unexpected_bernstein",
    "y_grid",
]
