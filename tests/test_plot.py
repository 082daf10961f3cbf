import subprocess
import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxunsup
from jaxunsup import affinity, deep, ncut, plot, rbm

X = np.array([[0.0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
LABELS = np.array([1, 1, 1, 0, 0, 0])


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    figure, ax = plt.subplots(figsize=(4, 4))
    yield ax
    figure.canvas.draw()
    plt.close("all")


def test_each_point_lies_in_a_region_of_its_own_colour(ax):
    fitted = ncut.predictor(affinity.dense(X, affinity.Gaussian(1.0)), LABELS, 2)
    assert plot.clusters(X, fitted, ax=ax) is ax
    regions, points = ax.images[0].get_array(), ax.collections[0].get_facecolor()
    assert_array_equal([regions[0, 0], regions[-1, -1]], points[[0, -1]])
    assert (points[0] != points[-1]).any()


def test_an_estimator_stands_for_its_result(ax):
    plot.clusters(X, jaxunsup.estimators.KernelKMeans(2).fit(X), ax=ax)
    assert_array_equal(ax.images[0].get_array()[0, 0], ax.collections[0].get_facecolor()[0])


def test_bare_labels_of_any_kind_give_no_regions(ax):
    plot.clusters(X, [*"aaabbc"], ax=ax)
    assert (len(ax.images), len(np.unique(ax.collections[0].get_facecolor(), axis=0))) == (0, 3)
    with pytest.raises(ValueError, match="pass an embedding"):
        plot.clusters(np.ones((6, 3)), LABELS)


def test_segments_are_tinted_and_outlined_whatever_their_numbers(ax):
    labels = np.arange(12)[None].repeat(5, 0) > 5
    shown = plot.segments(np.zeros((5, 12), np.uint8), labels, ax=ax).images[0].get_array()
    assert (shown == 1).all(-1).sum(0).tolist() == [0] * 5 + [5, 5] + [0] * 5
    assert (shown[0, 0] != shown[0, -1]).any()
    assert_array_equal(plot.segments(np.ones((5, 12, 4)), 7 * ~labels).images[0].get_array(), shown)


def test_filters_are_the_strongest_mean_weights(ax):
    weights = np.array([[1.0, 2, 3, 4], [0, 0, 0, 0], [-8, 4, 2, 0]]).T
    model = rbm.RBM(weights, np.zeros(4), np.zeros(3))
    assert_allclose(
        plot.filters(model, limit=1, ax=ax).images[0].get_array(), [[-1, 0.5], [0.25, 0]]
    )
    top = rbm.RBM(np.array([[1.0], [0], [0]]), np.zeros(3), np.zeros(1))
    shown = plot.filters(deep.DBN((model, top)), (1, 4), depth=2).images[0].get_array()
    assert_allclose(shown, [[0.25, 0.5, 0.75, 1]])


def test_samples_are_tiled_in_reading_order(ax):
    shown = plot.samples(np.arange(3)[:, None] * np.ones(4), ax=ax).images[0].get_array()
    assert shown[::3, ::3].tolist() == [[0, 1], [2, None]]
    with pytest.raises(ValueError, match=r"6 values; pass shape="):
        plot.samples(np.ones((2, 6)))


def test_history_has_a_curve_for_each_layer_and_marks_stages(ax):
    records = {"epoch": np.arange(4), "stage": np.arange(4) // 2, "validation": np.arange(4) ** 2}
    plot.history(rbm.Trained(None, (records, records), 0, None, None), ax=ax)
    assert [line.get_xdata()[-1] for line in ax.lines] == [3, 1, 3, 1]
    assert ax.lines[0].get_ydata().tolist() == [0, 1, 4, 9]
    assert (ax.get_ylabel(), ax.get_legend().texts[1].get_text()) == ("Validation", "Layer 1")
    with pytest.raises(ValueError, match="name must be one of 'epoch'"):
        plot.history(rbm.Trained(None, records, 0, None, None), "loss")


def test_a_sweep_is_drawn_from_its_best_score_down(ax):
    def score(key, a, b):
        return {"gain": a * b + jax.random.uniform(key)}

    sweep = jaxunsup.sweep(0, score, {"a": [1.0, 2.0], "b": [1.0, 3.0, 5.0]}, 7, maximize="gain")
    assert_array_equal(plot.heatmap(sweep, ax=ax).images[0].get_array(), sweep.best_score)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.images[0].cmap.name) == ("b", "a", "viridis")
    line = plot.restarts(sweep).lines[3]
    assert line.get_label() == "a = 2, b = 1"
    assert_array_equal(line.get_ydata(), np.sort(sweep.scores[1, 0])[::-1])


def test_restarts_that_failed_are_left_out(ax):
    assert plot.restarts([3, np.nan, 1], ax=ax).lines[0].get_ydata().tolist() == [1, 3]


def test_extras_load_on_first_use_and_name_themselves_if_missing():
    script = """
import sys, jaxunsup
assert not {"matplotlib", "sklearn"} & {*sys.modules}
sys.modules.update(matplotlib=None, sklearn=None)
for name in ("plot", "estimators"):
    try:
        getattr(jaxunsup, name)
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "pip install 'jaxunsup[plot]'" in printed
    assert "pip install 'jaxunsup[sklearn]'" in printed
