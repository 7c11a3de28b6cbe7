"""Workloads: read from a trace, built from pandas tables, or generated."""

import lazy_loader

# The names in `__init__.pyi` load on first use, so a scenario is checked without pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
