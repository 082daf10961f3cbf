import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxunsup.core import annealing
from jaxunsup.core.pytree import Pytree


class Narrowing(Pytree):
    """Normal densities from precision 1 to `precision`, so Z_1 / Z_0 = precision^(-1/2)."""

    precision: float

    def log_density(self, chains, beta):
        return -(1 + beta * (self.precision - 1)) * chains**2 / 2

    def transition(self, key, chains, beta):
        return jax.random.normal(key, chains.shape) / jnp.sqrt(1 + beta * (self.precision - 1))


@pytest.mark.parametrize("reverse", [False, True])
def test_weights_average_to_the_ratio_of_normalizers(reverse):
    path, (first, second) = Narrowing(9.0), jax.random.split(jax.random.key(0))
    chains = path.transition(first, jnp.zeros(4000), float(reverse))
    _, log_weights = annealing.anneal(second, path, chains, 50, reverse=reverse, n_records=2)
    estimates = annealing.log_mean_exp(log_weights)
    stderr, size = annealing.precision(jnp.exp(log_weights - estimates[:, None]))
    expected = -np.log([5 / 9, 1 / 9] if reverse else [5, 9]) / 2
    np.testing.assert_array_less(abs(estimates - expected), 4 * stderr)
    assert stderr.max() < 0.01
    assert 3000 < size[1] < size[0] < 4000
