"""Kernels compile once, say so, and survive Ctrl-C."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from . import every_kernel

pytestmark = pytest.mark.slow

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
UNDER_ASYNCIO = """
import asyncio, signal
from skfda_nrrr._core.jit import _interrupt_held

async def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, print, "Ctrl-C")
    with _interrupt_held():
        signal.raise_signal(signal.SIGINT)
    await asyncio.sleep(0.1)

asyncio.run(main())
"""
INNER = """
from skfda_nrrr._core.jit import inner_kernel

@inner_kernel
def factor():
    return {}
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


def test_a_change_to_an_inner_kernel_renews_the_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from inner import factor\n" + KERNEL.replace("2 *", "factor() *")
    )
    for factor in 2, 10:
        (tmp_path / "inner.py").write_text(INNER.format(factor))
        assert start([script]).communicate()[0] == f"{21 * factor}\n"


def test_no_cache_needs_to_be_writable(tmp_path):
    script, blocked = tmp_path / "script.py", tmp_path / "__pycache__"
    script.write_text(KERNEL)
    blocked.touch()  # A file where each folder would be, which stops root too.
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    out, err = start([script], **folders).communicate()
    assert out == "42\n"
    assert "no cache is writable" in err


def test_a_file_that_changes_after_the_import_poisons_no_cache(tmp_path):
    (module := tmp_path / "module.py").write_text(
        KERNEL.replace("print(double(21))", "")
    )
    script, upgrade = tmp_path / "script.py", module.read_text().replace("2 *", "300 *")
    script.write_text(
        f"import module\nopen(module.__file__, 'w').write({upgrade!r})\n"
        "print(module.double(1))"
    )
    assert [start([script]).communicate()[0] for _ in range(2)] == ["2\n", "300\n"]
    assert not list(tmp_path.rglob("*.nb?"))


@pytest.mark.parametrize(
    "fault",
    [
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "import skfda_nrrr; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))",
        "import fcntl, os; fcntl.flock = lambda *_: os.close(-1)",
        "import sys; sys.stderr = None",
        "",
    ],
    ids=["full disk", "no locks", "no stderr", "zip"],
)
def test_a_kernel_runs_whatever_its_surroundings(tmp_path, fault):
    with zipfile.ZipFile(archive := tmp_path / "code.zip", "w") as file:
        file.writestr("module.py", KERNEL)
    code = f"{fault}\nimport sys; sys.path.append({str(archive)!r}); import module"
    run = start(["-c", code], NUMBA_CACHE_DIR=str(tmp_path))
    assert run.communicate()[0] == "42\n"


def test_every_kernel_gives_the_same_without_the_jit():
    run = start([every_kernel.__file__], NUMBA_DISABLE_JIT="1")
    values, called = json.loads(run.communicate()[0])
    for plain, compiled in zip(values, every_kernel.results(), strict=True):
        assert_allclose(plain, compiled, atol=1e-4)
    files = Path(every_kernel.nrrr.__file__).parent.rglob("*.py")
    source = "".join(file.read_text("utf-8") for file in files)
    kernels = set(re.findall(r"@(?:inner_)?kernel\ndef (\w+)", source))
    assert len(kernels) > 40
    assert kernels - set(called) == set()


def test_one_ctrl_c_reaches_an_event_loop_once():
    assert start(["-c", UNDER_ASYNCIO]).communicate()[0] == "Ctrl-C\n"


def test_ctrl_c_stops_a_fit_cleanly():
    assert start(["-c", INTERRUPTED]).communicate()[0] == "False\n" * 6
