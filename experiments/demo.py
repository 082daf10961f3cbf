"""Both jobs on scikit-learn's digits: `python -m experiments.demo`."""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import normalized_mutual_info_score

from jaxunsup import affinity, ncut, rbm

FIGURE = Path("results/demo.png")


def cluster(x: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Cut the digits into ten clusters, and return the mean image of each."""
    key, aff = jax.random.key(0), affinity.from_neighbors(x)
    cut = ncut.fit(key, aff, 10, progress=False)
    print(f"{'Ten clusters':<24}{'Ncut':>8}{'NMI':>8}")
    for name, result in {
        "ncut.fit": cut,
        "spectral clustering": ncut.spectral.cluster(key, aff, 10),
    }.items():
        score = normalized_mutual_info_score(digits, result.labels)
        print(f"  {name:<22}{result.ncut:>8.4f}{score:>8.3f}")
    return np.array([x[cut.labels == m].mean(0) for m in range(10)])


def model_bits(x: np.ndarray) -> rbm.RBM:
    """Train an RBM on 1,500 binarized digits, and score it on the others."""
    train, test = np.split(np.random.default_rng(0).permutation(x > 7), [1500])
    model = rbm.fit(0, train, 20, progress=False).model
    rates = (train.sum(0) + 1) / (len(train) + 2)
    independent = np.log(np.where(test, rates, 1 - rates)).sum(1).mean()
    print("Held-out log-likelihood, nats a digit")
    print(f"  {'rbm.fit, 20 units':<22}{rbm.log_likelihood(0, model, test).value:>8.2f}")
    print(f"  {'independent pixels':<22}{independent:>8.2f}")
    return model


def main() -> None:
    x, digits = load_digits(return_X_y=True)
    means, model = cluster(x, digits), model_bits(x)
    rows = {
        "Cluster means": means,
        "RBM filters": model.weights.T[:10],
        "RBM samples": rbm.sample(0, model, 10),
    }
    figure = plt.figure(figsize=(9, 3.8), layout="constrained")
    for panel, (title, images) in zip(figure.subfigures(3), rows.items(), strict=True):
        panel.suptitle(title)
        for axes, image in zip(panel.subplots(1, 10), images, strict=True):
            axes.imshow(image.reshape(8, 8), cmap="gray_r")
            axes.set(xticks=[], yticks=[])
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE)
    print(f"Saved {FIGURE}")


if __name__ == "__main__":
    main()
