"""Kernels compile once, say so, and survive Ctrl-C."""

import os
import subprocess
import sys

KERNEL = """
from skfda_nrrr._core.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21))
"""
FIT = """
import numpy as np
from skfda_nrrr import NestedReducedRankTensorRegression

X = np.random.default_rng(0).normal(size=(30, 2, 3))
y = X[..., :1] * [1, 2]
model = NestedReducedRankTensorRegression(rank=2, x_rank=1, y_rank=1, alpha=0)
print(round(model.fit(X, y).score(X, y), 6))
"""
INTERRUPTED = """
import _thread, signal, threading
import numpy as np
from skfda_nrrr import NestedReducedRankTensorRegression

signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
X = np.random.default_rng(0).normal(size=(300, 10, 30))
NestedReducedRankTensorRegression().fit(X[:20, :2, :2], X[:20, :2, :2])
model = NestedReducedRankTensorRegression(n_random_starts=1000, x_rank=5)
for delay in np.linspace(0.3, 0.6, 6):
    try:
        threading.Timer(delay, _thread.interrupt_main).start()
        model.fit(X, X[::-1])
    except KeyboardInterrupt:
        print(hasattr(model, "rank_"))
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, *script],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_processes_that_start_together_compile_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(KERNEL)
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "0"}
    results = [
        p.communicate() for p in [start([script], **environment) for _ in range(2)]
    ]
    assert [out for out, _ in results] == ["42\n"] * 2
    assert sum("compiling" in err for _, err in results) == 1


def test_the_solver_loads_from_disk():
    start(["-c", FIT]).communicate()
    assert start(["-c", FIT]).communicate() == ("1.0\n", "")


def test_the_solver_runs_without_the_jit():
    assert start(["-c", FIT], NUMBA_DISABLE_JIT="1").communicate()[0] == "1.0\n"


def test_ctrl_c_stops_a_fit_cleanly():
    assert start(["-c", INTERRUPTED]).communicate()[0] == "False\n" * 6
