"""The command as a process of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil

from neurodiverse.cli import main
from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.study.datasets import BUILT_IN

HELP = """
import runpy, sys
try:
    runpy.run_module("neurodiverse", run_name="__main__")
finally:
    print(*sys.modules, file=sys.stderr)
"""
HEAVY = {"joblib", "matplotlib", "numba", "numpy", "pandas", "pydantic", "sklearn", "sympy"}


def ask_for_help(*command):
    wide = os.environ | {"COLUMNS": "200"}
    arguments = [sys.executable, "-c", HELP, *command, "--help"]
    return subprocess.run(arguments, capture_output=True, text=True, check=True, env=wide)


def test_help_loads_no_heavy_library():
    for command in ([], ["study"]):
        modules = set(ask_for_help(*command).stderr.split())
        assert "neurodiverse.cli" in modules
        assert not modules & HEAVY


def test_a_disabled_compiler_is_an_error_of_one_line(tmp_path):
    command = [sys.executable, "-m", "neurodiverse", "study", "--out", tmp_path]
    disabled = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=disabled)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "cannot run with NUMBA_DISABLE_JIT" in line


def test_help_lists_every_name():
    text = ask_for_help("study").stdout
    for names in (BUILT_IN, CONDITIONS):
        assert f" {', '.join(names)} (default" in text


def importing_workers(study):
    while study.poll() is None:
        with suppress(psutil.NoSuchProcess):  # libraries start short-lived children too
            workers = [one for one in study.children() if "popen_loky" in " ".join(one.cmdline())]
            if any(worker.cpu_times().user > 0.3 for worker in workers):
                return workers
        time.sleep(0.02)
    raise AssertionError(f"The study ended without workers: {study.stderr.read()}")


def test_ctrl_c_while_the_workers_start_exits_cleanly_and_loses_nothing(tmp_path):
    arguments = ["study", "--dataset", "xor", "--condition", "All", "--runs", "3"]
    arguments += ["--out", str(tmp_path)]

    def results():
        return pd.read_csv(tmp_path / "runs.csv").drop(columns="seconds")

    assert main([*arguments, "--jobs", "1"]) == 0
    whole = results()
    for run in (1, 2):
        (tmp_path / "trials" / f"0-{run}.json").unlink()

    command = [sys.executable, "-m", "neurodiverse", *arguments, "--jobs", "2"]
    study = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    workers = importing_workers(study)
    os.killpg(study.pid, signal.SIGINT)  # as a terminal does
    messages = study.communicate()[1]
    assert "Traceback" not in messages
    assert (study.returncode, "Interrupted" in messages) == (130, True)
    assert not any(worker.is_running() for worker in workers)
    assert results()["run"].tolist() == [0]

    assert main([*arguments, "--jobs", "1"]) == 0
    pd.testing.assert_frame_equal(results(), whole)
