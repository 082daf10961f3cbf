"""The time of an epoch of DBN pre-training and of joint DBM training, beside the peers."""

from typing import Any

import numpy as np

from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.pytorch import ONE_EPOCH, Loop
from experiments.benchmarks.rbm_contenders import Call, Data
from experiments.benchmarks.rbm_judges import reconstruction
from experiments.benchmarks.rbm_speed import MNIST, sgd_epoch

N_ITERATIONS = 5
DBM_RATE = 0.01


def _our_dbn(data: Data) -> Call:
    import jax

    from jaxunsup import deep

    options = sgd_epoch(0.05, "ContrastiveDivergence", progress=False)

    def call() -> Any:
        model = jax.device_get(deep.dbn.fit(0, data["x_train"], (500, 500), **options).model)
        return model.layers[0].parameters[:3]

    return call


def _learnergy_dbn(data: Data) -> Call:
    import torch
    from learnergy.models.deep import DBN

    each = {"steps": 1, "learning_rate": 0.05, "momentum": 0, "decay": 0, "temperature": 1}

    def call() -> Any:
        torch.manual_seed(0)
        x = torch.from_numpy(data["x_train"])
        options = {name: (value, value) for name, value in each.items()}
        model = DBN(("bernoulli", "bernoulli"), x.shape[1], (500, 500), **options)
        model.fit(torch.utils.data.TensorDataset(x, torch.zeros(len(x))), 100, (1, 1))
        first = model.models[0]
        return [parameter.detach().numpy() for parameter in (first.W, first.a, first.b)]

    return call


def bench_dbn() -> Report:
    """One epoch of CD-1 with SGD in each layer of a 784-500-500 DBN: 10,000 rows, batch 100."""
    runs = compare(MNIST, {"jaxunsup": _our_dbn, "learnergy": _learnergy_dbn}, reconstruction, 5)
    return Report(
        runs, [Target("Warm speed-up", runs["learnergy"].warm / runs["jaxunsup"].warm, 3)]
    )


def _first_parameters(data: Data) -> list[np.ndarray]:
    """W1, W2, and the biases of the three layers."""
    rng, mean = np.random.default_rng(0), data["x_train"].mean(0).clip(1e-4)
    weights = [rng.normal(0, 0.01, shape) for shape in ((784, 500), (500, 1000))]
    biases = [np.log(mean / (1 - mean)), np.zeros(500), np.zeros(1000)]
    return [np.float32(x) for x in weights + biases]


def our_dbm(data: Data, epochs: int = 1) -> Call:
    from jaxunsup import deep, rbm

    w1, w2, b, c1, c2 = _first_parameters(data)
    start = deep.DBM((rbm.RBM(w1, b, c1), rbm.RBM(w2, 0 * c1, c2)), N_ITERATIONS)
    options = sgd_epoch(DBM_RATE, start=start, epochs=epochs, progress=False)

    def call() -> Any:
        model = deep.dbm.fit(0, data["x_train"], (500, 1000), **options).model
        return [*map(np.asarray, model.layers[0].parameters[:3])]

    return call


def plain_dbm(data: Data, loop: Loop = ONE_EPOCH) -> Call:
    """As it is usually written: conditionals as functions, autograd of the energy, `optim.SGD`."""
    import torch

    first = _first_parameters(data)

    def call() -> Any:
        torch.manual_seed(0)
        x = torch.from_numpy(data["x_train"]).to(loop.device)
        parameters = [torch.tensor(array, device=loop.device) for array in first]
        w1, w2, b, c1, c2 = (parameter.requires_grad_() for parameter in parameters)
        optimizer = torch.optim.SGD(parameters, DBM_RATE)

        def middle(v: Any, top: Any) -> Any:
            return torch.sigmoid(v @ w1 + top @ w2.T + c1)

        def energy(v: Any, h: Any, top: Any) -> Any:
            return -(v @ b + ((v @ w1 + c1) * h).sum(1) + ((h @ w2 + c2) * top).sum(1)).mean()

        chains = x.new_zeros(100, 500)

        def update(index: Any) -> None:
            v = x[index]
            with torch.no_grad():
                h = middle(v, x.new_full((100, 1000), 0.5))
                for _ in range(N_ITERATIONS):
                    top = torch.sigmoid(h @ w2 + c2)
                    h = middle(v, top)
                sample_v = torch.bernoulli(torch.sigmoid(chains @ w1.T + b))
                sample_top = torch.bernoulli(torch.sigmoid(chains @ w2 + c2))
                sample_h = middle(sample_v, sample_top)
                torch.bernoulli(sample_h, out=chains)
            optimizer.zero_grad()
            (energy(v, h, top) - energy(sample_v, sample_h, sample_top)).backward()
            optimizer.step()

        loop.run(update, len(x), 100)
        return [parameter.numpy(force=True) for parameter in (w1, b, c1)]

    return call


def tuned_dbm(data: Data, loop: Loop = ONE_EPOCH) -> Call:
    """With derived gradients, no repeated product, updates in place and faster random bits."""
    import torch

    first = _first_parameters(data)

    def coins(inputs: Any) -> Any:
        return torch.rand_like(inputs).lt_(inputs.sigmoid_())

    def call() -> Any:
        torch.manual_seed(0)
        x = torch.from_numpy(data["x_train"]).to(loop.device)
        w1, w2, b, c1, c2 = (torch.tensor(array, device=loop.device) for array in first)
        chains, step = x.new_zeros(100, 500), DBM_RATE / 100

        def update(index: Any) -> None:
            v = x[index]
            below = torch.addmm(c1, v, w1)
            h = (below + w2.sum(1) / 2).sigmoid_()
            for _ in range(N_ITERATIONS):
                top = torch.addmm(c2, h, w2).sigmoid_()
                h = torch.addmm(below, top, w2.T).sigmoid_()
            sample_v, sample_top = (
                coins(torch.addmm(b, chains, w1.T)),
                coins(torch.addmm(c2, chains, w2)),
            )
            sample_h = torch.addmm(c1, sample_v, w1).addmm_(sample_top, w2.T)
            chains.uniform_().lt_(sample_h.sigmoid_())
            w1.addmm_(v.T, h, alpha=step).addmm_(sample_v.T, sample_h, alpha=-step)
            w2.addmm_(h.T, top, alpha=step).addmm_(sample_h.T, sample_top, alpha=-step)
            for bias, gap in ((b, v - sample_v), (c1, h - sample_h), (c2, top - sample_top)):
                bias.add_(gap.sum(0), alpha=step)

        loop.run(update, len(x), 100)
        return [parameter.numpy(force=True) for parameter in (w1, b, c1)]

    return call


def bench_dbm() -> Report:
    """One joint epoch of a 784-500-1000 DBM: 5 mean-field iterations, PCD-1, SGD, 10,000 rows."""
    peers = {"plain PyTorch": plain_dbm, "tuned PyTorch": tuned_dbm}
    runs = compare(MNIST, {"jaxunsup": our_dbm} | peers, reconstruction, 5)
    ratios = {peer: runs[peer].warm / runs["jaxunsup"].warm for peer in peers}
    return Report(runs, [Target(f"Warm speed-up on {peer}", ratios[peer], 2) for peer in peers])
