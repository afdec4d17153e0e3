"""The kernel cache, on a copy of the package with two small kernels added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastintrinsic

OUTER = """
from fastintrinsic.kernels.inner import step
from fastintrinsic.runtime.jit import kernel
@kernel
def outer(x):
    return x + step()
"""
INNER = """
from fastintrinsic.runtime.jit import subkernel
@subkernel
def step():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "fastintrinsic"
    shutil.copytree(Path(fastintrinsic.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "kernels/outer.py").write_text(OUTER)
    (copy / "kernels/inner.py").write_text(INNER.format(1))
    return copy


def start(package, argument="1"):
    environment = os.environ | {"FASTINTRINSIC_CACHE": "", "XDG_CACHE_HOME": str(package.parent / "home")}
    script = f"from fastintrinsic.kernels.outer import outer; print(outer({argument}))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-Bc", script], cwd=package.parent, env=environment, **pipes)


def finish(process):
    """What the process printed, and whether it said that it was compiling."""
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed.strip(), "compiling" in errors


def test_a_kernel_compiles_again_only_when_a_helper_changes_or_its_file_is_damaged(package):
    assert finish(start(package)) == ("2", True)
    assert finish(start(package)) == ("2", False)
    (stored,) = package.rglob("*.kernel")
    stored.write_bytes(stored.read_bytes()[:100])
    assert finish(start(package)) == ("2", True)
    (package / "kernels/inner.py").write_text(INNER.format(5))
    assert finish(start(package)) == ("6", True)


def test_six_cold_starts_at_once(package):
    processes = [start(package, argument) for argument in ["1", "0.5", "1j"] * 2]
    assert [finish(process)[0] for process in processes] == ["2", "1.5", "(1+1j)"] * 2
    assert finish(start(package, "1), outer(0.5), outer(1j")) == ("2 1.5 (1+1j)", False)


def test_a_read_only_install_caches_at_home_and_runs_without_one(package):
    # A file in a folder's place stops root too, which permissions do not.
    (package / "kernels/__pycache__").touch()
    assert finish(start(package)) == ("2", True)
    assert finish(start(package)) == ("2", False)
    shutil.rmtree(package.parent / "home")
    (package.parent / "home").touch()
    assert finish(start(package)) == ("2", True)
