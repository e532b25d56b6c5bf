"""PAC-Bayes risk certificates for neural networks, in JAX.

`__init__.pyi` lists the public names. Each loads on first use, since JAX takes seconds to import.
"""

from importlib import metadata

import lazy_loader

__version__ = metadata.version(__name__)
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
