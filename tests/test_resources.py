"""Threads and memory."""

import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skfda_nrrr._core import memory
from skfda_nrrr._core.threads import single_blas_thread

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits")


def blas_threads():
    return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}


def test_blas_gets_its_threads_back_after_fits_overlap():
    inside, may_leave = threading.Event(), threading.Event()

    def second_fit():
        with single_blas_thread():
            inside.set()
            may_leave.wait()

    with threadpool_limits(2, "blas"):
        other = threading.Thread(target=second_fit)
        with single_blas_thread():
            other.start()
            inside.wait()
            during = blas_threads()
        may_leave.set()
        other.join()
        assert (during, blas_threads()) == ({1}, {2})


@on_linux
@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/job", "pod/memory.max"), ("4:memory:/", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(monkeypatch, tmp_path, line, file):
    (tmp_path / "own").write_text(line)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(f"{2**29}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(2**25, "A job", "")
    with pytest.raises(MemoryError, match=r"container has 0\.5 GB"):
        memory.require_memory(2**27, "A job", "")


@on_linux
@pytest.mark.slow
def test_ulimit_counts():
    script = """
import psutil, resource
from skfda_nrrr._core.memory import require_memory
limit = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
require_memory(2**27, "A job", "")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ulimit leaves 0.5 GB" in run.stderr
