"""Numbers in, number out. Nothing here knows a network, a data set or a file."""

from esbounds.bounds.checked import (
    bounded_loss_radius,
    efron_stein_grid_radius,
    efron_stein_radius,
    kl_inverse_lower,
    kl_inverse_upper,
    pac_bayes_kl,
)

__all__ = [
    "bounded_loss_radius",
    "efron_stein_grid_radius",
    "efron_stein_radius",
    "kl_inverse_lower",
    "kl_inverse_upper",
    "pac_bayes_kl",
]
