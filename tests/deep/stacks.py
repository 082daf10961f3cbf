"""Tiny stacks, and the truth about them by enumeration in NumPy."""

import itertools

import jax
import numpy as np
from scipy.special import logsumexp

from jaxunsup import rbm
from tests.rbm import truth


def tiny(kind="bernoulli", sizes=(3, 2), scale=0.8, keeps=None):
    """Layers with random parameters, and the keep rates of any that `keeps` numbers."""
    layers, rng = [truth.tiny(kind, sizes[0], scale=scale)], np.random.default_rng(1)
    for n, m in itertools.pairwise(sizes):
        layers.append(rbm.RBM(*(np.float32(scale * rng.normal(size=s)) for s in ((n, m), n, m))))
    for number, keep in (keeps or {}).items():
        layers[number] = layers[number].replace(keep=keep)
    return jax.device_put(tuple(layers))


def _tables(layers, v):
    """-E of each layer, with a row for each visible state and a column for each hidden one."""
    rows = [v, *(truth.bits(layer.n_visible) for layer in layers[1:])]
    return [-truth.energies(layer, own) for layer, own in zip(layers, rows, strict=True)]


def dbm_log_weight(layers, v):
    """log sum_h exp(-E(v, h))."""
    message = 0.0
    for table in reversed(_tables(layers, v)):
        message = logsumexp(table + message, 1)
    return message


def dbm_log_z(layers):
    v, log_volume = truth.states(layers[0])
    return logsumexp(dbm_log_weight(layers, v)) + log_volume


def dbm_log_p(layers, v):
    return dbm_log_weight(layers, v) - dbm_log_z(layers)


def _downward(layers, v):
    """log P(visible | hidden) of each layer but the top, and the top's log P(visible)."""
    tables = _tables(layers, v)
    for number, layer in enumerate(layers[:-1]):
        every, log_volume = truth.states(layer)
        tables[number] -= logsumexp(-truth.energies(layer, every), 0) + log_volume
    return tables[:-1], truth.log_p(layers[-1], truth.bits(layers[-1].n_visible))


def dbn_log_p(layers, v):
    tables, message = _downward(layers, v)
    for table in reversed(tables):
        message = logsumexp(table + message, 1)
    return message


def dbn_bound(layers, v):
    tables, message = _downward(layers, v)
    for log_p, joint in reversed(list(zip(tables, _tables(layers, v), strict=False))):
        log_q = joint - logsumexp(joint, 1, keepdims=True)
        message = (np.exp(log_q) * (log_p - log_q + message)).sum(1)
    return message


def distribution(log_p, layers):
    v, log_volume = truth.states(layers[0])
    return v, np.exp(log_p(layers, v) + log_volume)


def every_masking(layers):
    """The plain layers under each choice of their masks, with its probability."""
    for choice in itertools.product(*(list(truth.every_mask(layer)) for layer in layers)):
        masked = [rbm.apply_mask(own, mask) for own, (mask, _) in zip(layers, choice, strict=True)]
        yield masked, np.prod([chance for _, chance in choice])
