"""The jobs that have a PyTorch peer, with both sides on one NVIDIA GPU."""

from collections.abc import Callable
from functools import partial

from experiments.benchmarks import deep_speed, ncut_kernels, rbm_speed
from experiments.benchmarks import rbm_contenders as contenders
from experiments.benchmarks.harness import Contender, Report, Target, compare
from experiments.benchmarks.pytorch import Loop
from experiments.benchmarks.rbm_contenders import Call
from experiments.benchmarks.rbm_judges import reconstruction


def _training(
    ours: Contender, plain: Callable[..., Call], tuned: Callable[..., Call], epochs: int
) -> Report:
    peers = {
        "plain PyTorch": partial(plain, loop=Loop("cuda", epochs)),
        "tuned PyTorch": partial(tuned, loop=Loop("cuda", epochs)),
        "graphed PyTorch": partial(tuned, loop=Loop("cuda", epochs, graphed=True)),
    }
    mnist = partial(contenders.dataset, "binary/binarized_mnist")
    runs = compare(mnist, {"jaxunsup": ours} | peers, reconstruction)
    ratios = {peer: runs[peer].warm / runs["jaxunsup"].warm for peer in peers}
    return Report(runs, [Target(f"Warm speed-up on {peer}", ratios[peer], 2) for peer in peers])


def _rbm(n_hidden: int, batch_size: int, epochs: int = 10, rate: float = 0.05) -> Report:
    options = partial(rbm_speed.sgd_epoch, rate, batch_size=batch_size, epochs=epochs)
    job = "bernoulli", n_hidden, batch_size, rate
    peers = (partial(peer, *job) for peer in (contenders.plain_pytorch, contenders.tuned_pytorch))
    return _training(partial(contenders.jaxunsup, n_hidden, options), *peers, epochs)


def bench_rbm() -> Report:
    """Ten epochs of PCD-1 with SGD: 50,000 rows of binarized MNIST, 500 units, batch 100."""
    return _rbm(500, 100)


def bench_large_rbm() -> Report:
    """The same with 4,000 units and batch 1,000."""
    return _rbm(4000, 1000)


def bench_dbm() -> Report:
    """Four joint epochs of a 784-500-1000 DBM on those rows: 5 mean-field iterations, PCD-1."""
    ours = partial(deep_speed.our_dbm, epochs=4)
    return _training(ours, deep_speed.plain_dbm, deep_speed.tuned_dbm, 4)


def bench_ais() -> Report:
    """AIS with 100 chains and 2,000 temperatures on Salakhutdinov and Murray's CD-25 model."""
    return rbm_speed.bench_ais("cuda")


def bench_million() -> Report:
    """`from_kernel` and `fit`: 1,000,000 two-moon points, noise 0.1, sigma 0.15."""
    return ncut_kernels.bench_million("cuda")
