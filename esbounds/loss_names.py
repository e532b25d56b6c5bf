"""The built-in losses by name, apart from their JAX code, which configs and `verify` never load."""

from esbounds.bounds.method import LossKind

ZERO_ONE = "zero-one"
REWARD = "reward"
CROSS_ENTROPY = "cross-entropy"
BOUNDED_CROSS_ENTROPY = "bounded-cross-entropy"
SQUARED = "squared"
ABSOLUTE = "absolute"
OUTSIDE_TOLERANCE = "outside-tolerance"
BINARY = (ZERO_ONE, OUTSIDE_TOLERANCE)  # each value is 0 or 1
# These are only trained on. Certificates name the predictor, and the plain loss.
SMOOTH_ZERO_ONE = "smooth-zero-one"
SMOOTHED_CROSS_ENTROPY = "smoothed-cross-entropy"
CLIPPED_SQUARED = "clipped-squared"
SMOOTH_TOLERANCE = "smooth-tolerance"
FOR_TRAINING = (SMOOTH_ZERO_ONE, SMOOTHED_CROSS_ENTROPY, CLIPPED_SQUARED, SMOOTH_TOLERANCE)
CLIPPED = "-clipped"  # ends the name of min(ℓ, loss_bound)

KINDS: dict[str, LossKind] = {
    CROSS_ENTROPY: "enveloped",
    SQUARED: "enveloped",
    ZERO_ONE: "bounded",
    BOUNDED_CROSS_ENTROPY: "bounded",
    OUTSIDE_TOLERANCE: "bounded",
    SMOOTH_ZERO_ONE: "bounded",
    SMOOTH_TOLERANCE: "bounded",
    SMOOTHED_CROSS_ENTROPY: "enveloped",  # with no tail above the clip
    CLIPPED_SQUARED: "enveloped",
}
