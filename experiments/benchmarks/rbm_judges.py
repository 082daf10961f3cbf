"""Scores for every contender's result, in float64 NumPy, with no code from the library."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr, expit, logsumexp, softmax

from experiments.benchmarks.rbm_contenders import Data


def reconstruction(data: Data, result: Any) -> dict[str, float]:
    """The mean squared error of one mean-field pass. It only shows that training did something."""
    w, b, c, *scale = (np.asarray(array, float) for array in result)
    v = data["x_test"][::10]
    if sparse.issparse(v):
        v = v.toarray()
        size = v.sum(1, keepdims=True)
        estimate = size * softmax(b + expit(size * c + v @ w) @ w.T, 1)
    elif scale:
        estimate = scale[0] * (b + expit(c + v / scale[0] @ w) @ w.T)
    else:
        estimate = expit(b + expit(c + v @ w) @ w.T)
    return {"reconstruction error": np.mean((v - estimate) ** 2)}


def log_likelihood(data: Data, result: Any) -> dict[str, float]:
    """Mean nats a row of a Bernoulli model: exact up to 23 units, and else by AIS."""
    w, b, c = (np.asarray(array, float) for array in result)
    if min(w.shape) <= 23:
        log_z = _enumerated(w, b, c) if len(c) <= len(b) else _enumerated(w.T, c, b)
    else:
        log_z = _annealed(w, b, c, _log_odds(data["x_train"]))
    return {
        name: np.mean(data[split] @ b + _softplus(c + data[split] @ w).sum(1)) - log_z
        for name, split in (("validation", "x_valid"), ("test", "x_test"))
    }


def dbm_bound(data: Data, layers: Any) -> dict[str, float]:
    """The mean-field bound of a DBM of two Bernoulli layers, each given as W, b and c."""
    (w1, b, c1), (w2, b2, c2) = ([np.asarray(x, float) for x in layer] for layer in layers)

    def settled(v: np.ndarray) -> tuple[np.ndarray, float]:
        below, top = c1 + b2 + v @ w1, np.full((len(v), len(c2)), 0.5)
        for _ in range(10):
            top = expit(c2 + expit(below + top @ w2.T) @ w2)
        terms = _softplus(below + top @ w2.T).sum(1) + (entr(top) + entr(1 - top)).sum(1)
        return top, np.mean(v @ b + top @ c2 + terms)

    base = np.r_[_log_odds(data["x_train"]), _log_odds(settled(data["x_train"][:2000])[0])]
    log_z = _annealed(np.vstack([w1, w2.T]), np.r_[b, c2], c1 + b2, base)
    return {"test": settled(data["x_test"])[1] - log_z}


def independent_bits(data: Data) -> float:
    """The test log-likelihood of the columns' smoothed frequencies."""
    b = _log_odds(data["x_train"])
    return np.mean(data["x_test"] @ b) - _softplus(b).sum()


def _log_odds(x: np.ndarray) -> np.ndarray:
    ones = x.sum(0, dtype=float)
    return np.log((ones + 1) / (len(x) - ones + 1))


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _enumerated(w: np.ndarray, b: np.ndarray, c: np.ndarray) -> float:
    """exp(b + W h) factors over two halves of h, which leaves few exponentials and logarithms."""

    def states(n: int) -> np.ndarray:
        return np.arange(2**n)[:, None] >> np.arange(n) & 1

    n_low = min(8, len(c))
    low, high = states(n_low), states(len(c) - n_low)
    odds = np.exp(w[:, :n_low] @ low.T)
    parts = []
    for h in high:
        factors = 1 + odds * np.exp(b + w[:, n_low:] @ h)[:, None]
        products = [factors[first : first + 10].prod(0) for first in range(0, len(b), 10)]
        parts.append(np.log(products).sum(0) + low @ c[:n_low] + h @ c[n_low:])
    return logsumexp(parts)


def _annealed(w: np.ndarray, b: np.ndarray, c: np.ndarray, base: np.ndarray) -> float:
    """64 chains through 4,000 temperatures, which crowd towards the model."""
    rng = np.random.default_rng(0)
    betas = 1 - np.linspace(1, 0, 4001) ** 2
    v = rng.random((64, len(b))) < expit(base)
    log_weights = len(c) * np.log(2) + _softplus(base).sum()
    for old, beta in itertools.pairwise(betas):
        x = c + v @ w
        odds = np.exp(beta * x)
        log_weights += np.log((1 + odds) / (1 + np.exp(old * x))).sum(1)
        log_weights += (beta - old) * (v @ (b - base))
        h = rng.random(x.shape) * (1 + odds) < odds
        odds = np.exp(base + beta * (b - base + h @ w.T))
        v = rng.random(v.shape) * (1 + odds) < odds
    return logsumexp(log_weights) - np.log(len(v))


def lda_perplexity(topics: np.ndarray, prior: float, x: Any, n_particles: int) -> float:
    """Perplexity of whole word sequences under LDA, by a particle filter over topic choices.

    That is what the replicated softmax is scored on. LDA's own `perplexity` is a variational
    bound that also charges for the topics, and is far higher.
    """
    rng, log_p = np.random.default_rng(0), 0.0
    by_word = np.ascontiguousarray((topics / topics.sum(1, keepdims=True, dtype=float)).T)
    particles = np.arange(n_particles)
    for first, last in itertools.pairwise(x.indptr):
        words = rng.permutation(np.repeat(x.indices[first:last], x.data[first:last].astype(int)))
        counts = np.full((n_particles, len(topics)), prior)
        for seen, word in enumerate(words):
            ends = np.cumsum(counts * by_word[word])
            log_p += np.log(ends[-1] / n_particles / (seen + prior * len(topics)))
            targets = (particles + rng.random(n_particles)) * (ends[-1] / n_particles)
            parents, chosen = np.divmod(np.searchsorted(ends, targets), len(topics))
            counts = counts[parents]
            counts[particles, chosen] += 1
    return np.exp(-log_p / x.sum(dtype=float))
