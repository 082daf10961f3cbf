"""Whether rows lie in clumps, between which plain Gibbs chains would never move.

The chains of a clump then keep their number whatever its weight in the model, so those weights
drift apart unchecked. The model can end up far worse than independent units.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.precision import matmul
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM

_N_ROWS = 512
_CLUMPED = 0.2
"""On noisy prototypes, plain chains lose 86 nats at 0.09, 18 at 0.19 and 3 at 0.32."""


def needs_tempering(data: Dataset, model: RBM) -> bool:
    """On the host: whether the data calls for tempering, in a model too large to get it anyway."""
    large = 0 < model.units.tempered_up_to < model.weights.size
    return large and float(_nearness(data, model)) < _CLUMPED


@jax.jit
def _nearness(data: Dataset, model: RBM) -> Array:
    """The mean squared distance to the nearest other row of a sample, over that to any row."""
    index = data.indices(jax.random.key(0), 0, _N_ROWS)
    t = model.encode(data.take(index))
    t -= t.mean(0, keepdims=True)
    norms = (t**2).sum(1)
    squared = norms[:, None] + norms[None] - 2 * matmul(t, t.T)
    return jnp.where(index[:, None] == index[None], jnp.inf, squared).min(1).mean() / squared.mean()
