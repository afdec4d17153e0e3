"""Without a GPU, the checks beside this file run in Numba's simulator, which needs a process of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastintrinsic as fi


def test_the_gpu_checks_pass_in_the_simulator():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        Path(__file__).with_name("checks.py"),
    ]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout


@pytest.mark.skipif(importlib.util.find_spec("cupy") is not None, reason="CuPy is installed")
@pytest.mark.parametrize("function", ["gradient_median", "decompose"])
def test_asking_for_a_missing_gpu_says_what_to_install(function):
    with pytest.raises(fi.InputError, match='NVIDIA GPU and the extra "cuda"'):
        getattr(fi, function)(np.ones((3, 8, 8)), device="cuda")


def test_an_unknown_device_is_named():
    with pytest.raises(fi.InputError, match="device='gpu'"):
        fi.gradient_median(np.ones((3, 8, 8)), device="gpu")
