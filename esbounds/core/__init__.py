"""The engine: training a Gaussian posterior on any loss, and measuring that loss."""
