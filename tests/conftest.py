import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which the project may not redistribute."""
    if not os.environ.get("FASTINTRINSIC_DATA"):
        pytest.skip("FASTINTRINSIC_DATA is not set")
    return Path(os.environ["FASTINTRINSIC_DATA"])


@pytest.fixture(scope="session")
def cli():
    """Run the command line in a new process, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "fastintrinsic", *map(str, arguments)]
        finished = subprocess.run(command, capture_output=True, text=True, **options)
        assert finished.returncode == status, finished.stderr
        return finished

    return run
