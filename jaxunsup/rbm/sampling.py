"""Drawing new rows from a model, and filling in missing entries."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxunsup.core import loop
from jaxunsup.core.checks import as_array, as_count
from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import pad_rows
from jaxunsup.core.tracing import is_traced
from jaxunsup.rbm import gibbs, inputs, noise
from jaxunsup.rbm.masks import draw_mask
from jaxunsup.rbm.model import RBM

_BLOCK_ROWS = 256
_BLOCK_MASK_ENTRIES = 2**23


def sample(
    key: Any,
    model: Any,
    n_samples: Any,
    *,
    n_steps: Any = 1000,
    length: Any = None,
    progress: bool = True,
) -> Array:
    """Draw rows (n_samples, columns), each from a Gibbs chain of its own and under its own mask.

    A chain is annealed from independent units for half of `n_steps`, so that it does not just fall
    into the nearest mode. Word counts need the `length` of the documents.

    >>> model = RBM(jnp.zeros((2, 1)), jnp.array([30.0, -30.0]), jnp.zeros(1))
    >>> sample(0, model, 2).tolist()
    [[1.0, 0.0], [1.0, 0.0]]
    """
    traced = is_traced(key, model, length)
    model = inputs.as_model("model", model, traced)
    size = checked_size(model, n_samples, length, traced)
    shape = int(n_samples), model.n_columns
    blank = np.broadcast_to(np.asarray(np.nan, model.dtype), shape)
    return _complete(key, model, blank, size, n_steps, traced, progress)


def impute(key: Any, model: Any, x: Any, *, n_steps: Any = 1000, progress: bool = True) -> Array:
    """Replace each NaN of x (rows, columns) with a draw from P(missing | observed).

    It samples as `sample` does, with the observed entries clamped. Average over several keys for
    the conditional mean.

    >>> model = RBM(jnp.zeros((2, 1)), jnp.array([30.0, 30.0]), jnp.zeros(1))
    >>> impute(0, model, [[0, np.nan]]).tolist()
    [[0.0, 1.0]]
    """
    traced = is_traced(key, model, x)
    if not traced:
        model = inputs.as_model("model", model)
        x = as_array("x", x, 2, allow_nan=True)
        inputs.rows_for("x", np.nan_to_num(x), model)
    if model.units.replicated:
        raise TypeError("Word counts have no missing entries to fill; use rbm.features instead.")
    return _complete(key, model, x.astype(model.dtype), 1, n_steps, traced, progress)


def checked_size(model: RBM, n_samples: Any, length: Any, traced: bool) -> Any:
    """The number of draws in each row of a sample, if the request is valid."""
    size = inputs.length_for(model, length, traced)
    n_bytes = 12 * as_count("n_samples", n_samples) * model.n_columns
    if not traced:
        check_memory("The sample", n_bytes, "lower n_samples")
    return size


def block_rows(model: RBM, n_rows: int) -> int:
    """How many of `n_rows` to draw at once, since each may need a weight mask of its own."""
    most = _BLOCK_ROWS if model.keep.weights is None else _BLOCK_MASK_ENTRIES // model.weights.size
    return max(1, min(_BLOCK_ROWS, n_rows, most))


def _complete(
    key: Any, model: RBM, x: Any, size: Any, n_steps: Any, traced: bool, progress: bool
) -> Array:
    """Fill in x block by block."""
    n_steps, (n_rows, n_columns) = as_count("n_steps", n_steps), x.shape
    block = block_rows(model, 1 << (n_rows - 1).bit_length())
    if model.keep.weights is not None:
        model = model.replace(keep=model.keep.replace(n_weight_masks=block))
    key, n_blocks = inputs.key_for(key, traced), -(-n_rows // block)
    run: Callable[..., loop.Outcome] = loop.run
    if traced:
        x = jnp.pad(x, ((0, -n_rows % block), (0, 0)))
    else:
        x = pad_rows(x, n_blocks * block)
        run = partial(loop.drive, progress=progress, label="Sampling")
    state = x.reshape(n_blocks, block, n_columns), np.zeros((), np.int32)
    filled = run(_fill_block, key, state, [n_blocks], (model, size, n_steps)).state[0]
    filled = filled if traced else np.asarray(filled)
    return jax.device_put(filled.reshape(-1, n_columns)[:n_rows])


def _fill_block(
    key: Array, state: tuple[Array, Array], model: RBM, size: Any, n_steps: Any
) -> tuple[tuple[Array, Array], None]:
    blocks, number = state
    x, units = blocks[number], model.units
    mask = draw_mask(noise.stream(key, 0), model, len(x))
    path = gibbs.Tempered(model, model.visible_bias, mask)

    def filled(t: Array) -> Array:
        return jnp.where(jnp.isnan(x), units.decode(t), x)

    def sweep(count: Array, t: Array) -> Array:
        beta = jnp.minimum(1, 2 * (count + 1) / n_steps)
        chains = gibbs.chains_at(model, units.reencode(t, filled(t)), mask)
        return path.transition(noise.stream(key, count + 2), chains, beta).statistics

    first = path.start(noise.stream(key, 1), jnp.full(len(x), size, model.dtype))
    v = filled(jax.lax.fori_loop(0, n_steps, sweep, first.statistics))
    return (blocks.at[number].set(v), number + 1), None
