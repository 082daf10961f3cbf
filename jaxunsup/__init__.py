"""Kernel normalized cut and regularized Boltzmann machines, as pure JAX functions."""

from jaxunsup import affinity, ncut, rbm

__all__ = ["affinity", "ncut", "rbm"]
