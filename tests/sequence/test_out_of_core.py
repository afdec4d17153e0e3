"""The result does not depend on where the frames are kept, and the budget holds."""

import errno
import functools
import mmap
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastintrinsic as fi
from bench.measure import in_new_process
from fastintrinsic.cli.app import app
from fastintrinsic.sequence import scratch
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.tiles import Box, Grid
from tests.sequences import Counted, assert_same, least_memory, shadowed, shrink_disk, write_frames

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux")


@pytest.fixture
def spilled(monkeypatch):
    """The size of each block that goes to the scratch disk."""
    sizes, write = [], scratch.ScratchFile.write
    monkeypatch.setattr(
        scratch.ScratchFile, "write", lambda *call: (sizes.append(call[2].nbytes), write(*call))
    )
    return sizes


@pytest.fixture(scope="module")
def long():
    frames = shadowed(240, (70, 130, 3))
    frames[[5, 6, 100]] = 0
    return SimpleNamespace(
        frames=frames,
        result=fi.decompose(frames),
        least=least_memory(functools.partial(fi.decompose, list(frames))),
    )


@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    halo=st.sampled_from([(0, 0), (0, 1), (2, 2), (0, 6)]),
    pixels=st.integers(0, 20_000),
    wide=st.booleans(),
)
def test_tiles_cover_the_frame_once_and_keep_to_their_size(size, halo, pixels, wide):
    grid, covered = Grid(Box(0, size[0], 0, size[1]), halo), np.zeros(size, int)
    for core, padded in grid.cut(grid.frame, pixels := pixels + grid.least_pixels, wide=wide):
        covered[core.within(grid.frame)] += 1
        needed = Box(core.top - halo[0], core.bottom + halo[1], core.left - halo[0], core.right + halo[1])
        assert padded.overlap(needed) == grid.frame.overlap(needed) and padded.pixels <= pixels
    assert (covered == 1).all()


@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(40, 90), st.integers(40, 140), st.sampled_from([1, 3])),
    count=st.integers(30, 120),
    dtype=st.sampled_from([np.uint8, np.uint16, np.float32]),
    kind=st.sampled_from([np.array, list, iter]),
    slack=st.sampled_from([1.01, 1.5, 4]),
    threads=st.integers(1, 3),
)
def test_the_result_is_the_same_at_any_budget(shape, count, dtype, kind, slack, threads):
    frames = shadowed(count, shape).astype(dtype)
    memory = slack * least_memory(functools.partial(fi.decompose, list(frames)))
    assert_same(fi.decompose(kind(frames), memory=memory, threads=threads), fi.decompose(frames))


