"""L1 and L2 penalties as an optax transformation, with exact zeros under any optimizer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax


class PenaltyState(NamedTuple):
    """The wrapped optimizer's state, and a subgradient of |w| for each weight under L1."""

    inner: Any
    signs: Any


def penalized(
    optimizer: optax.GradientTransformation, *, l1: Any = None, l2: Any = None
) -> optax.GradientTransformation:
    """Make an optimizer minimise its loss plus l1 sum |W| + l2 sum W^2.

    Leaves of two or more dimensions are weights; biases are left alone. A strength is a scalar, or
    an array in the shape of the weights.

    L1 is a proximal step that needs no knowledge of the optimizer's step size, which momentum and
    Adam change for each weight. The optimizer moves z = w + width * s along the gradient
    g + l1 * s, and then w = soft_threshold(z, width) and s = clip(z / width, -1, 1). So s is always
    a subgradient of |w|, and the steps vanish just where g + l1 * s = 0, the optimality condition.
    The width also absorbs mini-batch noise, which would otherwise keep shaking zeros loose.

    >>> optimizer = penalized(optax.sgd(0.2), l1=0.2)
    >>> w, target = jnp.zeros((1, 2)), jnp.array([[1.0, 0.1]])
    >>> state, update = optimizer.init(w), jax.jit(optimizer.update)
    >>> for _ in range(200):
    ...     change, state = update(w - target, state, w)
    ...     w = optax.apply_updates(w, change)
    >>> [round(value, 4) for value in w[0].tolist()]
    [0.8, 0.0]
    """

    def init(params: Any) -> PenaltyState:
        signs = None if l1 is None else _on_weights(jnp.sign, params)
        return PenaltyState(optimizer.init(params), signs)

    def update(gradient: Any, state: PenaltyState, params: Any = None) -> tuple[Any, PenaltyState]:
        if params is None:
            raise ValueError("A penalty needs the parameters; call update(grads, state, params).")
        if l2 is not None:
            gradient = _on_weights(lambda g, w: g + 2 * l2 * w, gradient, params)
        if l1 is not None:
            gradient = _on_weights(lambda g, s: g + l1 * s, gradient, state.signs)
        changes, inner = optimizer.update(gradient, state.inner, params)
        if l1 is None:
            return changes, PenaltyState(inner, None)
        # Any positive width has the same fixed points. The root vanishes with the penalty, and the
        # linear term keeps plain SGD stable however strong the penalty is.
        width = jnp.sqrt(l1) + l1 + 1e-12
        moved = _on_weights(lambda u, w, s: w + u + width * s, changes, params, state.signs)
        signs = _on_weights(lambda _, z: jnp.clip(z / width, -1, 1), state.signs, moved)
        changes = _on_weights(lambda z, w: z - jnp.clip(z, -width, width) - w, moved, params)
        return changes, PenaltyState(inner, signs)

    return optax.GradientTransformation(init, update)


def _on_weights(function: Any, tree: Any, *others: Any) -> Any:
    """Map over the matrices of a tree. Its other leaves pass through."""

    def apply(leaf: Any, *rest: Any) -> Any:
        return function(leaf, *rest).astype(leaf.dtype) if jnp.ndim(leaf) > 1 else leaf

    return jax.tree.map(apply, tree, *others)
