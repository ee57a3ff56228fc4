import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, routines
from neurodiverse.network import evaluator
from tests.networks import random_genes


@pytest.mark.parametrize(
    ("build", "definition"),
    [(routines._activation_routine, function.value) for function in ACTIVATIONS]
    + [(routines._output_routine, function.value) for function in OUTPUTS]
    + [(routines._layer_routine, 5)],
    ids=(*ACTIVATIONS.names, *OUTPUTS.names, "layer"),
)
def test_routines_are_vector_code_without_library_calls(build, definition):
    cached = build(definition).dispatcher  # which has no IR to show
    fresh = numba.njit(cached.signatures[0], error_model="numpy", _nrt=False)(cached.py_func)
    ir = fresh.inspect_llvm(fresh.signatures[0])
    body = ir[ir.index("\ndefine ") :].split("\n}\n")[0]
    arithmetic = [line for line in body.splitlines() if " = fmul" in line or " = fadd" in line]
    assert any(" x float>" in line for line in arithmetic)
    assert not any("x double>" in line for line in arithmetic)
    assert all("@llvm." in line for line in body.splitlines() if " call " in line)


def test_the_evaluator_releases_the_gil(rng):
    problem = nd.Supervised(rng.normal(size=(100_000, 10)), np.zeros(100_000))
    genes = random_genes(rng, 300, 10, 5, 1)
    totals = np.zeros(300)
    arguments = evaluator._working_memory(genes, 4)
    table = (problem._table.dataset.tiles, np.inf)
    worker = threading.Thread(
        target=evaluator._add_losses, args=(genes, *arguments, *table, totals)
    )
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add(totals[0])
    assert len(seen) > 2  # nothing, the final sum, and partial sums read while the kernel ran


def test_other_numba_code_is_unaffected():
    @numba.njit
    def ordinary(a):
        np.abs(a, a)
        return np.where(a > 0)[0].size + np.exp(a).sum() + np.tanh(a[0]) + np.minimum(a, 1)[1]

    assert ordinary(np.array([0.0, 2.0])) == pytest.approx(ordinary.py_func(np.array([0.0, 2.0])))


PROBE = """
from neurodiverse.network import tiles
import numpy as np
print(tiles.tile_rows(np.arange(3, dtype=np.float32)[:, None])[0, 0, -1])
print(sum(tiles._fill_tiles.stats.cache_hits.values()))
"""


@pytest.fixture
def copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(Path(nd.__file__).parent, tmp_path / "neurodiverse", ignore=ignore))


def probe(copy, prelude="", **environment):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", prelude + PROBE]
    return subprocess.check_output(
        command, cwd=copy.parent, env=env | environment, text=True
    ).split()


def test_kernels_are_cached_and_a_stale_one_cannot_run(copy):
    assert probe(copy) == ["2.0", "0"]
    assert probe(copy) == ["2.0", "1"]
    # The kernel has the width compiled in, from another file. A stale one would leave a zero.
    lanes = copy / "simd" / "lanes.py"
    lanes.write_text(lanes.read_text().replace("WIDTH = 64", "WIDTH = 128"))
    assert probe(copy) == ["2.0", "0"]


def test_a_damaged_cache_file_is_compiled_again_and_replaced(copy):
    def flip_a_bit(content):
        middle = len(content) // 2
        return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]

    probe(copy)
    for suffix, damage in [("nbi", lambda content: content[:20]), ("nbc", flip_a_bit)]:
        (file,) = copy.rglob(f"*_fill_tiles*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert probe(copy) == ["2.0", "0"]
    assert probe(copy) == ["2.0", "1"]


FULL_DISK = """
import errno, os
def replace(source, target, replace=os.replace):
    if target.endswith(".nbc"):
        raise OSError(errno.ENOSPC, "No space left on device")
    replace(source, target)
os.replace = replace
"""
OTHER_SIGNATURE = """
from neurodiverse.network import tiles
import numba, numpy as np
tiles._fill_tiles.compile((numba.float64[:, ::1], numba.float32[:, :, ::1]))
raise SystemExit
"""


def test_a_failed_cache_write_is_harmless_then_and_later(copy):
    probe(copy, OTHER_SIGNATURE)
    (index,) = copy.rglob("*_fill_tiles*.nbi")
    index.unlink()  # so the next index names the other signature's file
    assert probe(copy, FULL_DISK) == ["2.0", "0"]
    assert probe(copy) == ["2.0", "0"]


def test_disabling_the_compiler_is_refused_by_name(copy, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        probe(copy, NUMBA_DISABLE_JIT="1")
    assert "cannot run with NUMBA_DISABLE_JIT" in capfd.readouterr().err


def test_processes_can_share_a_cold_cache(copy):
    with ThreadPoolExecutor(3) as pool:
        assert [value for value, _ in pool.map(probe, [copy] * 3)] == ["2.0"] * 3
    assert probe(copy) == ["2.0", "1"]


def test_only_a_cold_cache_announces_compiling(copy, capfd):
    for n_announcements in (1, 0):
        probe(copy)
        assert capfd.readouterr().err.count("is compiling") == n_announcements


def test_a_second_process_compiles_nothing():
    code = """
import neurodiverse as nd
from numba.core import event
X = [[0.0], [1.0], [2.0], [3.0]] * 5
with event.install_recorder("numba:compile") as recorder:
    nd.DiverseClassifier(effort=0.1).fit(X, [0, 0, 1, 1] * 5).predict(X)
print(*{happening.data["dispatcher"].__name__ for _, happening in recorder.buffer})
"""
    subprocess.check_output([sys.executable, "-c", code])
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_kernels_run_when_no_folder_is_writable(copy):
    # A file in the way blocks root as well, which permissions would not.
    blocker = copy / "network" / "__pycache__"
    blocker.touch()
    for _ in range(2):
        assert probe(copy, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == ["2.0", "0"]


def test_importing_loads_nothing_heavy():
    code = "import sys, neurodiverse.cli; print(*{'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
