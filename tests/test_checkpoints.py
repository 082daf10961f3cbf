"""Every training front door ends bit for bit the same, however it was stopped."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxunsup
from jaxunsup import deep, ncut, rbm
from tests.saved import BITS, LABELS, POINTS

SHORT = {"epochs": 6, "batch_size": 10, "sampler": rbm.Persistent()}
MODEL = rbm.RBM(np.eye(4, 3), np.zeros(4), np.zeros(3))
DOORS = {
    "rbm": lambda **more: rbm.fit(0, BITS, 3, regularizer=rbm.Pruning(), **SHORT | more),
    "stopped": lambda **more: rbm.fit(
        0, BITS[:4], 3, validation=1 - BITS, **SHORT | {"epochs": 99} | more
    ),
    "dbn": lambda **more: deep.dbn.fit(0, BITS, (3, 3), **SHORT | more),
    "dbm": lambda **more: deep.dbm.fit(0, BITS, (3, 3), **SHORT | more),
    "finetune": lambda **more: deep.finetune(0, MODEL, BITS, LABELS, **{"epochs": 6} | more),
}


def assert_same(first, second):
    jax.tree.map(lambda a, b: assert_array_equal(a, b, strict=True), first, second)


@pytest.mark.parametrize("name", DOORS)
def test_a_job_that_is_interrupted_again_and_again_ends_the_same(name, tmp_path, interrupt_after):
    whole, resumed, n_interrupts = DOORS[name](), None, 0
    while resumed is None:
        try:
            with interrupt_after(2):
                resumed = DOORS[name](checkpoint=tmp_path / "job")
        except KeyboardInterrupt as interrupt:
            n_interrupts, so_far = n_interrupts + 1, interrupt.result
            assert (type(so_far), so_far.status) == (type(whole), rbm.Status.INTERRUPTED)
    assert n_interrupts > 2
    assert (whole.status == rbm.Status.STOPPED) == (name == "stopped")
    assert_same(resumed, whole)
    with pytest.raises(ValueError, match="other data, settings or code"):
        DOORS[name](checkpoint=tmp_path / "job", learning_rate=0.02)


def long_fit(**options):
    return rbm.fit(0, BITS, 3, **SHORT | {"epochs": 300}, **options)


def test_kill_9_loses_nothing(tmp_path):
    path = tmp_path / "job"
    script = (
        "import jaxunsup, sys; from tests.test_checkpoints import long_fit; "
        "long_fit(checkpoint=jaxunsup.Checkpoint(sys.argv[1], seconds=0))"
    )
    child = subprocess.Popen([sys.executable, "-c", script, path], cwd=Path(__file__).parent.parent)
    while child.poll() is None and not (path.exists() and jaxunsup.load(path).loops[0].count > 30):
        time.sleep(0.01)
    child.kill()
    assert child.wait() == -signal.SIGKILL
    assert 30 < jaxunsup.load(path).loops[0].count < 900
    assert_same(long_fit(checkpoint=path), long_fit())


def test_another_file_is_never_overwritten(tmp_path):
    job, model, notes = (tmp_path / name for name in ("job", "model", "notes"))
    rbm.fit(0, BITS, 3, checkpoint=job, **SHORT)
    jaxunsup.save(model, MODEL)
    notes.write_text("Not a checkpoint.")
    for path in (job, model, notes):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="left as it is"):
            rbm.fit(0, BITS[::-1], 3, checkpoint=path, **SHORT)
        assert path.read_bytes() == before


def test_a_disk_that_fills_costs_neither_the_result_nor_the_last_checkpoint(tmp_path, monkeypatch):
    def fill(model):
        monkeypatch.setattr(os, "fsync", lambda file: os.close(-1))
        return {}

    with pytest.warns(RuntimeWarning, match="checkpoint was not updated"):
        trained = rbm.fit(0, BITS, 3, metrics=fill, checkpoint=tmp_path / "job", **SHORT)
    monkeypatch.undo()
    assert_same(trained, rbm.fit(0, BITS, 3, checkpoint=tmp_path / "job", **SHORT))


def test_a_metric_may_be_added_on_resuming(tmp_path, interrupt_after):
    with interrupt_after(4), pytest.raises(KeyboardInterrupt):
        rbm.fit(0, BITS, 3, checkpoint=tmp_path / "job", **SHORT)
    late = rbm.fit(0, BITS, 3, checkpoint=tmp_path / "job", metrics=lambda _: {"one": 1}, **SHORT)
    assert_array_equal(late.history["one"][[0, -1]], [np.nan, 1])


def test_a_path_that_cannot_be_written_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        rbm.fit(0, BITS, 3, **SHORT | {"epochs": 10**8}, checkpoint=tmp_path / "file" / "job")


def test_ctrl_c_keeps_the_best_cut_so_far(interrupt_after):
    with interrupt_after(2), pytest.raises(KeyboardInterrupt) as caught:
        ncut.fit(0, POINTS, 3)
    cut = caught.value.result
    assert (len(cut.restart_ncuts), len(set(cut.labels))) == (1, 3)
    assert_array_equal(ncut.predict(cut, POINTS), cut.labels)
