"""A policy's value from logged actions and rewards: evaluating, selecting and learning."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
