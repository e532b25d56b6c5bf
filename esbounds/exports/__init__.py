"""A certified deterministic network, as a Flax NNX checkpoint with its certificates beside it."""
