import jax
import pytest


@pytest.fixture(autouse=True)
def _quick_compiles(request):
    """Tiny models spend their time in the compiler. Tests on outside data keep its optimizer."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", "load" not in request.fixturenames)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
