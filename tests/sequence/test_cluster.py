"""Chunked arrays, with and without a cluster of two worker processes on loopback."""

import json
import os

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from distributed import Client

import fastintrinsic as fi
from fastintrinsic.runtime.jobs import map_jobs
from fastintrinsic.sequence import cluster
from fastintrinsic.sequence.exports import ExportPlan
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.workflows.batch import run_batch
from fastintrinsic.workflows.folders import FolderJob
from tests.sequences import assert_same, shadowed, write_frames

FRAMES = shadowed(20, (40, 50, 3))
FRAMES[7] = 0


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, set_as_default=False
    ) as client:
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current():
        yield


def labelled(frames):
    return xarray.DataArray(frames.transpose(3, 0, 1, 2), dims=("band", "time", "y", "x"))


SOURCES = {
    "frames": lambda: da.from_array(FRAMES, (1, -1, -1, -1)),
    "tiles": lambda: da.from_array(FRAMES, (-1, 13, 49, 3)),
    "blocks": lambda: da.from_array(FRAMES, (7, 25, 20, 2)),
    "zarr": lambda: zarr.array(FRAMES, chunks=(6, 32, 32, 3)),
    "xarray": lambda: labelled(da.from_array(FRAMES, (5, 30, 30, 3))),
    "xarray in memory": lambda: labelled(FRAMES),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_any_chunking_gives_the_same_result_here_and_on_a_cluster(client, kind):
    expected = fi.decompose(FRAMES)
    assert_same(result := fi.decompose(SOURCES[kind]()), expected)
    np.testing.assert_array_equal(next(result.illuminations()).illumination, expected.illumination(FRAMES[0]))
    with client.as_current():
        assert_same(result := fi.decompose(SOURCES[kind]()), expected)
    np.testing.assert_array_equal(*(list(each.report.previews.values()) for each in (result, expected)))


def test_options_work_on_a_cluster_through_its_shuffle(on_cluster, monkeypatch, caplog):
    monkeypatch.setattr(cluster.ClusterStack, "_method", "p2p")
    frames = np.stack(list(Scene((70, 90), 14, shake=1.5)))
    options = {
        "method": "refined",
        "align": True,
        "selection": fi.Selection(frames=slice(2, None), crop=(3, 4, 60, 80)),
    }
    assert_same(
        fi.decompose(da.from_array(frames, (3, 40, -1, -1)), **options), fi.decompose(frames, **options)
    )
    np.testing.assert_array_equal(fi.temporal_median(da.from_array(frames, 40)), np.median(frames, axis=0))
    assert (
        "different `run_spec`" not in caplog.text
    )  # The scheduler's warning that it may lose track of a task.


def test_batch_and_jobs_run_on_a_scheduler(client, tmp_path):
    write_frames(tmp_path / "good", FRAMES[:4])
    job = FolderJob([str(tmp_path / "missing"), str(tmp_path / "good")], tmp_path / "out", {}, ExportPlan())
    assert [each.status for each in run_batch(job, client.scheduler.address)] == ["failed", "done"]
    assert json.loads((tmp_path / "out" / "good" / "report.json").read_text())["frames_used"] == 4
    assert list(map_jobs(abs, range(0, -30, -1), scheduler=client)) == list(range(30))


def test_a_worker_that_is_killed_among_the_tiles_changes_nothing(on_cluster, tmp_path):
    here = os.getpid()

    def read(block, block_id):
        """The survey reads each chunk first, so its second reading belongs to the tiles."""
        assert os.getpid() != here
        if block_id[0] == 2:
            with (tmp_path / "reads").open("a") as file:
                file.write("x")
            if (tmp_path / "reads").read_text() == "xx":
                os.kill(os.getpid(), 9)
        return block

    source = da.from_array(FRAMES, (5, -1, -1, -1)).map_blocks(read, meta=FRAMES[:0])
    assert_same(fi.decompose(source, screen=False), fi.decompose(FRAMES, screen=False))
    assert len((tmp_path / "reads").read_text()) > 2
