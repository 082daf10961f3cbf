"""Each experiment at its quick size, each notebook, and the README. `make examples` runs these."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose

from experiments import classification
from tests.test_docs import PAGES

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an experiment with no outside data, and give its numbers."""
    monkeypatch.delenv("JAXUNSUP_DATA", raising=False)

    def numbers(name, *options):
        command = "-m", f"experiments.{name}", "--quick", "--output", tmp_path, *options
        subprocess.run([sys.executable, *command], cwd=ROOT, check=True)
        (file,) = tmp_path.glob(f"quick/{name}*.json")
        assert file.with_suffix(".png").exists()
        return json.loads(file.read_text())

    return numbers


@pytest.mark.parametrize("task", classification.TASKS)
def test_classification(run, task):
    for row in run("classification", "--tasks", task)[task].values():
        assert row["logistic"]["mean"] < 50


def test_overfitting(run):
    table = run("overfitting")["digits"]
    assert len(table) == 9
    assert all(row["train"][-1]["value"] > row["test"][-1]["value"] for row in table.values())


def test_moons_resumes_and_repeats(run, tmp_path):
    first = run("moons")
    lost, *kept = sorted(tmp_path.rglob("output.pkl"))
    lost.unlink()
    times = [file.stat().st_mtime_ns for file in kept]
    assert run("moons") == first
    assert [file.stat().st_mtime_ns for file in kept] == times
    assert 0.03 < first["settings"][0]["Spectral clustering"]["mean"][0] < 0.2


def test_segmentation(run):
    for name, values in run("segmentation").items():
        if name != "variances":
            assert values["Ncut"]["ncut"][0] <= values["Shi-Malik"]["ncut"][0] * 1.0001


def test_rates(run):
    margin = run("rates")["With a margin"]
    assert margin["r_0"] > 0.4
    assert_allclose(
        [margin[name]["slope"] for name in ("degree", "true degree")], [-0.5, -1], atol=0.4
    )


def test_consistency(run):
    adaptive = run("consistency")["sparse"]["Adaptive L1"]
    assert adaptive["exact"][-1] == 1
    assert adaptive["error"][-1] < 0.3


def test_growth(run):
    layers = run("growth")["Dropout"]["layers on means"]
    exact, bound = (np.array([*layers[name].values()]) for name in ("likelihood", "bound"))
    assert (bound[0] < exact[0] + 4 * np.hypot(exact[1], bound[1])).all()


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_notebook_runs_and_is_stored_with_its_figures(file, monkeypatch):
    def n_figures(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
        return sum("image/png" in output.get("data", ()) for output in outputs)

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(file, 4)
    n_stored = n_figures(notebook)
    assert n_figures(NotebookClient(notebook).execute()) == n_stored > 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_runs_from_an_install_outside_the_checkout(source, tmp_path, monkeypatch):
    def pip(command, *arguments):
        subprocess.run(
            [sys.executable, "-m", "pip", command, "-q", "--no-deps", *arguments], check=True
        )

    package = f"git+{ROOT.resolve().as_uri()}"
    if source == "wheel":
        pip("wheel", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    pip("install", "--target", tmp_path / "site", package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    script = PAGES["README.md"] + "print(jaxunsup.plot.__file__)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1].startswith(str(tmp_path / "site"))
