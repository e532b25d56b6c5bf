"""Every inequality as a plain function. Nothing here knows a network, a data set or a file.

Start with `corollary_1`, `theorem_5`, `pac_bayes_kl` and `betting`. Any number may be a NumPy
array, so that a bound can be plotted against n.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
