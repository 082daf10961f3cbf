"""Two moons: the population Ncut of spectral clustering and of Ncut, against the sample size.

Section E of Terada and Yamamoto's supplement gives the method: 40 data sets, 10,000 restarts, and
Monte-Carlo samples of 10,000. It reports limits of about 0.08 and 0.06, but not its noise, kernel
width or sample sizes. Noise 0.2 with sigma^2 = 0.03 was calibrated to those limits. The other
settings were not, and have fewer restarts.
"""

from functools import partial
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import jaxunsup
from experiments.study import Study
from jaxunsup import affinity, ncut

METHODS = "Spectral clustering", "Ncut by restarts", "Ncut by ncut.fit"
SMALL, LARGE = [125, 250, 500, 1000], [250, 500, 1000, 2000]
SETTINGS = [  # The noise, sigma^2, the restarts and the sample sizes.
    (0.2, 0.03, 10_000, SMALL),
    (0.2, 0.03, 100, LARGE),
    (0.2, 0.1, 100, LARGE),
    (0.15, 0.03, 100, LARGE),
    (0.25, 0.03, 100, LARGE),
]


def moons(rng: np.random.Generator, n: int, noise: float) -> np.ndarray:
    """Independent draws from the moons of scikit-learn, whose own angles are evenly spaced."""
    angles, lower = rng.uniform(0, np.pi, n), rng.random((n, 1)) < 0.5
    upper = np.stack([np.cos(angles), np.sin(angles)], 1)
    x = np.where(lower, [1, 0.5] - upper, upper) + rng.normal(0, noise, (n, 2))
    return x.astype(np.float32)


def restart(key: jax.Array, aff: affinity.Affinity) -> ncut.wkkm.Run:
    return ncut.wkkm.run(key, aff, 2)


@partial(jax.jit, static_argnames="n_restarts")
def spectral_labels(key: jax.Array, aff: affinity.Affinity, new: Any, n_restarts: int) -> jax.Array:
    return ncut.spectral.predict(ncut.spectral.cluster(key, aff, 2, "shi-malik", n_restarts), new)


@jax.jit
def population_values(kernel: affinity.Kernel, new: Any, labels: Any, reference: Any) -> jax.Array:
    return jax.vmap(lambda labels: ncut.population_value(kernel, new, labels, reference, 2))(labels)


def trial(
    seed: int, noise: float, variance: float, n_restarts: int, sizes: list[int], n_new: int
) -> np.ndarray:
    """The population Ncut at each size and for each method, on one data set of each size."""
    rng, key, kernel = (
        np.random.default_rng(seed),
        jax.random.key(seed),
        affinity.Gaussian(variance**0.5),
    )
    new, reference, labels = moons(rng, n_new, noise), moons(rng, n_new, noise), []
    for n in sizes:
        aff = affinity.dense(moons(rng, n, noise), kernel)
        runs = jaxunsup.sweep(key, restart, None, n_restarts, data=aff, keep="best", progress=False)
        labels += [
            spectral_labels(key, aff, new, n_restarts),
            ncut.predict(ncut.predictor(aff, runs.best().labels, 2), new),
            ncut.predict(ncut.fit(key, aff, 2, progress=False), new),
        ]
    values = population_values(kernel, new, np.stack(labels), reference)
    return np.reshape(values, (len(sizes), len(METHODS)))


def draw(results: list[dict[str, Any]]) -> Figure:
    size = 2.6 * len(results), 3.6
    figure, axes = plt.subplots(1, len(results), figsize=size, squeeze=False, layout="constrained")
    for ax, result in zip(axes[0], results, strict=True):
        sizes = result["sizes"]
        for method, marker in zip(METHODS, ("o-", "s-", "x:"), strict=True):
            mean, error = result[method]["mean"], result[method]["stderr"]
            ax.errorbar(sizes, mean, 2 * error, fmt=marker, ms=4, capsize=2, label=method)
        title = "Noise {noise}, $\\sigma^2$ = {variance}\n{n_restarts:,} restarts".format(**result)
        ax.set(title=title, xscale="log", xlabel="Sample size")
        ax.set_xticks(sizes, sizes)
        ax.minorticks_off()
    axes[0, 0].set_ylabel("Population Ncut")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main() -> None:
    study = Study.from_command_line(__doc__)
    settings, n_data_sets, n_new, results = SETTINGS, 40, 10_000, []
    if study.quick:
        settings, n_data_sets, n_new = [(0.2, 0.03, 20, [200])], 3, 1000
    for setting in settings:
        values = np.array(
            [study.cached(trial)(seed, *setting, n_new) for seed in range(n_data_sets)]
        )
        # Both methods see the same data, so the error of their difference is the smaller one.
        gap = values[..., 0] - values[..., 2]
        columns = dict(
            zip(
                (*METHODS, "Spectral less ncut.fit"),
                (*np.moveaxis(values, -1, 0), gap),
                strict=True,
            )
        )
        results.append(
            dict(zip(("noise", "variance", "n_restarts", "sizes"), setting, strict=True))
        )
        for name, column in columns.items():
            error = column.std(0, ddof=1) / np.sqrt(n_data_sets)
            results[-1][name] = {"mean": column.mean(0), "stderr": error}
    study.report("moons", {"settings": results}, draw(results))


if __name__ == "__main__":
    main()
