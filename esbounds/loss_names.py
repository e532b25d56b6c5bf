"""The built-in losses by name, apart from their JAX code, which configs and `verify` never load."""

from esbounds.bounds.method import LossKind

ZERO_ONE = "zero-one"
REWARD = "reward"
SMOOTH_ZERO_ONE = "smooth-zero-one"
CROSS_ENTROPY = "cross-entropy"
BOUNDED_CROSS_ENTROPY = "bounded-cross-entropy"
SQUARED = "squared"
CLIPPED = "-clipped"  # ends the name of min(ℓ, loss_bound)

KINDS: dict[str, LossKind] = {
    CROSS_ENTROPY: "enveloped",
    SQUARED: "enveloped",
    ZERO_ONE: "bounded",
    BOUNDED_CROSS_ENTROPY: "bounded",
    SMOOTH_ZERO_ONE: "bounded",
}
