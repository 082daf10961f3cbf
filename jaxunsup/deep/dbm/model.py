"""The deep Boltzmann machine, and its conversion to and from one RBM."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.deep.dbm.folded import Folded, WithLatent
from jaxunsup.deep.stack import Stack
from jaxunsup.rbm.arrays import gated
from jaxunsup.rbm.model import RBM, Keep
from jaxunsup.rbm.units import Bernoulli, Units

N_ITERATIONS = 5


class DBM(Stack):
    """E(v, h1, ..., hL) = E_0(v, h1) + E_1(h1, h2) + ..., the sum of its layers' energies.

    So the bias of a hidden layer is the sum of those that the RBMs below and above give it. Its
    keep rates are those of the RBM below. Inference takes `n_iterations` of mean field.

    >>> layer = RBM(jnp.zeros((3, 3)), jnp.zeros(3), jnp.zeros(3))
    >>> DBM((layer, layer)).sizes
    (3, 3)
    """

    n_iterations: int = struct.field(pytree_node=False, default=N_ITERATIONS)

    takes_entries = False

    def feedback(self, v: Array) -> tuple[Array, ...]:
        folded = fold(self)
        odd, even = folded.settle(self.layers[0].encode(v), folded.keep)
        inputs = _apart(odd, even, self.sizes)
        return tuple(
            gated(jax.nn.sigmoid(x), layer.keep.hidden)
            for x, layer in zip(inputs[1:], self.layers[1:], strict=True)
        )

    def check(self) -> None:
        super().check()
        as_count("n_iterations", self.n_iterations)
        if len(self.layers) < 2:
            raise ValueError("A DBM needs at least 2 layers, got 1; use jaxunsup.rbm for one.")
        check_bottom(self.layers[0].units)
        for number, layer in enumerate(self.layers):
            if layer.keep.visible is not None and (number or not layer.units.maskable):
                raise ValueError(
                    f"Layer {number} has visible keep rates, which only a Bernoulli layer 0 may."
                )


def check_bottom(units: Units) -> None:
    """Refuse visible units that a DBM cannot have."""
    if units.replicated:
        raise TypeError(
            f"Layer 0 has {type(units).__name__} units, whose varying length a DBM cannot take; "
            "use a DBN."
        )


@jax.jit
def fold(model: DBM) -> Folded:
    """The same distribution as an RBM between the even and the odd layers."""
    layers, bottom = model.layers, model.layers[0]
    widths = (bottom.n_visible, *model.sizes)
    from_below: list[Any] = [0.0, *(layer.hidden_bias for layer in layers)]
    from_above = [*(layer.visible_bias for layer in layers), 0.0]
    biases = [a + b for a, b in zip(from_below, from_above, strict=True)]
    rates = [bottom.keep.visible, *(layer.keep.hidden for layer in layers)]
    keep = Keep(
        visible=_joined(rates[::2], widths[::2]),
        hidden=_joined(rates[1::2], widths[1::2]),
        weights=blocks([layer.keep.weights for layer in layers], widths, 1.0),
        n_weight_masks=max(layer.keep.n_weight_masks for layer in layers),
    )
    support = [layer.support for layer in layers]
    if len(layers) > 2 or any(own is not None for own in support):
        support = [True if own is None else own for own in support]
    return Folded(
        blocks([layer.weights for layer in layers], widths, 0.0),
        jnp.concatenate(biases[::2]),
        jnp.concatenate(biases[1::2]),
        WithLatent(bottom.units, sum(widths[2::2])),
        keep,
        blocks(support, widths, False),
        widths=widths,
        n_iterations=model.n_iterations,
    )


@jax.jit
def unfold(folded: Any) -> DBM:
    """The DBM that a state of joint training holds, as `state.fitted` or `state.model`.

    Each hidden layer's whole bias goes to the RBM below it.
    """
    widths, keep = folded.widths, folded.keep
    biases = _apart(folded.visible_bias, folded.hidden_bias, widths)
    rates = _apart(keep.visible, keep.hidden, widths)
    observed = folded.units.observed

    def layer(number: int) -> RBM:
        own = Keep(
            visible=rates[0] if number == 0 and observed.maskable else None,
            hidden=rates[number + 1],
            weights=_block(keep.weights, widths, number),
            n_weight_masks=keep.n_weight_masks,
        )
        return RBM(
            _block(folded.weights, widths, number),
            jnp.zeros_like(biases[number]) if number else biases[0],
            biases[number + 1],
            Bernoulli() if number else observed,
            own,
            _block(folded.support, widths, number),
        )

    return DBM(tuple(map(layer, range(len(widths) - 1))), folded.n_iterations)


def blocks(values: Sequence[Any], widths: Sequence[int], fill: Any) -> Any:
    """A scalar, a matrix or None for each layer's weights, laid out as the folded weights are.

    The rest is `fill`. If every value is None, so is the result.
    """
    if not (given := [value for value in values if value is not None]):
        return None
    shape = sum(widths[::2]), sum(widths[1::2])
    table = jnp.full(shape, fill, jnp.result_type(fill, *given))
    for number, value in enumerate(values):
        if value is not None:
            value = jnp.broadcast_to(value, widths[number : number + 2])
            table = table.at[_place(widths, number)].set(value.T if number % 2 else value)
    return table


def _block(table: Any, widths: Sequence[int], number: int) -> Any:
    if table is None:
        return None
    block = table[..., *_place(widths, number)]
    return block.mT if number % 2 else block


def _place(widths: Sequence[int], number: int) -> tuple[slice, slice]:
    """The rows and columns that join the layers of units `number` and `number + 1`."""
    odd = number % 2
    return _span(widths, number + odd), _span(widths, number + 1 - odd)


def _span(widths: Sequence[int], number: int) -> slice:
    """Where a layer of units lies among those of its parity."""
    first = sum(widths[number % 2 : number : 2])
    return slice(first, first + widths[number])


def _apart(first: Any, second: Any, widths: Sequence[int]) -> list[Any]:
    """The values of each layer of units, from the two sides that hold the layers by turns."""
    sides = [(first, second)[number % 2] for number in range(len(widths))]
    return [None if x is None else x[..., _span(widths, n)] for n, x in enumerate(sides)]


def _joined(rates: Sequence[Any], widths: Sequence[int]) -> Any:
    if all(own is None for own in rates):
        return None
    pairs = zip(rates, widths, strict=True)
    return jnp.concatenate([jnp.broadcast_to(1.0 if p is None else p, n) for p, n in pairs])
