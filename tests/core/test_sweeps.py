import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxunsup
from jaxunsup import Status, affinity, ncut, rbm, sweep
from jaxunsup.core.sweeps import sizing

GRID = {"scale": [0.5, 2.0, 3.0], "width": [2, 3], "shift": np.array([-1.0, 1.0])}
X = np.float32(np.random.default_rng(0).normal(size=(40, 2)))


def draw(key, data, scale, width, shift):
    noise = data + scale * jax.random.normal(key, (width,)) + shift
    return {"noise": noise, "loss": jnp.where(noise[0] > 3, jnp.nan, noise.sum())}


def by_hand(n_restarts=7):
    keys = [jax.random.fold_in(jax.random.key(0), r) for r in range(n_restarts)]
    points = ((s, w, b) for s in GRID["scale"] for w in GRID["width"] for b in GRID["shift"])
    losses = [[draw(key, 1.0, *point)["loss"] for key in keys] for point in points]
    return np.reshape(losses, (3, 2, 2, n_restarts))


@pytest.mark.parametrize(("keep", "chunk_size"), [("all", 3), ("best", 4), ("summary", 30)])
def test_any_chunks_give_the_statistics_of_a_python_loop(keep, chunk_size):
    result, losses = sweep(0, draw, GRID, 7, data=1.0, keep=keep, chunk_size=chunk_size), by_hand()
    assert 0 < np.isnan(losses).sum() == result.n_diverged.sum()
    assert_array_equal(result.best_restart, np.nanargmin(losses, -1))
    assert_allclose(result.best_score, np.nanmin(losses, -1), atol=1e-5)
    assert_allclose(result.mean_score, np.nanmean(losses, -1), atol=1e-5)
    assert_allclose(result.std_score, np.nanstd(losses, -1, ddof=1), atol=1e-5)
    if keep == "summary":
        with pytest.raises(ValueError, match="needs keep='best'"):
            result.best()
    else:
        assert_allclose(result.best(width=3)["loss"], np.nanmin(losses[:, 1], -1), atol=1e-5)


def test_results_carry_their_coordinates_and_each_run_can_be_repeated():
    result = sweep(0, draw, GRID, 7, data=1.0, chunk_size=3)
    frame = pd.DataFrame(result.table())
    assert list(frame) == ["scale", "width", "shift", "restart", "status", "score", "loss"]
    assert_array_equal(frame.status == "diverged", np.isnan(by_hand()).ravel())
    row = frame.dropna().iloc[-3]
    point = {name: row[name] for name in GRID}
    again = draw(result.key_of(row.restart), 1.0, **point)
    assert_allclose([row.loss, row.score], again["loss"], atol=1e-5)
    assert_allclose(result.runs(**point)["noise"][row.restart], again["noise"], atol=1e-5)
    summary = pd.DataFrame(result.summary()).set_index(list(GRID))
    assert_allclose(summary.mean_score, frame.groupby(list(GRID)).score.mean())
    with pytest.raises(ValueError, match="differ in shape along width"):
        result.best()
    with pytest.raises(ValueError, match=r"no value 0\.7"):
        result.runs(scale=0.7)


def test_a_run_depends_only_on_the_key_and_its_number_whatever_the_generator():
    key, uniform = jax.random.key(0, impl="rbg"), lambda key: jax.random.uniform(key)
    few, many = sweep(key, uniform, None, 5, chunk_size=2), sweep(key, uniform, None, 9)
    assert_array_equal(few.scores, many.scores[:5])
    assert many.best() == many.scores.min() == uniform(many.key_of(many.best_restart))


def test_a_kernel_is_built_once_for_each_sigma_and_the_function_traced_once_a_shape():
    built, traces = [], []

    def setup(x, sigma):
        jax.debug.callback(lambda sigma: built.append(float(sigma)), sigma)
        return affinity.dense(x, affinity.Gaussian(sigma))

    def run(key, aff, max_steps):
        traces.append(1)
        return ncut.wkkm.run(key, aff, 3, max_steps=max_steps)

    grid = {"max_steps": np.array([1, 50]), "sigma": [0.5, 1.0]}
    result = sweep(0, run, grid, 10, data=X, setup=setup, keep="best", chunk_size=5)
    assert (built, len(traces)) == ([0.5, 1.0], 1)
    best = result.best(max_steps=50, sigma=0.5)
    value = ncut.value(affinity.dense(X, affinity.Gaussian(0.5)), best.labels, 3)
    assert_allclose([best.ncut, result.best_score[1, 0]], value, rtol=1e-4)
    assert (result.mean_score[1] < result.mean_score[0]).all()


def test_a_diverged_rbm_is_flagged_and_never_the_best():
    def run(key, x, rate):
        settings = rbm.Settings(learning_rate=rate, epochs=3, sampler=rbm.Persistent())
        trained = rbm.train(key, x, 2, settings)
        return trained, trained.model.weights.std()

    result = sweep(0, run, {"rate": [0.01, 1e6]}, 2, data=X > 0, maximize=1)
    assert result.status.tolist() == [[Status.FINISHED] * 2, [Status.DIVERGED] * 2]
    assert result.best(rate=0.01)[1] == result.scores[0].max() == result.best_score[0]
    assert np.isnan(result.best_score[1])
    with pytest.raises(ValueError, match="No run finished"):
        result.best()


