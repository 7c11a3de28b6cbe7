"""Simulate parallel cluster schedulers that share one cell.

The public interface is the names below, and those that `conflict_sched.game`,
`conflict_sched.plotting` and `conflict_sched.workload` export. Everything else may change between
releases.
"""

import warnings

import lazy_loader

from conflict_sched.version import __version__ as __version__

# The names in `__init__.pyi` load on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Ray, Optuna and pooch import tqdm, which in a notebook asks for widgets that nothing here uses.
warnings.filterwarnings("ignore", "IProgress not found")
