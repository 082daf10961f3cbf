"""Kernel normalized cut and regularized Boltzmann machines, as pure JAX functions."""

from jaxunsup import affinity, deep, ncut, rbm
from jaxunsup.core.checkpoints import Checkpoint
from jaxunsup.core.devices import sharded
from jaxunsup.core.status import Status
from jaxunsup.core.storage import load, save
from jaxunsup.core.sweeps import Sweep, sweep

__all__ = [
    "Checkpoint",
    "Status",
    "Sweep",
    "affinity",
    "deep",
    "load",
    "ncut",
    "rbm",
    "save",
    "sharded",
    "sweep",
]
