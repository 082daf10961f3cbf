"""Tiny models, and the truth about them: the paper's energies, summed over every state in NumPy."""

import itertools

import jax
import numpy as np
from scipy.special import logsumexp

from jaxunsup import rbm

KINDS = ["bernoulli", "gaussian", "replicated_softmax", "categorical"]
CATEGORIES = (2, 3)
N_WORDS = 4
GRID = np.linspace(-16, 16, 129)
KEY = jax.random.key(0)


def bits(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def tiny(kind="bernoulli", n_hidden=3, n_visible=5, scale=0.8, **fields):
    units = {
        "bernoulli": rbm.Bernoulli(),
        "gaussian": rbm.Gaussian(*np.float32([[0.1, -0.3], [1.0, -2.0], [0.8, 1.5]])),
        "replicated_softmax": rbm.ReplicatedSoftmax(),
        "categorical": rbm.Categorical(CATEGORIES),
    }[kind]
    n_visible = 2 if kind == "gaussian" else n_visible
    rng = np.random.default_rng(0)
    shapes = (n_visible, n_hidden), n_visible, n_hidden
    arrays = (np.float32(scale * rng.normal(size=shape)) for shape in shapes)
    return jax.device_put(rbm.RBM(*arrays, units=units, **fields))


def length_of(model):
    return N_WORDS if isinstance(model.units, rbm.ReplicatedSoftmax) else None


def states(model, length=N_WORDS):
    """Every row, and the log of its cell's volume. Counts come once for each word sequence."""
    match model.units:
        case rbm.Gaussian():
            return np.array(list(itertools.product(GRID, GRID))), 2 * np.log(GRID[1] - GRID[0])
        case rbm.ReplicatedSoftmax():
            words = np.array(list(itertools.product(range(model.n_visible), repeat=length)))
            return np.eye(model.n_visible)[words].sum(1), 0.0
        case rbm.Categorical():
            return np.array(list(itertools.product(*map(range, CATEGORIES))), float), 0.0
    return bits(model.n_visible), 0.0


def energies(model, v, mask=None):
    """E(v, h) for each row and every h, under one mask."""
    w, b, c = (np.asarray(x, float) for x in model.parameters[:3])
    v, h = np.asarray(v, float), bits(model.n_hidden)
    if mask is not None:
        factors = mask.visible, mask.hidden, mask.weights
        on_v, on_h, on_w = (1.0 if x is None else np.asarray(x) for x in factors)
        v, h, w = v * on_v, h * on_h, w * on_w
    match model.units:
        case rbm.Gaussian(log_scale=log_scale, centre=centre, spread=spread, floor=floor):
            s = np.asarray(spread) * np.sqrt(np.exp(2 * np.asarray(log_scale, float)) + floor**2)
            t = (v - np.asarray(centre)) / s
            # The library's energy is that of the paper, plus a constant.
            own = ((t - b) ** 2 / 2 - b**2 / 2 + np.log(s * np.sqrt(2 * np.pi))).sum(1)
            return own[:, None] - h @ c - t @ w @ h.T
        case rbm.ReplicatedSoftmax():
            return -(v @ b)[:, None] - np.outer(v.sum(1), h @ c) - v @ w @ h.T
        case rbm.Categorical():
            v = np.hstack([np.eye(n)[v[:, i].astype(int)] for i, n in enumerate(CATEGORIES)])
    return -(v @ b)[:, None] - h @ c - v @ w @ h.T


def free_energy(model, v, mask=None):
    return -logsumexp(-energies(model, v, mask), 1)


def log_z(model, mask=None, length=N_WORDS):
    v, log_volume = states(model, length)
    return logsumexp(-free_energy(model, v, mask)) + log_volume


def log_p(model, v, mask=None):
    lengths = np.asarray(v).sum(1).astype(int) if length_of(model) else np.ones(len(v), int)
    z = {length: log_z(model, mask, length) for length in set(lengths)}
    return -free_energy(model, v, mask) - [z[length] for length in lengths]


def distribution(model, mask=None):
    v, log_volume = states(model)
    return v, np.exp(log_p(model, v, mask) + log_volume)


def draws(model, n_rows, seed=0):
    v, p = distribution(model)
    return np.float32(np.random.default_rng(seed).choice(v, n_rows, p=p / p.sum()))


def every_mask(model):
    """Each mask that the model's keep rates allow, with its probability."""
    shapes = {"visible": model.n_visible, "hidden": model.n_hidden, "weights": model.weights.shape}
    options = {}
    for name, shape in shapes.items():
        if (rates := getattr(model.keep, name)) is not None:
            rates = np.broadcast_to(rates, shape)
            masks = bits(rates.size).reshape(-1, *rates.shape)
            options[name] = [(m, np.where(m, rates, 1 - rates).prod()) for m in masks]
    for choice in itertools.product(*options.values()):
        mask = rbm.Mask(**{name: m for name, (m, _) in zip(options, choice, strict=True)})
        yield mask, np.prod([chance for _, chance in choice])


def assert_moments(sample, v, p):
    """The sample's first and second moments are within 4.5 standard errors of those under p."""

    def moments(v):
        v = np.asarray(v, float)
        return np.hstack([v, (v[:, :, None] * v[:, None]).reshape(len(v), -1)])

    mean = p @ moments(v)
    error = np.sqrt(p @ (moments(v) - mean) ** 2 / len(sample))
    np.testing.assert_array_less(abs(moments(sample).mean(0) - mean), 4.5 * error + 1e-6)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