def test_chunks_fit_the_budget_but_what_runs_share_does_not_count():
    def run(key, x):
        shared = jnp.sin(jnp.outer(x, x))
        return (shared @ jax.random.normal(key, (1000, 25))).sum()

    sizes, real = [], sizing.fitting_block
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "fitting_block", lambda *args: sizes.append(real(*args)) or sizes[-1])
        sweep(0, run, None, 1600, data=np.ones(1000), memory=8e6, mesh=jax.devices()[:1])
    each = 1000 * 25 * 4
    assert 8 <= sizes[0][2] <= (8e6 + 8e6) / each / 2


def test_host_memory_does_not_grow_with_the_restarts():
    def run(key):
        return {"loss": jax.random.uniform(key), "big": jnp.zeros(100)}

    def peak(n_restarts):
        tracemalloc.start()
        sweep(0, run, None, n_restarts, keep="best", mesh=jax.devices()[:1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1024)
    assert peak(102_400) < peak(1024) + 200_000


@pytest.mark.parametrize("keep", ["all", "best"])
def test_ctrl_c_keeps_the_runs_so_far_and_a_checkpoint_resumes(tmp_path, interrupt_after, keep):
    def call(**options):
        return sweep(0, draw, GRID, 7, data=1.0, keep=keep, chunk_size=4, **options)

    path, whole = tmp_path / "sweep", call()
    with interrupt_after(2), pytest.raises(KeyboardInterrupt) as caught:
        call(checkpoint=path)
    partial = caught.value.result
    assert 0 < partial.n_finished.sum() < whole.n_finished.sum()
    assert np.isfinite(partial.best(scale=0.5, width=2, shift=-1)["loss"])
    jax.tree.map(assert_array_equal, call(checkpoint=path).tallies, whole.tallies)
    jaxunsup.save(tmp_path / "result", whole)
    assert pd.DataFrame(jaxunsup.load(tmp_path / "result").summary()).equals(
        pd.DataFrame(whole.summary())
    )


def test_a_checkpoint_of_other_code_or_captured_data_is_refused(tmp_path):
    def scaled(factor):
        return lambda key: factor.sum() * jax.random.uniform(key)

    first = sweep(0, scaled(X), None, 3, checkpoint=tmp_path / "c")
    assert sweep(0, scaled(X.copy()), None, 3, checkpoint=tmp_path / "c").best() == first.best()
    for other in (scaled(X + 1), lambda key: X.sum() * jax.random.normal(key)):
        with pytest.raises(ValueError, match="other data, settings or code"):
            sweep(0, other, None, 3, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match="same chunk_size"):
        sweep(0, scaled(X), None, 3, checkpoint=tmp_path / "c", chunk_size=3)


def test_a_sweep_sees_a_variable_that_has_changed_since_the_last():
    def run(key):
        return factor * jax.random.uniform(key)

    factor = 1.0
    first = sweep(0, run).best()
    factor = 100.0
    assert sweep(0, run).best() == pytest.approx(100 * first)


def test_double_precision_reaches_every_run(x64):
    result = sweep(0, lambda key, x, gap: x + gap - 1, {"gap": [1e-12, 2e-12]}, 2, data=np.ones(()))
    assert_allclose(result.best(), [1e-12, 2e-12], rtol=1e-3)


def test_frames_odd_axes_and_outputs_with_keys_or_no_score():
    def run(key, x, sizes, dropout):
        return {"key": key, "score": jnp.log(x.sum() * dropout.keep_rate - sum(sizes))}

    frame = pd.DataFrame({"a": [True, False], "b": [4.0, 5.0]})
    grid = {"sizes": [[1, 2], [1, 2, 3]], "dropout": [rbm.Dropout(keep_rate=jnp.array(0.5))]}
    result = sweep(0, run, grid, data=frame)
    assert pd.DataFrame(result.table()).status.tolist() == ["finished", "diverged"]
    output = result.runs(sizes=[1, 2], dropout=grid["dropout"][0])
    assert output["score"] == pytest.approx(np.log(2))
    assert_array_equal(output["key"][0], jax.random.key_data(result.key_of(0)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": GRID | {"sigma": [1.0]}}, "axis 'sigma', but neither"),
        ({"grid": GRID | {"scale": []}}, r"grid\['scale'\] must be a list"),
        ({"grid": GRID | {"scale": 1.0}}, r"grid\['scale'\] must be a list"),
        ({"grid": GRID | {"scale": [1.0, np.nan]}}, "NaN"),
        ({"n_restarts": 0}, "n_restarts"),
        ({"n_restarts": 10**9, "grid": GRID | {"scale": np.ones(1000)}}, "GiB.*keep='best'"),
        ({"keep": "some"}, "'all', 'best', 'summary'"),
        ({"minimize": "cost"}, "no 'cost'.*noise"),
        ({"minimize": "noise"}, r"one number.*shape \(2,\)"),
        ({"minimize": "loss", "maximize": "loss"}, "pass one"),
        ({"function": lambda key, data, **point: jnp.ones(2), "keep": "best"}, "needs a score"),
        ({"data": "text"}, "real numbers"),
        ({"data": (X, [[0, np.nan]])}, "NaN at row 0, column 1"),
        ({"data": np.array([2**40])}, "too large for int32"),
        ({"grid": GRID | {"width": np.arange(2, 4)}}, "traced: scale, width, shift"),
        ({"mesh": 4}, "Mesh"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(0, **{"function": draw, "grid": GRID, "data": 1.0} | options)


def test_a_bare_model_is_an_output_with_no_score():
    def model(key):
        return rbm.RBM(jax.random.normal(key, (3, 2)), jnp.zeros(3), jnp.zeros(2))

    result = sweep(0, model, n_restarts=4)
    assert (result.runs().weights.shape, result.n_finished, result.sign) == ((4, 3, 2), 4, 0)
