import jax
import numpy as np
import pytest
from scipy import stats

from jaxunsup.rbm import noise
from tests.rbm.truth import KEY


@pytest.fixture(scope="module")
def table():
    """Uniform draws by seed, stream and place."""

    def draw(seed, number):
        return noise.uniform(noise.stream(jax.random.key(seed), number), (256,), "float32")

    return np.asarray(jax.jit(jax.vmap(jax.vmap(draw, (None, 0)), (0, None)))(*[np.arange(64)] * 2))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("lag", [1, 2, 32])
def test_draws_are_uniform_and_independent_across_seeds_streams_and_places(table, axis, lag):
    cells = np.moveaxis((32 * table).astype(int), axis, -1).reshape(-1, 2, lag)
    counts = np.bincount((32 * cells[:, 0] + cells[:, 1]).ravel(), minlength=1024)
    assert 1e-4 < stats.chisquare(counts).pvalue < 1 - 1e-4


def test_nested_streams_never_meet():
    children = jax.vmap(lambda key: jax.vmap(noise.stream, (None, 0))(key, np.arange(20)))
    levels = [KEY[None]]
    for _ in range(4):
        levels.append(children(levels[-1]).ravel())
    words = np.concatenate([jax.random.key_data(level) for level in levels])
    assert len(np.unique(words, axis=0)) == len(words)


def test_normal_draws_are_normal():
    assert stats.kstest(noise.normal(KEY, (200_000,), "float32"), "norm").pvalue > 1e-3
