"""The variational bound on a DBN's likelihood."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.core.precision import matmul
from jaxunsup.core.tracing import is_traced
from jaxunsup.deep.dbn.model import DBN, through, transposed
from jaxunsup.deep.stack import as_stack
from jaxunsup.rbm import estimates, gibbs, inputs, likelihood, noise
from jaxunsup.rbm.arrays import softplus
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.estimates import Estimate, Question
from jaxunsup.rbm.masks import apply_mask, draw_mask
from jaxunsup.rbm.model import RBM, Mask, hidden_input, marginal_energy, visible_field


def lower_bound(
    key: Any, model: Any, x: Any, *, sample_weight: Any = None, n_draws: Any = 8, **options: Any
) -> Estimate:
    """The mean over the rows of x of a lower bound on log P(v), in nats.

        E_Q[log P(v | h1) + ... + log P(hL-1) - log Q(h1, ..., hL-1 | v)]

    Q samples each layer from the one below, `n_draws` times a row. The top RBM's log Z is exact
    or by AIS, with the options of `rbm.log_likelihood`, and `stderr` covers both. Under masks the
    bound is averaged over those of all layers.

    >>> layer = RBM(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
    >>> round(float(jnp.exp(lower_bound(0, DBN((layer, layer)), [[1, 0]]).value)), 3)
    0.25
    """
    traced = is_traced(key, model, x, sample_weight)
    key, model = inputs.key_for(key, traced), as_stack("model", model, DBN, traced)
    bottom, top = model.layers[0], model.layers[-1]
    if len(model.layers) == 1:
        return likelihood.log_likelihood(key, top, x, sample_weight=sample_weight, **options)
    estimate, _ = likelihood.measure(
        key,
        top,
        inputs.dataset_for("x", x, bottom, sample_weight, traced),
        likelihood.Budget(**options),
        traced,
        pose=partial(_pose, model, as_count("n_draws", n_draws, 2)),
        masked=any(layer.keep.is_random for layer in model.layers),
    )
    if not traced:
        likelihood.warn_unless_converged(estimate, 3)
    return estimate


@partial(jax.jit, static_argnums=1, static_argnames=("average", "n_masks", "n_chains", "of_rows"))
def _pose(
    model: DBN, n_draws: int, key: Array, top: RBM, data: Dataset, length: Any, **options: Any
) -> Question:
    """The top RBM's question, with the bound's terms in place of its free energies."""
    question = estimates.pose(key, top, through(model.layers[:-1], data), length, **options)

    def under(masked: tuple[Array, RBM, Mask | None]) -> tuple[Array, Array]:
        key, top, mask = masked
        lower = _masked_layers(noise.stream(key, 0), model, mask)

        def draws(key: Array, v: Array) -> Array:
            keys = jax.random.split(key, n_draws)
            values = jax.vmap(lambda key: _energy(key, lower, top, v))(keys)
            return jnp.stack([values.mean(0), values.var(0, ddof=1) / n_draws], 1)

        energies, variances = data.map(draws, noise.stream(key, 1)).T
        return energies, jnp.sqrt(matmul(question.shares**2, variances))

    keys = jax.random.split(key, options["n_masks"])
    energies, errors = jax.lax.map(under, (keys, question.networks, question.masks))
    return question.replace(energies=energies, energy_error=errors[0])


def _masked_layers(key: Array, model: DBN, mask: Mask | None) -> list[RBM]:
    """The layers below the top, whose mask is given; with none, their mean weights."""
    layers = []
    for number in reversed(range(len(model.layers) - 1)):
        layer = model.layers[number]
        if mask is not None and number + 1 >= model.n_trained:
            mask = transposed(mask, layer.weights.shape[::-1])
        elif mask is not None:
            mask = draw_mask(noise.stream(key, number), layer)
        layers.append(apply_mask(layer, mask))
    return layers[::-1]


def _energy(key: Array, lower: list[RBM], top: RBM, v: Array) -> Array:
    """log Q(h | v) - log P(v, h) - log Z for one draw of h from Q."""
    t, total = lower[0].encode(v), jnp.zeros(len(v), top.dtype)
    for number, layer in enumerate(lower):
        units, x = layer.units, hidden_input(layer, t)
        h = gibbs.sample_hidden(noise.stream(key, number), x)
        field = visible_field(layer, h)
        log_p = (
            units.log_base(t) + (t * field).sum(-1) - units.size(t) * units.log_normalizer(field)
        )
        t, total = h, total + (h * x - softplus(x)).sum(-1) - log_p
    return total + marginal_energy(top, t)
