"""The command as a process of its own."""

import os
import signal
import subprocess
import sys
import time

import psutil

from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.study.datasets import BUILT_IN

COMMAND = ["-m", "neurodiverse", "study"]


def test_help_loads_no_heavy_library_but_lists_every_name():
    command = [sys.executable, "-X", "importtime", *COMMAND, "--help"]
    wide = os.environ | {"COLUMNS": "200"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=wide)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "joblib", "numba", "sympy", "pydantic"}
    for names in (BUILT_IN, CONDITIONS):
        assert f" {', '.join(names)} (default" in done.stdout


def is_importing_worker(process):
    return "popen_loky" in " ".join(process.cmdline()) and process.cpu_times().user > 0.3


def test_ctrl_c_while_the_workers_start_prints_no_traceback(tmp_path):
    command = [sys.executable, *COMMAND, "--jobs", "2", "--out", tmp_path]
    study = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while not (workers := [*filter(is_importing_worker, study.children())]):
        assert study.poll() is None
        time.sleep(0.02)
    os.killpg(study.pid, signal.SIGINT)  # as a terminal does
    messages = study.communicate()[1]
    assert "Traceback" not in messages
    assert (study.returncode, "Interrupted" in messages) == (130, True)
    assert not any(worker.is_running() for worker in workers)
