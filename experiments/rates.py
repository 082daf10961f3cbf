"""Rates of convergence: Lemma 1, Proposition 3 and Theorem 6 of Terada and Yamamoto.

Each distribution is uniform on evenly spaced atoms in [-1, 1], with or without a gap. So a sample
of any size is a vector of counts, and the true degree and the risk are exact sums. The
distributions, the two clusters, the kernel width of 1 and the 95% level of the bounds are ours.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import jaxunsup
from experiments.study import Study, log_log_slope
from jaxunsup import affinity, ncut

KERNEL, RANK, M = affinity.Gaussian(1.0), 12, 2
C_L, C_U = np.exp(-2.0), 1.0
D = np.sqrt(C_U) / C_L
GAPS = {"Uniform": 0.0, "With a margin": 0.4}
"""Half the width of the gap in the middle."""
CURVES = "degree", "true degree", "empirical degree"


def h(a: jax.Array, b: jax.Array) -> jax.Array:
    """The paper's kernel k(x, y) / (d(x) d(y)), for points given as (x, d(x))."""
    return KERNEL.gram(a[None, :1], b[None, :1])[0, 0] / (a[1] * b[1])


def best_labels(key: jax.Array, aff: affinity.Affinity, weights: Any = None) -> jax.Array:
    keys = jax.random.split(key, 8)
    runs = jax.vmap(lambda key: ncut.wkkm.run(key, aff, M, weights=weights))(keys)
    return runs.labels[runs.loss.argmin()]


def one_sample(key: jax.Array, population: dict[str, Any], n: jax.Array) -> dict[str, jax.Array]:
    """The error of the degree, and the excess risk of the codebook from each degree."""
    atoms, d, least_risk = population["atoms"], population["degrees"], population["risk"]
    sample_key, key = jax.random.split(key)
    counts = jax.random.multinomial(sample_key, n, jnp.full(len(atoms), 1 / len(atoms)))
    aff = affinity.low_rank(atoms, KERNEL, RANK, counts)
    normalized = affinity.low_rank(jnp.column_stack([atoms, d]), h, RANK, counts)
    codebooks = {
        "true degree": ncut.predictor(aff, best_labels(key, normalized, d), M, degrees=d),
        "empirical degree": ncut.predictor(aff, best_labels(key, aff), M),
    }
    excess = {name: ncut.risk(own, atoms, d) - least_risk for name, own in codebooks.items()}
    error = abs(affinity.empirical_degree(aff, atoms) - d).max()
    return excess | {"degree": error, "trusted": aff.trusted & normalized.trusted}


def margin(atoms: np.ndarray, d: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """B, d_min and q(t) of the optimal codebook, and the r_0 up to which q meets the condition."""
    gram = np.asarray(KERNEL.gram(atoms, atoms)) / np.outer(d, d)
    masses = np.eye(M)[labels] * d[:, None] / len(d)
    centres = masses / masses.sum(0)  # As combinations of the atoms' features.
    between, middle = centres[:, 0] - centres[:, 1], centres.mean(1)
    b, d_min = np.sqrt(between @ gram @ between), masses.sum(0).min()
    distances = abs((gram - middle @ gram) @ between) / b  # From the boundary of the two cells.
    t, q = np.sort(distances), np.cumsum(d[np.argsort(distances)]) / len(d)
    slope = b * d_min / (128 * D**2)
    return {"B": b, "d_min": d_min, "slope": slope, "r_0": t[q > slope * t][0], "t": t, "q": q}


def measure(gap: float, n_atoms: int, sizes: np.ndarray, n_samples: int) -> tuple[Any, Any]:
    """Each curve's values, of shape (sizes, samples), and the distribution's margin."""
    half = gap + (1 - gap) * (np.arange(n_atoms // 2) + 0.5) / (n_atoms // 2)
    atoms = np.concatenate([-half[::-1], half])[:, None]
    aff = affinity.dense(atoms, KERNEL)
    d, best = affinity.empirical_degree(aff), ncut.fit(0, aff, M, progress=False)
    population = {"atoms": atoms, "degrees": d, "risk": ncut.risk(best, atoms, d)}
    sweep = jaxunsup.sweep(0, one_sample, {"n": sizes}, n_samples, data=population)
    if not sweep.runs()["trusted"].all():
        raise ValueError(f"A rank of {RANK} is too low for this kernel; raise it.")
    return sweep.runs(), margin(atoms, np.asarray(d), best.labels)


def bounds(n: np.ndarray, delta: float = 0.05) -> dict[str, np.ndarray]:
    """Lemma 1 and Proposition 3, each at the level 1 - delta."""
    degree = 2 * C_U**1.5 / np.sqrt(n) + (C_U - C_L) * np.sqrt(np.log(2 / delta) / (2 * n))
    complexity = 4 * np.sqrt(C_U) * D * (np.sqrt(C_U) * M * D + 2 * (M + D * C_U)) / np.sqrt(n)
    deviation = 4 * D**2 * (2 * C_U - C_L) * np.sqrt(np.log(4 / delta) / (2 * n))
    return {"Lemma 1": degree, "Proposition 3": complexity + deviation}


def draw(sizes: np.ndarray, results: dict[str, Any], margins: dict[str, Any]) -> Figure:
    figure, (degree, risk, near) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    for (name, result), colour in zip(results.items(), ("C0", "C1"), strict=True):
        for curve, ax, style in zip(CURVES, (degree, risk, risk), ("o-", "o-", "x--"), strict=True):
            label = f"{name}{'' if ax is degree else ', ' + curve}: {result[curve]['slope']:.2f}"
            ax.loglog(sizes, result[curve]["mean"], style, color=colour, ms=4, label=label)
        t, q = margins[name]["t"], margins[name]["q"]
        near.step([0, *t], [0, *q], where="post", color=colour, label=name)
    for ax, (name, bound) in zip((degree, risk), bounds(sizes).items(), strict=True):
        ax.loglog(sizes, bound, "k:", label=f"Bound of {name}")
        ax.set_xlabel("Sample size")
    degree.set_title("Mean of sup $|d_n - d|$, and slopes")
    risk.set_title("Mean excess risk, and slopes")
    near.set(title="$q(t)$: degree mass near the boundary", xlabel="$t$")
    for ax in (degree, risk, near):
        ax.legend(fontsize=8)
    return figure


def main() -> None:
    study = Study.from_command_line(__doc__)
    jax.config.update("jax_enable_x64", True)  # The excess risk falls to a millionth of the risk.
    n_atoms, n_sizes, n_samples = (100, 3, 8) if study.quick else (1000, 6, 200)
    sizes, results, margins = 30 * 3.0 ** np.arange(n_sizes), {}, {}
    for name, gap in GAPS.items():
        runs, margins[name] = study.cached(measure)(gap, n_atoms, sizes, n_samples)
        results[name] = {part: margins[name][part] for part in ("B", "d_min", "slope", "r_0")}
        for curve in CURVES:
            bound = bounds(sizes)["Lemma 1" if curve == "degree" else "Proposition 3"]
            results[name][curve] = log_log_slope(sizes, runs[curve]) | {
                "mean": runs[curve].mean(1),
                "largest_share_of_bound": (runs[curve] / bound[:, None]).max(),
            }
    numbers = {"sizes": sizes, "c_L": C_L, "D": D, **bounds(sizes), **results}
    study.report("rates", numbers, draw(sizes, results, margins))


if __name__ == "__main__":
    main()
