"""The contenders of the RBM benchmarks. Each trains on `data["x_train"]`, and returns W, b and c.

A Gaussian model returns the standard deviations too, with b in units of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from experiments import data as files
from experiments.benchmarks.pytorch import ONE_EPOCH, Loop

Data = dict[str, Any]
Call = Callable[[], Any]


def dataset(name: str, n_rows: int | None = None) -> Data:
    """The splits of a data set in float32, with at most `n_rows` to train on."""
    arrays = files.load(name)
    splits = (split for split in ("x_train", "x_valid", "x_test") if split in arrays)
    data = {split: arrays[split].astype(np.float32) for split in splits}
    return data | {"x_train": data["x_train"][:n_rows]}


def jaxunsup(n_hidden: int, options: Callable[[], Data], data: Data) -> Call:
    """`rbm.fit`. Its options are made in the contender's own process, before the clock starts."""
    from jaxunsup import rbm

    settings = options()

    def call() -> list[np.ndarray]:
        model = rbm.fit(0, data["x_train"], n_hidden, progress=False, **settings).model
        w, b, c = map(np.asarray, model.parameters[:3])
        if not isinstance(model.units, rbm.Gaussian):
            return [w, b, c]
        scale = np.asarray(model.units.scale)
        shift = np.asarray(model.units.centre) / scale
        return [w, b + shift, c - shift @ w, scale]

    return call


def scikit_learn(n_hidden: int, options: Data, data: Data) -> Call:
    from sklearn.neural_network import BernoulliRBM

    def call() -> list[np.ndarray]:
        model = BernoulliRBM(n_hidden, random_state=0, **options).fit(data["x_train"])
        return [model.components_.T, model.intercept_visible_, model.intercept_hidden_]

    return call


def learnergy(name: str, n_hidden: int, options: Data, data: Data) -> Call:
    import torch
    from learnergy.models import bernoulli

    def call() -> list[np.ndarray]:
        torch.manual_seed(0)
        x = torch.from_numpy(data["x_train"])
        model = getattr(bernoulli, name)(x.shape[1], n_hidden, **options)
        model.fit(torch.utils.data.TensorDataset(x, torch.zeros(len(x))), 100, epochs=1)
        return [parameter.detach().numpy() for parameter in (model.W, model.a, model.b)]

    return call


def _torch_start(visible: str, n_hidden: int, data: Data, device: str) -> tuple[Any, list[Any]]:
    """Dense rows, and W, b and c as `rbm.fit` starts them; for Gaussian units also log s."""
    import torch

    torch.manual_seed(0)
    x = data["x_train"]
    x = torch.from_numpy(x.toarray() if sparse.issparse(x) else x).to(device)
    w = 0.01 * torch.randn(x.shape[1], n_hidden, device=device)
    mean, c = x.mean(0), x.new_zeros(n_hidden)
    if visible == "gaussian":
        scale = x.std(0)
        return x, [w, mean / scale, c, scale.log()]
    return x, [w, mean.logit(1e-4) if visible == "bernoulli" else (mean + 1e-4).log(), c]


def _torch_result(parameters: list[Any]) -> list[np.ndarray]:
    w, b, c, *log_scale = (parameter.numpy(force=True) for parameter in parameters)
    return [w, b, c, *map(np.exp, log_scale)]


def _torch_words(field: Any, lengths: Any) -> Any:
    import torch

    drawn = torch.multinomial(field.softmax(1), int(lengths.max()), replacement=True)
    used = torch.arange(drawn.shape[1], device=field.device) < lengths
    return torch.zeros_like(field).scatter_add_(1, drawn, used.float())


def plain_pytorch(
    visible: str, n_hidden: int, batch_size: int, rate: float, data: Data, loop: Loop = ONE_EPOCH
) -> Call:
    """PCD-1 as it is usually written: autograd of the free energy, and `optim.SGD`."""
    import torch

    def call() -> list[np.ndarray]:
        x, parameters = _torch_start(visible, n_hidden, data, loop.device)
        w, b, c, *log_scale = (parameter.requires_grad_() for parameter in parameters)
        optimizer = torch.optim.SGD(parameters, rate)

        def energy_and_inputs(v: Any) -> tuple[Any, Any]:
            t = v / log_scale[0].exp() if log_scale else v
            inputs = t @ w + (c * t.sum(1, keepdim=True) if visible == "replicated_softmax" else c)
            own = (t - b).square().sum(1) / 2 if log_scale else -t @ b
            return (own - torch.nn.functional.softplus(inputs).sum(1)).mean(), inputs.detach()

        chains = x.new_zeros(batch_size, n_hidden)

        def update(index: Any) -> None:
            v = x[index]
            with torch.no_grad():
                field = b + chains[: len(v)] @ w.T
                if visible == "bernoulli":
                    sample = torch.bernoulli(field.sigmoid())
                elif visible == "gaussian":
                    sample = (field + torch.randn_like(field)) * log_scale[0].exp()
                else:
                    sample = _torch_words(field, v.sum(1, keepdim=True))
            negative, inputs = energy_and_inputs(sample)
            chains[: len(v)] = torch.bernoulli(inputs.sigmoid())
            optimizer.zero_grad()
            (energy_and_inputs(v)[0] - negative).backward()
            optimizer.step()

        loop.run(update, len(x), batch_size)
        return _torch_result(parameters)

    return call


def tuned_pytorch(
    visible: str, n_hidden: int, batch_size: int, rate: float, data: Data, loop: Loop = ONE_EPOCH
) -> Call:
    """The same with derived gradients, updates in place and faster random bits."""
    import torch

    def coins(probability: Any) -> Any:
        return torch.rand_like(probability).lt_(probability)

    def call() -> list[np.ndarray]:
        x, parameters = _torch_start(visible, n_hidden, data, loop.device)
        w, b, c, *log_scale = parameters
        chains = x.new_zeros(batch_size, n_hidden)

        def update(index: Any) -> None:
            v, bias, size = x[index], c, 1
            field = torch.addmm(b, chains[: len(v)], w.T)
            if visible == "bernoulli":
                sample = coins(field.sigmoid_())
            elif visible == "gaussian":
                v /= log_scale[0].exp()
                sample = torch.randn_like(field).add_(field)
            else:
                size = v.sum(1, keepdim=True)
                sample, bias = _torch_words(field, size), size * c
            h, sample_h = (torch.addmm(bias, t, w).sigmoid_() for t in (v, sample))
            chains[: len(v)] = coins(sample_h)
            if visible == "gaussian":
                log_scale[0] += rate * ((v * (v - torch.addmm(b, h, w.T))).mean(0) - 1)
            w.addmm_(v.T, h, alpha=rate / len(v)).addmm_(sample.T, sample_h, alpha=-rate / len(v))
            b.add_((v - sample).mean(0), alpha=rate)
            c.add_((size * (h - sample_h)).mean(0), alpha=rate)

        loop.run(update, len(x), batch_size)
        return _torch_result(parameters)

    return call
