"""Every inequality as a plain function. Nothing here knows a network, a data set or a file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
