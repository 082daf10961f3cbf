"""Kernel normalized cut and regularized Boltzmann machines, as pure JAX functions."""

import importlib
from types import ModuleType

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


def __getattr__(name: str) -> ModuleType:
    """The modules that need an extra load when they are first used."""
    if name not in ("estimators", "plot"):
        raise AttributeError(f"module 'jaxunsup' has no attribute {name!r}")
    return importlib.import_module(f"jaxunsup.{name}")
