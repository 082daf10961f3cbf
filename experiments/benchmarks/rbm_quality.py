"""Held-out likelihoods, beside the peers and the published values.

Every setting here was chosen on validation rows.
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import rbm_contenders as contenders
from experiments.benchmarks import rbm_judges as judges
from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.rbm_contenders import Call, Data, dataset

MNIST = partial(dataset, "binary/binarized_mnist")


def bench_mnist() -> Report:
    """Binarized MNIST, 500 units, beside scikit-learn at rate 0.02, batch 20 and 10 epochs."""
    theirs = {"learning_rate": 0.02, "batch_size": 20, "n_iter": 10}
    entrants = {
        "jaxunsup, 2 epochs": partial(contenders.jaxunsup, 500, partial(dict, epochs=2)),
        "jaxunsup, default": partial(contenders.jaxunsup, 500, dict),
        "scikit-learn": partial(contenders.scikit_learn, 500, theirs),
    }
    runs = compare(MNIST, entrants, judges.log_likelihood, 0)
    short, default, peer = runs.values()
    targets = [
        Target("2 epochs: test log-likelihood", short.scores["test"], peer.scores["test"]),
        Target("2 epochs: cold speed-up", peer.cold / short.cold, 10),
        Target("Default: test log-likelihood", default.scores["test"], -92),
        Target("Default: cold time over scikit-learn's", default.cold / peer.cold, at_most=2),
        Target("Default: lead on independent bits", _lead(default, MNIST()), 0),
    ]
    return Report(runs, targets)


def _lead(run: Any, data: Data) -> float:
    return run.scores["test"] - judges.independent_bits(data)


def _recipe() -> Data:
    from jaxunsup import rbm

    return {
        "epochs": 150,
        "learning_rate": 0.01,
        "sampler": rbm.Persistent(n_steps=5),
        "regularizer": (rbm.L1(strength=8e-5), rbm.L2(strength=1e-5)),
    }


def _both_ways(data: Data, result: Any) -> dict[str, float]:
    from jaxunsup import rbm

    model, x = rbm.RBM(*result), data["x_test"]
    estimate = rbm.log_likelihood(0, model, x, n_temperatures=32_000, progress=False)
    own = {"AIS": estimate.value, "its error": estimate.stderr, "reverse AIS": estimate.reverse}
    return judges.log_likelihood(data, result) | own


def bench_recipe() -> Report:
    """The long recipe for binarized MNIST, also scored by `rbm.log_likelihood` both ways.

    It is `epochs=150`, `learning_rate=0.01`, `sampler=rbm.Persistent(n_steps=5)`, L1 of 8e-5 and L2
    of 1e-5. The library's AIS has 32,000 temperatures. Salakhutdinov and Murray's (2008) CD-25
    model has -86.34.
    """
    runs = compare(MNIST, {"jaxunsup": partial(contenders.jaxunsup, 500, _recipe)}, _both_ways, 0)
    run = runs["jaxunsup"]
    targets = [
        Target("Test log-likelihood", min(run.scores["test"], run.scores["AIS"]), -85.5),
        Target("AIS less reverse AIS", run.scores["AIS"] - run.scores["reverse AIS"], -1.5, 1.5),
        Target("Minutes", run.cold / 60, at_most=20),
    ]
    return Report(runs, targets)


def _small(name: str) -> Data:
    from jaxunsup import rbm

    sampler = rbm.Persistent(n_steps=3)
    return {
        "mushrooms": {"epochs": 1000},
        "nips": {"epochs": 1000, "sampler": sampler, "regularizer": rbm.L2(strength=1e-2)},
        "dna": {"epochs": 1500, "sampler": sampler, "regularizer": rbm.L1(strength=4e-3)},
    }[name]


def bench_exact() -> Report:
    """Exact test log-likelihoods with 23 hidden units.

    mushrooms has 1,000 epochs; nips has 1,000, PCD-3 and L2 of 0.01; dna has 1,500, PCD-3 and L1 of
    0.004.
    """
    runs, targets = {}, []
    for name, goal in {"mushrooms": -14, "nips": -275, "dna": -96.5}.items():
        entrant = {name: partial(contenders.jaxunsup, 23, partial(_small, name))}
        runs |= compare(partial(dataset, f"binary/{name}"), entrant, judges.log_likelihood, 0)
        targets.append(Target(name, runs[name].scores["test"], goal))
    return Report(runs, targets)


def bench_defaults() -> Report:
    """The default `fit`, beside the better of scikit-learn's default and a long, slow run.

    That run has rate 0.02, batch 20 and about 10,000 updates.
    """
    runs, targets = {}, []
    for name in ("mushrooms", "dna", "nips", "nltcs", "plants"):
        load = partial(dataset, f"binary/{name}")
        data = load()
        slow = {"learning_rate": 0.02, "batch_size": 20, "n_iter": 200_000 // len(data["x_train"])}
        for n_hidden in (16, 200):
            job = f"{name}, {n_hidden} units"
            entrants = {
                f"{job}: jaxunsup": partial(contenders.jaxunsup, n_hidden, dict),
                f"{job}: scikit-learn": partial(contenders.scikit_learn, n_hidden, {}),
                f"{job}: scikit-learn, slow": partial(contenders.scikit_learn, n_hidden, slow),
            }
            runs |= compare(load, entrants, judges.log_likelihood, 0)
            ours, *peers = (runs[entrant] for entrant in entrants)
            lead = ours.scores["test"] - max(peer.scores["test"] for peer in peers)
            targets.append(Target(f"{job}: lead on scikit-learn", lead, 0))
            targets.append(Target(f"{job}: lead on independent bits", _lead(ours, data), 0))
    return Report(runs, targets)


def _lda(data: Data) -> Call:
    from sklearn.decomposition import LatentDirichletAllocation

    priors = {"doc_topic_prior": 0.1, "topic_word_prior": 0.05}
    model = LatentDirichletAllocation(50, max_iter=30, n_jobs=2, random_state=0, **priors)
    return lambda: (model.fit(data["x_train"]).components_, model.doc_topic_prior_)


def _perplexity(data: Data, result: Any) -> dict[str, float]:
    from jaxunsup import rbm

    x = data["x_test"][::5]
    if np.isscalar(result[1]):
        return {
            "perplexity": judges.lda_perplexity(*result, x, 400),
            "with 50 particles": judges.lda_perplexity(*result, x, 50),
        }
    model = rbm.RBM(*result, units=rbm.ReplicatedSoftmax())
    estimate = rbm.perplexity(0, model, x, n_temperatures=8000, progress=False)
    return {"perplexity": estimate.value, "error": estimate.stderr, "reverse": estimate.reverse}


def bench_perplexity() -> Report:
    """The default replicated softmax with 50 units, beside LDA with 50 topics, on 20 Newsgroups.

    Both are scored on the probability of the word sequences of every fifth test document.

    LDA's filter has 400 particles, and overstates its perplexity a little. The library's AIS has
    8,000 temperatures and does not converge on the longest documents, so any lead is uncertain.
    """
    ours = partial(contenders.jaxunsup, 50, partial(dict, visible="replicated_softmax"))
    news = partial(dataset, "text/20newsgroups_2000")
    runs = compare(news, {"jaxunsup": ours, "scikit-learn LDA": _lda}, _perplexity, 0)
    value, peer = (run.scores["perplexity"] for run in runs.values())
    return Report(runs, [Target("Perplexity", value, at_most=peer)])
