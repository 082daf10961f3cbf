import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from jaxunsup.core import checks, memory
from jaxunsup.core.padding import SMALL, padded_size


def test_every_kind_of_key_is_the_same_key():
    keys = (7, np.int64(7), jax.random.PRNGKey(7), jax.random.key(7))
    assert len({jax.random.key_data(checks.as_key(key)).tobytes() for key in keys}) == 1


@pytest.mark.parametrize("key", [None, 0.5, "0", np.zeros((3, 2))])
def test_other_keys_are_refused(key):
    with pytest.raises(TypeError, match="key must be"):
        checks.as_key(key)


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array, pd.DataFrame])
def test_nan_is_located(convert):
    x = np.ones((4, 3))
    x[2, 1] = x[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        checks.as_rows("x", convert(x))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1.0, np.inf]], "infinity"),
        (np.zeros((0, 2)), "empty"),
        ([["a", "b"]], "real numbers"),
        ([[1, 2], [3]], "rectangular"),
        (np.ones(3), "reshape"),
        (np.ones((2, 2), complex), "real numbers"),
    ],
)
def test_bad_tables_are_named(value, message):
    with pytest.raises((TypeError, ValueError), match=f"x .*{message}"):
        checks.as_rows("x", value)


def test_duplicate_sparse_entries_add_without_overflow():
    entries = sparse.coo_array((np.uint8([200, 200]), ([0, 0], [1, 1])), shape=(1, 2))
    assert checks.as_rows("x", entries).toarray().tolist() == [[0, 400]]


def test_an_oversized_job_gets_an_estimate():
    with pytest.raises(ValueError, match=r"1,048,576.0 GiB.*shrink it"):
        memory.check_memory("The job", 2**50, "shrink it")


@given(st.integers(1, 10**8))
def test_padding_holds_the_rows_and_wastes_little(n):
    assert n <= padded_size(n) <= max(SMALL, n + 512, 1.0625 * n)
    assert padded_size(padded_size(n)) == padded_size(n)


def test_importing_loads_no_extras_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxunsup
jaxunsup.ncut.fit, jaxunsup.rbm.fit, jaxunsup.affinity.from_kernel
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
