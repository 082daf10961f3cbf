import jax
import pytest
from hypothesis import settings

from experiments import data

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def load():
    """Load an outside data set, or skip the test without it."""

    def load_or_skip(name):
        try:
            return data.load(name)
        except FileNotFoundError as error:
            pytest.skip(str(error))

    return load_or_skip