@pytest.mark.parametrize(
    "options",
    [{"method": "refined"}, {"align": True}, {"filters": ["forward", "sobel"]}, {"mask": np.tri(60, 80, 30)}],
    ids=lambda options: next(iter(options)),
)
def test_every_option_works_on_disk_and_in_passes(options, spilled, monkeypatch):
    frames = list(Scene((60, 80), 30, shake=1.5 if "align" in options else 0)) * 8
    run = functools.partial(fi.decompose, frames, screen=False, **options)
    expected, memory = run(), least_memory(run)
    assert not spilled
    assert_same(run(memory=memory), expected)
    assert spilled
    shrink_disk(monkeypatch, sum(spilled) // 3)
    assert_same(run(memory=memory), expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mapped_file_is_read_where_it_lies(long, tmp_path, spilled, order):
    np.save(tmp_path / "frames.npy", np.asarray(long.frames, order=order))
    assert_same(fi.decompose(tmp_path / "frames.npy", memory="16MiB"), long.result)
    assert not spilled


def test_changes_to_a_copy_on_write_map_are_kept(tmp_path):
    np.save(tmp_path / "frames.npy", frames := shadowed(5))
    mapped = np.load(tmp_path / "frames.npy", "c")
    mapped //= 2
    assert_same(fi.decompose(mapped), fi.decompose(frames // 2))
    np.testing.assert_array_equal(mapped, frames // 2)


@pytest.mark.parametrize("claimed", [None, 3, 400])
def test_each_frame_is_read_once_whatever_count_was_claimed(long, spilled, claimed):
    source = Counted(long.frames, claimed=claimed)
    assert_same(fi.decompose(source, memory=long.least * 1.5), long.result)
    assert source.reads == len(long.frames) and spilled


def test_a_small_scratch_disk_means_announced_passes(long, monkeypatch, caplog):
    shrink_disk(monkeypatch, 2**21)
    source = Counted(long.frames)
    assert_same(fi.decompose(source, memory=long.least), long.result)
    assert "passes" in caplog.text and 2 < source.reads / len(long.frames) < 17


def test_too_many_passes_are_refused_at_once(long, monkeypatch):
    shrink_disk(monkeypatch, 2**20)
    source = Counted(long.frames, claimed=10_000)
    memory = least_memory(functools.partial(fi.decompose, Counted(long.frames, claimed=10_000)))
    with pytest.raises(fi.InputError, match=r"need 261MiB .* 16 passes.*stride"):
        fi.decompose(source, memory=memory)
    assert source.reads < 10


def test_an_iterator_stops_before_the_disk_is_full(long, monkeypatch, spilled):
    shrink_disk(monkeypatch, 2**21)
    with pytest.raises(fi.InputError, match="scratch space"):
        fi.decompose(iter(long.frames), memory=long.least)
    assert 0 < sum(spilled) < 2**21


def test_a_disk_that_fills_up_unannounced_leads_to_passes(long, monkeypatch):
    transfer = scratch.ScratchFile._transfer

    def limited(file, offset, block, *, write):
        if write and offset + block.nbytes > 3 * 2**20:
            raise OSError(errno.ENOSPC, "No space left on device")
        transfer(file, offset, block, write=write)

    monkeypatch.setattr(scratch.ScratchFile, "_transfer", limited)
    assert_same(fi.decompose(list(long.frames), memory=long.least), long.result)


@pytest.mark.parametrize("lag", [1e-9, 1e9])
def test_direct_transfers_give_the_same_result_also_if_the_disk_proves_slow(long, monkeypatch, lag):
    monkeypatch.setattr(scratch, "_SHORTEST_DIRECT_READ", 0)
    monkeypatch.setattr(scratch, "_SLOW_BYTES_PER_SECOND", 1e15)
    monkeypatch.setattr(scratch, "_SLOW_SECONDS", lag)
    assert_same(fi.decompose(list(long.frames), memory=1.5 * long.least), long.result)


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="it needs a tmpfs")
def test_scratch_works_on_a_tmpfs(long, monkeypatch, spilled):
    monkeypatch.setattr(scratch, "_SHORTEST_DIRECT_READ", 0)
    assert_same(fi.decompose(list(long.frames), memory=long.least, scratch="/dev/shm"), long.result)
    assert spilled


@linux_only
@pytest.mark.parametrize("refusing", ["open", "pwritev"])
def test_scratch_works_where_direct_transfers_are_refused(long, monkeypatch, spilled, refusing):
    allowed = getattr(os, refusing)

    def refuse(*arguments, **options):
        if refusing == "pwritev" or arguments[1] & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return allowed(*arguments, **options)

    monkeypatch.setattr(scratch, "_SHORTEST_DIRECT_READ", 0)
    monkeypatch.setattr(os, refusing, refuse)
    assert_same(fi.decompose(list(long.frames), memory=long.least), long.result)
    assert spilled


def test_nothing_needs_linux(long, tmp_path, monkeypatch, spilled):
    monkeypatch.setattr(sys, "platform", "win32")
    for name in ("O_DIRECT", "pwritev", "preadv", "sched_getaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.delattr(mmap, "MADV_DONTNEED", raising=False)
    monkeypatch.setattr(scratch, "_SHORTEST_DIRECT_READ", 0)
    np.save(tmp_path / "frames.npy", long.frames)
    assert_same(fi.decompose(tmp_path / "frames.npy"), long.result)
    assert_same(fi.decompose(list(long.frames), memory=long.least), long.result)
    assert spilled


@linux_only
def test_the_scratch_file_has_no_name_and_is_closed_after_an_interrupt(long, tmp_path, spilled):
    def frames():
        yield from long.frames
        assert spilled and not list(tmp_path.iterdir())
        raise KeyboardInterrupt

    descriptors = psutil.Process().num_fds()
    with pytest.raises(KeyboardInterrupt):
        fi.decompose(frames(), memory=long.least, scratch=tmp_path)
    assert psutil.Process().num_fds() == descriptors


@linux_only
def test_the_default_scratch_folder_is_not_in_ram(tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert scratch.scratch_folder(None) == tmp_path
    mounts.append(SimpleNamespace(mountpoint=str(tmp_path.parent), fstype="tmpfs"))
    assert not scratch.scratch_folder(None).is_relative_to(tmp_path.parent)


@linux_only
@pytest.mark.parametrize("source", ["path", "iter(np.load(path, 'r'))"])
def test_peak_resident_memory_stays_within_the_least_budget(tmp_path, source, monkeypatch):
    np.save(path := tmp_path / "frames.npy", np.tile(shadowed(14, (256, 256)).astype(np.uint16), (1, 8, 8)))
    memory = least_memory(functools.partial(fi.decompose, list(np.load(path, "r"))))
    monkeypatch.setenv("PYTHONPATH", str(Path(fi.__file__).parents[1]), prepend=os.pathsep)
    warm_up = f"import numpy as np, fastintrinsic as fi; path = {str(path)!r}\n"
    warm_up += "fi.decompose(np.load(path, 'r')[:, :99, :99].copy())"
    assert in_new_process(warm_up, f"fi.decompose({source}, memory={memory})")[1] <= memory <= 128 * 2**20


@linux_only
@pytest.mark.parametrize(
    "job",
    [
        "fi.decompose(folder, memory=memory, threads=8)",
        "all(fi.decompose_windows(folder, size=4, memory=memory, threads=8))",
        "fi.temporal_mean(folder, memory=memory, threads=8)",
        "app(['decompose', folder, '-o', folder + '-out', '--illumination', f'--memory={memory}'], "
        "standalone_mode=False)",
    ],
    ids=["decompose", "windows", "mean", "command"],
)
def test_decoding_threads_and_outputs_fit_the_least_budget(tmp_path, job, monkeypatch):
    frames = shadowed(8, (90, 160, 3))
    small, large = (
        str(write_frames(tmp_path / f"{zoom}", frames.repeat(zoom, 1).repeat(zoom, 2), "jpg"))
        for zoom in (1, 9)
    )
    memory = least_memory(lambda memory: eval(job, {"fi": fi, "app": app, "folder": large, "memory": memory}))
    monkeypatch.setenv("PYTHONPATH", str(Path(fi.__file__).parents[1]), prepend=os.pathsep)
    warm_up = "import fastintrinsic as fi; from fastintrinsic.cli.app import app\n"
    warm_up += f"folder, memory = {small!r}, {memory}; {job}; folder = {large!r}"
    assert in_new_process(warm_up, job)[1] <= memory
