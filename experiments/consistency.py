"""Propositions 1 to 3 and Corollary 1 of Wang and Klabjan, on a small sparse RBM.

A sample is a count for each of the model's 256 visible states, so every fit follows the exact
gradient of the whole sample. The model, the penalties and the keep rates are ours.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure
from scipy import stats

import jaxunsup
from experiments.study import Study, log_log_slope
from jaxunsup import rbm

WEIGHTS = np.array(
    [[3, -3, 2, 2, 0, 0, 0, 0], [0, 0, 3, -2, 3, -3, 0, 0], [0, 2, 0, 0, 0, 2, 3, -3]], np.float32
).T
TRUTH = rbm.RBM(WEIGHTS, -WEIGHTS.sum(1) / 2, -WEIGHTS.sum(0) / 2)
SUPPORT = WEIGHTS != 0
STATES = np.array([*itertools.product((0, 1), repeat=len(WEIGHTS))], np.float32)
KEPT_FRACTION = 14 / 24
"""Of the 24 weights, 12 are not zero."""
MASKS = {  # Each has a mask for every state, so that rare drops are still seen.
    "Dropout": rbm.Dropout(),
    "DropConnect": rbm.DropConnect(n_masks=len(STATES)),
    "Partial Dropout": rbm.PartialDropout(),
    "Partial DropConnect": rbm.PartialDropConnect(n_masks=len(STATES)),
}


def log_probabilities(model: rbm.RBM) -> jax.Array:
    return jax.nn.log_softmax(-rbm.free_energy(model, STATES))


def fit(
    key: jax.Array, counts: jax.Array, n_steps: int, regularizer: Any = None, start: Any = None
) -> rbm.RBM:
    """Full-batch Adam on the exact gradient, with new masks at each step if there are any."""
    settings = rbm.Settings(
        regularizer=regularizer, sampler=rbm.Exact(), optimizer=optax.adam, centred=False
    )

    def update(count: jax.Array, state: rbm.State) -> rbm.State:
        now = settings.replace(learning_rate=0.1 * (1 - count / n_steps))
        return rbm.step(jax.random.fold_in(key, count), state, STATES, now, sample_weight=counts)[0]

    state = rbm.init(key, STATES, TRUTH.n_hidden, settings, sample_weight=counts, start=start)
    return jax.lax.fori_loop(0, n_steps, update, state).fitted


def aligned(model: rbm.RBM) -> rbm.RBM:
    """The same distribution, with the order and flips of hidden units nearest to the truth.

    Putting 1 - h for h negates a unit's weights and bias, and adds its weights to the visible bias.
    """
    orders = jnp.array([*itertools.permutations(range(model.n_hidden))])
    order = orders[abs((model.weights[:, orders] * WEIGHTS[:, None]).sum(0)).sum(1).argmax()]
    weights, bias = model.weights[:, order], model.hidden_bias[order]
    flipped = (weights * WEIGHTS).sum(0) < 0
    signs = jnp.where(flipped, -1, 1)
    return rbm.RBM(weights * signs[None], model.visible_bias + weights @ flipped, bias * signs)


def first_fit(key: jax.Array, n: jax.Array, n_steps: int) -> tuple[jax.Array, rbm.RBM]:
    """A sample of size n, and its maximum likelihood estimate from a random start."""
    sample_key, start_key, key = jax.random.split(key, 3)
    counts = jax.random.multinomial(sample_key, n, jnp.exp(log_probabilities(TRUTH)))
    weights = 0.1 * jax.random.normal(start_key, WEIGHTS.shape)
    start = rbm.RBM(weights, jnp.zeros(TRUTH.n_visible), jnp.zeros(TRUTH.n_hidden))
    return counts, fit(key, counts, n_steps, start=start)


def sparse_fits(key: jax.Array, n: jax.Array, n_steps: int) -> dict[str, rbm.RBM]:
    """Proposition 1, with an L1 weight of log N on the sum of the losses; and pruning."""
    counts, first = first_fit(key, n, n_steps)
    penalty = rbm.L2(strength=0.01 / n), rbm.AdaptiveL1(strength=jnp.log(n) / n)
    models = {"No regularizer": first, "Adaptive L1": fit(key, counts, n_steps, penalty, first)}
    for name, rounds in {"Simple pruning": 1, "Iterative pruning": 3}.items():
        models[name] = first
        for fraction in np.linspace(1, KEPT_FRACTION, rounds + 1)[1:].tolist():
            cut = rbm.Pruning(kept_fraction=fraction)
            models[name] = fit(key, counts, n_steps, cut, models[name])
    return {name: aligned(model) for name, model in models.items()}


def masked_fits(
    key: jax.Array, n: jax.Array, n_steps: int, method: str, power: jax.Array
) -> rbm.RBM:
    """Proposition 2, at a drop rate of 0.1 (100 / N)^power. It starts from the first fit."""
    counts, first = first_fit(key, n, n_steps)
    regularizer = MASKS[method].replace(keep_rate=1 - 0.1 * (100 / n) ** power)
    return aligned(fit(key, counts, n_steps, regularizer, first))


def flat(model: rbm.RBM) -> np.ndarray:
    """The parameters of each model of a stack, as a vector."""
    weights = model.weights.reshape(*model.weights.shape[:-2], -1)
    return np.concatenate([weights, model.visible_bias, model.hidden_bias], -1)


def standardized(models: rbm.RBM, n: float) -> np.ndarray:
    """The errors on the true support, in the standard errors of an oracle that knows it."""
    theta, rebuild = ravel_pytree(TRUTH.parameters)
    scores = jax.jacobian(lambda t: log_probabilities(TRUTH.with_parameters(rebuild(t))))(theta)
    free = np.append(SUPPORT, np.ones(sum(SUPPORT.shape), bool))
    scores, chances = np.asarray(scores, float)[:, free], np.exp(log_probabilities(TRUTH))
    information = scores.T @ (chances[:, None] * scores)
    return (flat(models) - flat(TRUTH))[:, free] / np.sqrt(np.diag(np.linalg.inv(information)) / n)


def errors(sizes: np.ndarray, models: rbm.RBM) -> dict[str, Any]:
    """The distance to the true parameters, and its slope over the three largest sizes."""
    distances = np.linalg.norm(flat(models) - flat(TRUTH), axis=-1)
    return {"error": distances.mean(1)} | log_log_slope(sizes[-3:], distances[-3:])


def draw(numbers: dict[str, Any], z: np.ndarray) -> Figure:
    figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
    (error, support, normal), (masks, lost, unused) = axes
    unused.remove()
    sizes, sparse = numbers["sizes"], numbers["sparse"]
    for number, (name, own) in enumerate(sparse.items()):
        style = {"marker": "o", "ms": 4, "color": f"C{number}", "label": name}
        error.loglog(sizes, own["error"], **style)
        if "pruning" in name:
            lost.plot(sizes, np.where(own["kept"] < 1, 1 - own["kept"], np.nan), **style)
    support.semilogx(sizes, sparse["Adaptive L1"]["exact"], "o-", ms=4, label="Adaptive L1")
    for number, (name, own) in enumerate(numbers["masks"].items()):
        masks.loglog(sizes, own["rising"]["error"], "o-", ms=4, color=f"C{number}", label=name)
        masks.loglog(sizes, own["fixed"]["error"], ":", color=f"C{number}")
    stats.probplot(z.ravel(), fit=False, plot=normal)
    normal.lines[0].set(markersize=2, color="C0")
    normal.axline((0, 0), slope=1, color="k", lw=0.6)
    normal.set(title=f"Proposition 1: normality, N = {sizes[-1]:,.0f}", ylabel="Standardized error")
    error.set(title="Propositions 1 and 3: consistency", ylabel="Mean distance to the truth")
    support.set(title="Proposition 1: support", ylabel="Chance that it is exactly right")
    masks.set(
        title="Proposition 2 (dotted: keep rate held at 0.9)", ylabel="Mean distance to the truth"
    )
    lost.set(
        title="Proposition 3, Corollary 1", ylabel="Chance of losing a true weight", yscale="log"
    )
    for ax in (error, support, masks, lost):
        ax.set_xlabel("Sample size N")
        ax.legend(fontsize=8)
    return figure


def main() -> None:
    study = Study.from_command_line(__doc__)
    sizes = np.array([100.0, 200, 400, 800, 1600, 10_000, 100_000])
    n_steps, n_samples, n_masked, masks = 1000, 200, 6, [*MASKS]
    if study.quick:
        sizes, n_samples, n_masked, masks = sizes[::3], 2, 2, ["Dropout"]
    grid, numbers = {"n": sizes, "n_steps": [n_steps]}, {"sizes": sizes, "sparse": {}, "masks": {}}

    fits = jaxunsup.sweep(0, sparse_fits, grid, n_samples, checkpoint=study.cache / "sparse")
    for name, models in fits.runs(n_steps=n_steps).items():
        found = models.weights != 0
        numbers["sparse"][name] = errors(sizes, models) | {
            "exact": (found == SUPPORT).all((2, 3)).mean(1),
            "kept": (found >= SUPPORT).all((2, 3)).mean(1),
        }
    z = standardized(fits.runs(n=sizes[-1], n_steps=n_steps)["Adaptive L1"], sizes[-1])
    inward = -z[:, : SUPPORT.sum()] * np.sign(WEIGHTS[SUPPORT])
    coverage = np.mean(abs(z) < 1.96)
    numbers["normality"] = {"shrinkage": inward.mean(), "std": z.std(), "coverage": coverage}

    grid |= {"method": masks, "power": [0.0, 0.5]}
    fits = jaxunsup.sweep(0, masked_fits, grid, n_masked, checkpoint=study.cache / "masked")
    for method in masks:
        numbers["masks"][method] = {
            name: errors(sizes, fits.runs(n_steps=n_steps, method=method, power=power))
            for name, power in {"fixed": 0.0, "rising": 0.5}.items()
        }
    study.report("consistency", numbers, draw(numbers, z))


if __name__ == "__main__":
    main()
