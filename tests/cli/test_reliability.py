"""Every command that writes files, with a full disk, an interruption, and input past the limits."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.sequence.scene import Scene

resource = pytest.importorskip("resource")

COMMANDS = [
    "batch frames -o out",
    "composite frames/0.png frames -o out",
    "convert sky.pfm out/sky.exr --to cube",
    "decompose frames -o out",
    "demo -o out",
    "harmonics sky.pfm --lmax 15 -o out/sky.json",
    "stats sky.pfm -o out",
    "watch frames -o out --once",
]
# The signal comes at the worst moment: when an output is written, and about to be put in place.
SIGNALLED = """
import os, sys, time
from fastintrinsic.cli.app import main
signals = [{}]
def hook(event, arguments):
    if event == "os.rename" and "out" in str(arguments[1]).split(os.sep) and signals:
        os.kill(os.getpid(), signals.pop())
        time.sleep(0.1)
sys.addaudithook(hook)
main()
"""


def limited(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def write_inputs(folder, seed):
    for index, frame in enumerate(Scene((48, 64), 4 + seed, seed=seed)):
        fi.write_image(folder / "frames" / f"{index}.png", frame)
    fi.write_image(folder / "sky.pfm", np.random.default_rng(seed).lognormal(size=(32, 64, 3)).astype("f"))


def outputs(folder):
    return {path: path.read_bytes() for path in (folder / "out").rglob("*") if path.is_file()}


def visible(files):
    return {path: content for path, content in files.items() if "/." not in path.as_posix()}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_trouble_leaves_earlier_outputs_whole(command, cli, tmp_path):
    arguments = command.split()
    write_inputs(tmp_path, 0)
    cli(*arguments, cwd=tmp_path)
    before = outputs(tmp_path)
    write_inputs(tmp_path, 1)

    full = cli(*arguments, cwd=tmp_path, status=1, **limited(resource.RLIMIT_FSIZE, 100))
    assert "error" in full.stderr and "Traceback" not in full.stderr
    assert visible(outputs(tmp_path)) == visible(before) and outputs(tmp_path).keys() <= before.keys()

    for number in (signal.SIGKILL, signal.SIGINT):
        script = SIGNALLED.format(int(number))
        stopped = subprocess.run(
            [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True
        )
        assert b"Traceback" not in stopped.stderr
        if number == signal.SIGKILL:
            assert stopped.returncode == -number and visible(outputs(tmp_path)) == visible(before)
        else:
            assert stopped.returncode == (0 if arguments[0] == "watch" else 130)

    cli(*arguments, cwd=tmp_path)
    assert not list(tmp_path.rglob("*partial*"))


@pytest.mark.parametrize(
    "command", [each for each in COMMANDS if "demo" not in each], ids=lambda c: c.split()[0]
)
def test_a_huge_header_is_refused_under_a_memory_cap(command, cli, tmp_path):
    (tmp_path / "frames").mkdir()
    for name in ("sky.pfm", "frames/0.png"):
        (tmp_path / name).write_bytes(b"PF\n100000 100000\n-1.0\n" + bytes(1000))
    refused = cli(*command.split(), cwd=tmp_path, status=1, **limited(resource.RLIMIT_AS, 16 * 2**30))
    assert "100000" in (refused.stdout + refused.stderr).replace(",", "")
    assert "Traceback" not in refused.stderr
