"""For the tests and the doctests alike."""

from collections.abc import Iterator

import jax
import pytest


@pytest.fixture(autouse=True)
def _quick_compiles(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    """Tiny jobs spend their time in the compiler. Tests that do real work keep its optimizer."""
    real = {"test_docs.py", "ncut", "affinity"} & {*request.path.parts[-2:]}
    quick = not real and "load" not in request.fixturenames
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(int(quick)))  # For child processes.
    jax.config.update("jax_disable_most_optimizations", quick)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
