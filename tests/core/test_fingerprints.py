import argparse
import types

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import sparse

from jaxunsup import rbm
from jaxunsup.core.fingerprints import fingerprint


def reading(value):
    """A function that reads `value.rate` from a global."""
    return eval("lambda: [config.rate for _ in range(2)]", {"config": value, "__name__": "script"})


def module(rate):
    own = types.ModuleType("script_config")
    own.rate, own.unread = rate, np.random.default_rng().random()
    return own


MAKERS = {
    "namespace": lambda x: reading(argparse.Namespace(rate=x)),
    "module": lambda x: reading(module(x)),
    "class": lambda x: reading(type("Config", (), {"rate": x})),
    "constant": lambda x: eval(f"lambda: {x}"),
    "grad": lambda x: jax.grad(lambda w: x * w),
    "vmap": lambda x: jax.vmap(jax.checkpoint(lambda w: x * w)),
    "jit": lambda x: jax.jit(lambda w: x * w),
    "optimizer": lambda x: optax.chain(optax.add_decayed_weights(x), optax.adam(0.1)),
    "schedule": lambda x: optax.cosine_decay_schedule(x, 10),
    "frame": lambda x: pd.DataFrame({"a": [x], "b": ["text"]}),
    "sparse": lambda x: sparse.csr_array([[0, x]]),
    "settings": lambda x: rbm.Settings(regularizer=(rbm.L1 if x > 1 else rbm.L2)()),
}


@pytest.mark.parametrize("name", MAKERS)
def test_it_changes_just_when_something_that_is_read_does(name):
    first, same, other = (fingerprint(MAKERS[name](x)) for x in (1.0, 1.0, 2.0))
    assert first == same != other
