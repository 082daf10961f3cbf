"""Refuse a job that would not fit, before it starts."""

from typing import SupportsFloat

import jax
import psutil


def check_memory(job: str, n_bytes: SupportsFloat, cure: str) -> None:
    """Refuse a job that needs more memory than its device has."""
    _check_fits(job, float(n_bytes), available_memory(), cure)


def check_host_memory(job: str, n_bytes: SupportsFloat, cure: str) -> None:
    """Refuse a job that needs more memory than the host has."""
    _check_fits(job, float(n_bytes), psutil.virtual_memory().available, cure)


def _check_fits(job: str, needed: float, available: int, cure: str) -> None:
    if needed > available:
        raise ValueError(
            f"{job} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"but {available / 2**30:,.1f} GiB is available; {cure}."
        )


def available_memory() -> int:
    """Bytes free on the first device. A CPU device reports none of its own: it uses the host's."""
    stats = jax.local_devices()[0].memory_stats()
    if stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return psutil.virtual_memory().available
