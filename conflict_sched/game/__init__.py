"""The conflict model, costs, solvers and empirical games."""

import lazy_loader

# The names in `__init__.pyi` load on first use: the finite-game solver needs no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
