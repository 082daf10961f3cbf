"""Kernel normalized cut and regularized Boltzmann machines, as pure JAX functions."""

from jaxunsup import affinity, deep, ncut, rbm

__all__ = ["affinity", "deep", "ncut", "rbm"]
