"""The ``decompose`` and ``batch`` commands."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import fastintrinsic as fi
from fastintrinsic.cli.app import app
from fastintrinsic.io import atomic
from fastintrinsic.workflows.outputs import FILES
from tests.sequences import least_memory, shadowed, write_frames


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def report(folder):
    return json.loads((folder / "report.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def camera(tmp_path):
    return write_frames(tmp_path / "café [1]", shadowed(6))


def test_it_writes_what_the_function_returns(camera, tmp_path):
    (camera / "img9.png").touch()
    printed = run(
        "decompose", camera, "-o", out := tmp_path / "out", "--illumination", "--memory", "64MiB"
    ).output
    expected = fi.decompose(camera)
    np.testing.assert_array_equal(fi.read_image(out / "reflectance.png"), expected.image())
    np.testing.assert_array_equal(fi.read_image(out / "reflectance.exr"), expected.reflectance)
    np.testing.assert_array_equal(fi.load(out / "result.npz").reflectance, expected.reflectance)
    facts = report(out)
    assert (facts["format_version"], facts["frames_used"], facts["settings"]["method"]) == (1, 6, "median")
    assert [each["name"] for each in facts["skipped"]] == [str(camera / "img9.png")]
    assert len(list((out / "illumination").iterdir())) == 6
    assert "6 of 7 frames" in printed and "srgb" in printed and "img9.png" in printed


def test_options_and_windows_reach_the_function(camera, tmp_path):
    flags = "--no-screen --transfer 2.2 --frames 1: --crop 0,0,20,30 --window 3 --step 2 --align"
    run("decompose", camera, "-o", out := tmp_path / "out", *flags.split())
    assert sorted(path.name for path in out.iterdir()) == ["window_000001-000003", "window_000003-000005"]
    facts = report(out / "window_000003-000005")
    assert (facts["shape"], facts["transfer"], facts["settings"]["screen"], len(facts["shifts"])) == (
        [20, 30, 3],
        2.2,
        False,
        3,
    )


@pytest.mark.parametrize("inside", ["out", "."])
@pytest.mark.parametrize("source", ["folder", "glob", "shell"])
def test_outputs_are_never_read_as_frames(camera, inside, source):
    for _ in range(2):
        sources = {"folder": [camera], "glob": [camera / "**" / "*.png"], "shell": sorted(camera.iterdir())}[
            source
        ]
        run("decompose", *sources, "-o", camera / inside, "--illumination", "--no-screen")
        assert report(camera / inside)["frames_seen"] == 6


def test_a_budget_too_small_for_the_exports_is_refused_before_any_work(tmp_path):
    camera, out = write_frames(tmp_path / "camera", shadowed(3, (400, 600, 3)), "jpg"), tmp_path / "out"
    least = least_memory(lambda memory: run("decompose", camera, "-o", out, "--memory", memory))
    with pytest.raises(fi.InputError, match="too small"):
        run("decompose", camera, "-o", out, "--memory", least, "--illumination", "--format", "mp4")
    assert not out.exists()


def test_inputs_are_never_overwritten(camera):
    (camera / "img0.png").rename(camera / "reflectance.png")
    before = contents(camera)
    with pytest.raises(fi.InputError, match=r"reflectance\.png is an input"):
        run("decompose", camera, "-o", camera)
    assert contents(camera) == before


def full_after(size):
    """Arguments of the ``cli`` fixture for a disk that takes no file beyond this size."""
    resource = pytest.importorskip("resource")
    return {"status": 1, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_a_full_disk_leaves_the_earlier_outputs_and_one_line(camera, tmp_path, cli):
    run("decompose", camera, "-o", out := tmp_path / "out")
    before = contents(out)
    limit = (out / "reflectance.png").stat().st_size + 500
    failed = cli("decompose", camera, "-o", out, "--stride", 2, **full_after(limit))
    assert failed.stderr.startswith("error:") and failed.stderr.count("\n") == 1
    assert contents(out) == before


def test_a_full_disk_fails_a_camera_of_a_batch_until_there_is_room(camera, tmp_path, cli):
    failed = cli("batch", camera, "-o", out := tmp_path / "out", **full_after(4000))
    assert "failed" in failed.stderr and "Traceback" not in failed.stderr
    assert [path.name for path in contents(out)] == ["batch.json"]
    assert "1 done" in run("batch", camera, "-o", out).output


def test_frames_past_the_size_limit_are_refused_before_anything_is_written(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.pgm").write_bytes(b"P5 100000 100000 255\n" + bytes(100))
    with pytest.raises(fi.InputError, match=r"100.?000"):
        run("decompose", tmp_path, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


_STOPPED_WHILE_WRITING = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
from fastintrinsic.cli.app import main
from fastintrinsic.sequence.result import Decomposition
Decomposition.save = lambda *_: (os.kill(os.getpid(), {}), sum(range(10**6)))
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("command", ["decompose", "batch"])
def test_a_signal_leaves_the_earlier_outputs(camera, tmp_path, command, name):
    run(command, camera, "-o", top := tmp_path / "out")
    out, again = (
        top / camera.name if command == "batch" else top,
        [command, camera, "-o", top, "--stride", "2"],
    )
    before = {out / file: (out / file).read_bytes() for file in FILES}
    script = _STOPPED_WHILE_WRITING.format(int(getattr(signal, name)))
    stopped = subprocess.run([sys.executable, "-c", script, *again], capture_output=True)
    assert stopped.returncode and b"Traceback" not in stopped.stderr
    assert before.items() <= contents(out).items()
    assert name == "SIGKILL" or sorted(path.name for path in out.iterdir()) == sorted(FILES)
    atomic._remove_abandoned.cache_clear()  # As in a new process.
    run(*again)
    assert report(out)["frames_used"] == 3 and not list(out.glob(".partial*"))


def test_a_batch_goes_past_a_bad_camera_and_repeats_only_what_changed(tmp_path):
    for seed, name in enumerate(["a", "c"]):
        write_frames(tmp_path / name, shadowed(4, seed=seed))
    (tmp_path / "b").mkdir()

    def statuses(*flags):
        assert run("batch", tmp_path, "-o", tmp_path / "out", *flags).exit_code == 1
        return [
            each["status"] for each in json.loads((tmp_path / "out" / "batch.json").read_text())["cameras"]
        ]

    assert statuses() == ["done", "failed", "done"]
    assert statuses() == ["skipped", "failed", "skipped"]
    write_frames(tmp_path / "c", shadowed(5))
    assert statuses() == ["skipped", "failed", "done"]
    assert report(tmp_path / "out" / "c")["frames_used"] == 5
    assert statuses("--transfer", "linear") == ["done", "failed", "done"]
