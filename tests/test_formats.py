"""Files of every released format still open, and answer as they did when they were written."""

import shutil

import jax
import pytest
from numpy.testing import assert_allclose

import jaxunsup
from jaxunsup.core import loop
from tests import saved

FILES = sorted(saved.FOLDER.glob("*/*.safetensors"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_object_answers_as_it_did(path, tmp_path):
    obj, expected = jaxunsup.load(path, saved.cauchy)
    for new, old in zip(jax.tree.leaves(saved.answer(path.stem, obj)), expected, strict=True):
        assert_allclose(new, old, rtol=1e-4, atol=1e-6)
    jaxunsup.save(tmp_path / "again", obj)
    again = jaxunsup.load(tmp_path / "again", saved.cauchy)
    assert list(map(repr, jax.tree.leaves(again))) == list(map(repr, jax.tree.leaves(obj)))


@pytest.mark.parametrize("path", sorted(saved.FOLDER.glob("*/checkpoint")))
def test_a_finished_checkpoint_is_taken_up_without_training(path, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "advance", None)
    trained = saved.fit_with(shutil.copy(path, tmp_path))
    assert trained.history["epoch"].tolist() == [1, 2, 3, 4]
