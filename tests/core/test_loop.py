import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxunsup.core import loop

KEY = jax.random.key(0)


def walk(key, x, growth):
    return growth * x + jax.random.normal(key), None


def tick(key, count):
    return count + 1, None


def record(x):
    return {"x": x}


@pytest.mark.parametrize("run", [loop.run, loop.drive])
def test_steps_and_records_match_a_python_loop(run):
    path = [0.0]
    for count in range(30):
        path.append(walk(jax.random.fold_in(KEY, count), path[-1], 0.9)[0])
    outcome = run(walk, KEY, jnp.zeros(()), [0, 3, 3, 30], (0.9,), observe=record)
    np.testing.assert_allclose(outcome.history["x"], np.take(path, [0, 3, 3, 30]), rtol=1e-5)
    assert (outcome.count, outcome.status) == (30, loop.Status.FINISHED)


def test_a_diverged_lane_keeps_its_last_sound_state_and_spares_the_others():
    def run(growth):
        return loop.run(walk, KEY, jnp.zeros(()), [2, 50], (growth,), is_sound=jnp.isfinite)

    outcomes = jax.vmap(run)(jnp.array([0.5, 1e10]))
    assert outcomes.status.tolist() == [loop.Status.FINISHED, loop.Status.DIVERGED]
    assert outcomes.count.tolist() == [50, 2]
    assert np.isfinite(outcomes.state).all()


def test_drive_returns_at_once_on_divergence():
    outcome = loop.drive(walk, KEY, jnp.zeros(()), [10**9], (10.0,), is_sound=np.isfinite)
    assert outcome.status == loop.Status.DIVERGED
    assert np.isfinite(outcome.state)


@pytest.mark.parametrize(
    ("scores", "error", "ends_at", "kept"),
    [([1, 3, 2, 2, 9], 0, 4, 2), ([1, 3, 2, 2, 0], 1, 5, 4), ([1, 3, 2, 4, 5], 0, 5, 5)],
)
def test_early_stopping_keeps_the_last_state_before_a_clear_fall(scores, error, ends_at, kept):
    def observe(count):
        return {"validation": scores[count - 1], "validation_error": error}

    outcome = loop.drive(tick, KEY, jnp.array(0), [1, 2, 3, 4, 5], observe=observe, patience=2)
    assert (outcome.count, outcome.state) == (ends_at, kept)
    assert outcome.status == (loop.Status.STOPPED if ends_at < 5 else loop.Status.FINISHED)


def test_ctrl_c_carries_the_work_so_far():
    def observe(count):
        if count == 8:
            raise KeyboardInterrupt
        return record(count)

    with pytest.raises(KeyboardInterrupt) as caught:
        loop.drive(tick, KEY, jnp.array(0), [4, 8, 12], observe=observe)
    outcome = caught.value.result
    assert (outcome.count, outcome.state, outcome.status) == (8, 8, loop.Status.INTERRUPTED)
    assert outcome.history["x"].tolist() == [4]


def test_new_lengths_and_values_do_not_retrace():
    traces = []

    def step(key, x, growth):
        traces.append(1)
        return walk(key, x, growth)

    for n_steps, growth in [(5, 0.5), (70, 0.9)]:
        loop.drive(step, KEY, jnp.zeros(()), [n_steps], (growth,))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("quiet_seconds", "progress", "shown"), [(60, True, False), (0, True, True), (0, False, False)]
)
def test_only_long_jobs_show_progress(monkeypatch, capsys, quiet_seconds, progress, shown):
    monkeypatch.setattr(loop, "QUIET_SECONDS", quiet_seconds)
    loop.drive(walk, KEY, jnp.zeros(()), [20], (0.5,), progress=progress, label="Walking")
    assert ("Walking" in capsys.readouterr().err) == shown
