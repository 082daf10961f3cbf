import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.utils import Bunch

from experiments import data


@pytest.fixture(autouse=True)
def _empty_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("JAXUNSUP_DATA", str(tmp_path))


def test_a_file_comes_before_a_fetcher_and_its_counts_are_sparse(tmp_path):
    counts = sparse.csr_array(np.eye(3, 5))
    (tmp_path / "text").mkdir()
    parts = {f"x_{part}": getattr(counts, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "text/20newsgroups_2000.npz", **parts)
    assert (data.load("text/20newsgroups_2000")["x"].toarray() == np.eye(3, 5)).all()


def test_a_fetched_table_is_split_as_usual(monkeypatch):
    table = np.ones((7797, 2)), np.array(["1", "2", "3"] * 2599, object)
    monkeypatch.setattr(datasets, "fetch_openml", lambda **options: table)
    arrays = data.load("real/isolet")
    assert (len(arrays["x_train"]), arrays["y_test"][:3].tolist()) == (6238, [1, 2, 0])


def test_fetched_text_is_counted_in_the_training_vocabulary(monkeypatch):
    texts = {"train": ["the cat cat dog"], "test": ["dog emu"]}
    monkeypatch.setattr(
        datasets, "fetch_20newsgroups", lambda subset: Bunch(data=texts[subset], target=[0])
    )
    arrays = data.load("text/20newsgroups_2000")
    assert [arrays[name].toarray().tolist() for name in ("x_train", "x_test")] == [
        [[2, 1]],
        [[0, 1]],
    ]


@pytest.mark.parametrize("name", ["binary/nips", "images/mnist"])
def test_with_neither_the_error_says_what_to_put_where(monkeypatch, tmp_path, name):
    def offline(**options):
        raise OSError("no network")

    monkeypatch.setattr(datasets, "fetch_openml", offline)
    with pytest.raises(FileNotFoundError, match=f"Put the data at {tmp_path / name}.npz"):
        data.load(name)
