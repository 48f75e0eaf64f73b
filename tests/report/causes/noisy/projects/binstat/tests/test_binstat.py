import os
import socket
import threading

import pytest

import binstat
from binstat.io import publish


@pytest.fixture
def samples():
    with open(os.path.join(os.environ["BINSTAT_DATA"], "latency.txt")) as lines:
        return binstat.read_values(lines)


@pytest.mark.parametrize("value, index", [(v, min(max(v // 10, 0), 4)) for v in range(-7, 70, 4)])
def test_bin_of(value, index):
    assert binstat.bin_of(value, 10, 5) == index


@pytest.mark.parametrize("width, error", [(0, ValueError), (-1, ValueError), ("x", TypeError)])
def test_bad_width(width, error):
    with pytest.raises(error):
        binstat.bin_of(1, width, 5)


def test_label_must_be_text():
    with pytest.raises(TypeError):
        binstat.label_size(None)


def test_histogram(samples):
    assert binstat.histogram(samples, **binstat.preset("latency")) == [1, 2, 0, 0, 1]


def test_mean(samples):
    assert binstat.mean(samples) == pytest.approx(31.25)


def test_mean_of_nothing():
    assert binstat.mean([]) == 0


def test_old_name():
    assert binstat.hist([1], 1, 2) == [0, 1]


def test_publish_failure():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert not publish(closed.getsockname(), b"1")


def test_worker_error_leaves_module_usable():
    worker = threading.Thread(target=binstat.histogram, args=([1], 0, 1))
    worker.start()
    worker.join()
    assert binstat.histogram([1], 1, 1) == [1]


@pytest.mark.xfail(reason="NaN is counted in an edge bin")
def test_nan():
    assert sum(binstat.histogram([float("nan")], 1, 2)) == 0


@pytest.mark.slow
def test_gpu():
    assert pytest.importorskip("binstat._gpu").histogram([1], 1, 1) == [1]
