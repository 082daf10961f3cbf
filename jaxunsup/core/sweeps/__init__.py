"""Sweeps of a pure function over a grid of hyper-parameters and many restarts."""

from jaxunsup.core.sweeps.results import Sweep
from jaxunsup.core.sweeps.running import sweep

__all__ = ["Sweep", "sweep"]
