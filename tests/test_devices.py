"""Four devices, and two processes over loopback, give the results of one device."""

import functools
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose

import jaxunsup
from tests import on_devices


@functools.cache
def on_one_device():
    return on_devices.jobs(jax.devices()[:1])[0]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("n_processes", [1, 2])
def test_results_agree_and_each_device_holds_its_share(n_processes, tmp_path):
    output, port = tmp_path / "result", free_port()
    command = [sys.executable, "-m", "tests.on_devices", output, str(4 // n_processes)]
    arguments = [[]] if n_processes == 1 else [[str(n), str(port)] for n in range(n_processes)]
    children = [
        subprocess.Popen(command + own, cwd=Path(__file__).parent.parent) for own in arguments
    ]
    try:
        expected = on_one_device()
        assert [child.wait(900) for child in children] == [0] * n_processes
    finally:
        for child in children:
            child.kill()
    for number in range(n_processes):
        results, (*held, scratch) = jaxunsup.load(f"{output}{number}")
        jax.tree.map(functools.partial(assert_allclose, rtol=1e-3, atol=1e-5), results, expected)
        assert held == [0.25] * 3
        assert scratch < 0.75  # The solver never gathers the matrix.
