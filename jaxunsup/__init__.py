"""Kernel normalized cut and regularized Boltzmann machines, as pure JAX functions."""
