import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from jaxunsup import Status, deep, load, rbm, save
from jaxunsup.core import encoding
from jaxunsup.core.pytree import Pytree


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "object.safetensors"


def test_every_kind_of_leaf_comes_back_as_it_was(path):
    matrix = np.arange(6.0).reshape(2, 3)
    leaves = [matrix.T, matrix[:, ::2], np.float32(1), np.zeros((0, 2), bool), np.array(["é", ""])]
    leaves += [jnp.arange(3), jnp.ones(2, jnp.bfloat16), jnp.full(2, 0.5), jnp.asarray(2)]
    leaves += [
        np.arange(3, dtype=">i4"),
        2**70,
        float("inf"),
        True,
        "text",
        b"text",
        Status.STOPPED,
    ]
    nest = {"z": leaves, (1, 2): (None, np.dtype("float32")), 3: optax.adam(0.1).init(jnp.ones(2))}
    save(path, nest)
    loaded = load(path)
    assert list(loaded) == list(nest)
    assert type(loaded[3][0]) is type(nest[3][0])
    for new, old in zip(loaded["z"], leaves, strict=True):
        assert type(new) is type(old)
        assert getattr(new, "weak_type", None) == getattr(old, "weak_type", None)
        assert np.asarray(new).dtype.name == np.asarray(old).dtype.name
        assert_array_equal(new, old)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_keys_keep_their_streams(path, impl):
    save(path, key := jax.random.key(3, impl=impl))
    assert jax.random.uniform(load(path)) == jax.random.uniform(key)


def test_double_precision_is_never_rounded(path):
    with jax.enable_x64():
        save(path, jnp.array([1 + 1e-12]))
    assert load(path)[0] == 1 + 1e-12


class Target(rbm.Regularizer):
    level: float = 0.1


class Pair(NamedTuple):
    first: int
    second: int


def test_a_users_own_code_is_passed_again(path):
    double, triple = (lambda x: 2 * x), (lambda x: 3 * x)
    settings = rbm.Settings(regularizer=Target(0.3), optimizer=optax.sgd)
    save(path, (settings, double, triple, Pair(1, 2), rbm.Settings()))
    with pytest.raises(ValueError, match="your own Target, <lambda>, Pair,"):
        load(path, optax.sgd, double)
    expected = settings, double, triple, Pair(1, 2), rbm.Settings()
    assert load(path, Pair, double, optax.sgd, Target, triple) == expected


def forged(path, tree, version="1"):
    path.parent.mkdir(exist_ok=True)
    save_file({}, path, {"jaxunsup": version, "tree": json.dumps(tree), "own": "[]"})


@pytest.mark.parametrize(
    "tree",
    [
        {"function": "this.s"},
        {"function": "print"},
        {"class": "this.Anything", "fields": {}},
        {"class": "Target", "fields": {}},
        {"class": "", "fields": {}},
        {"class": "core.Journal", "fields": {}},
        {"class": "rbm.RBM", "fields": {"colour": 1}},
        {"array": "0", "kind": "jax"},
        [1],
    ],
)
def test_a_file_cannot_reach_anything_by_name(path, tree):
    forged(path, tree)
    with pytest.raises(ValueError, match="damaged, or names something"):
        load(path)
    assert "this" not in sys.modules


def test_truncated_foreign_and_newer_files_are_told_apart(path):
    save(path, np.ones(100))
    content = path.read_bytes()
    for broken in (content[:-1], content[:20], b"", b"\x80\x04 a pickle, perhaps"):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="truncated, or is not"):
            load(path)
    save_file({"weights": np.ones(2)}, path)
    with pytest.raises(ValueError, match="a safetensors file, but not one of jaxunsup"):
        load(path)
    forged(path, None, "2")
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save(path, "old")
    with pytest.raises(TypeError, match=r"the object\['a'\]\[0\] is a .*Path"):
        save(path, {"a": [Path()]})
    with pytest.raises(TypeError, match="Network, which cannot be saved"):
        save(path, deep.Network(None))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(path, "new")
    assert (load(path), list(path.parent.iterdir())) == ("old", [path])


def test_the_librarys_classes_have_distinct_names():
    classes = {c for c in encoding._subclasses(Pytree) if c.__module__.startswith("jaxunsup.")}
    assert len({*map(encoding.library_name, classes)}) == len(classes) > 50
