import copy
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastintrinsic as fi
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sequence.scene import Scene

FIXTURE = Path(__file__).parents[1] / "fixtures" / "accumulator_format_1.npz"


@pytest.fixture(scope="module")
def scene():
    """2,400 frames, of which 60% are nights, and whether each is one."""
    scene = Scene((36, 48), 2400, night=0.6)
    frames, night = np.stack(list(scene)), np.array([scene.is_night(index) for index in range(len(scene))])
    frames[night] //= 5  # Dark enough that no verdict is in doubt.
    return frames, night


def fed(frames, room=None, **options):
    accumulator = fi.Accumulator(room * frames[-1].nbytes if room else "64MiB", **options)
    for frame in frames:
        accumulator.add(frame)
    return accumulator


def shape_error(result, exact):
    difference = np.log(result.reflectance / exact.reflectance)
    return (difference - difference.mean(axis=(0, 1))).std()


def used_indices(accumulator):
    report = accumulator.result().report
    return report.indices[report.used]


def assert_same_result(ours, theirs):
    assert_array_equal(ours.reflectance, theirs.reflectance, strict=True)
    assert (ours.report.names, ours.report.reasons) == (theirs.report.names, theirs.report.reasons)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda frames: frames, {}),
        (lambda frames: frames[..., 1], {"screen": False, "transfer": 2.2}),
        (lambda frames: frames.astype(">f4"), {"model": "additive"}),
        (lambda frames: frames, {"mask": np.indices((36, 48)).sum(0) > 9, "floor": 0.01}),
    ],
)
def test_it_equals_decompose_while_the_frames_fit(scene, convert, options):
    frames = convert(scene[0][[*range(12, 60), 30, 30]])
    accumulator = fed(frames[:20], **options)
    assert_same_result(accumulator.result(), fi.decompose(frames[:20], **options))
    for frame in frames[20:]:
        accumulator.add(frame)
    assert accumulator.exact
    assert_same_result(accumulator.result(), fi.decompose(frames, **options))


def test_files_and_a_crop(scene, tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(12)]
    for path, frame in zip(paths, scene[0], strict=False):
        fi.write_image(path, frame)
    exact = fi.decompose(paths, selection=fi.Selection(crop=(2, 3, 30, 40)))
    assert_same_result(fed(paths, crop=(2, 3, 30, 40)).result(), exact)


@pytest.mark.parametrize("order", ["by day", "shuffled", "nights first"])
def test_a_long_stream_stays_near_the_exact_result(scene, rng, order):
    frames, night = scene
    indices = {
        "by day": np.arange(len(frames)),
        "shuffled": rng.permutation(len(frames)),
        "nights first": np.argsort(~night, kind="stable"),
    }[order]
    accumulator = fed(frames[indices], 200)
    used, result = indices[used_indices(accumulator)], accumulator.result()
    assert len(used) > 150 and not night[used].any()
    assert shape_error(result, fi.decompose(frames)) < 0.03
    assert result.report.frames_seen == len(frames) and "night" in result.report.reasons


@pytest.mark.parametrize("period", [16, 24, 144])
def test_the_sample_covers_all_hours_and_all_days(scene, rng, period):
    day = scene[0][~scene[1]][:period]
    frames = day[np.arange(4608) % period] ^ rng.integers(0, 2, (4608, 36, 48, 3), np.uint8)
    used = used_indices(fed(frames, 200, screen=False))
    for bins in (used % period * 4 // period, used * 4 // len(frames)):
        assert_allclose(np.bincount(bins) / len(used), 0.25, atol=0.09)


def test_a_frozen_camera_does_not_take_over(scene):
    days = scene[0][~scene[1]][:300]
    frozen = fed([*days, *[days[-1]] * 1500], 100)
    assert (used_indices(frozen) >= 299).sum() <= 1
    assert shape_error(frozen.result(), fi.decompose(days)) < 0.05


def test_many_slots_are_thinned_in_groups(rng):
    frames = rng.integers(1, 256, (3000, 8, 8), np.uint8)
    frames[:1000, :, :4] //= 4
    used = used_indices(fed(frames, 3000, screen=False))
    assert 512 < len(used) < 2000 and abs((used < 1000).mean() - 1 / 3) < 0.03


def test_the_state_never_outgrows_its_memory(scene, tmp_path):
    frames = scene[0][:600]
    fed(frames[:100], 40)
    tracemalloc.start()
    accumulator, most = fi.Accumulator(100 * frames[0].nbytes), 0
    for index, frame in enumerate(frames):
        accumulator.add(frame, name=f"{index}.jpg" * 99)
        most = max(most, accumulator.nbytes)
    accumulator.save(tmp_path / "state")
    with_it, memory = tracemalloc.get_traced_memory()[0], accumulator.memory
    del accumulator
    held = with_it - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert memory * 0.9 < held <= memory and most <= memory and (tmp_path / "state").stat().st_size <= memory


def test_colour_frames_after_grey_nights(scene):
    frames, night = scene
    stream = [*frames[night][:400, ..., 1], *frames[~night][:400]]
    assert_same_result(fed(stream[390:420]).result(), fi.decompose(stream[390:420]))
    assert shape_error(fed(stream, 150).result(), fi.decompose(stream)) < 0.05


def test_results_saves_and_copies_change_nothing(scene, tmp_path):
    frames, mask = scene[0][:500], np.indices((36, 48)).sum(0) > 9
    accumulator = fi.Accumulator(60 * frames[0].nbytes, mask=mask)
    accumulator.notes["camera"] = "roof"
    for index, frame in enumerate(frames):
        if index % 97 == 0:
            accumulator.save(tmp_path / "state")
            accumulator = pickle.loads(pickle.dumps(fi.Accumulator.load(tmp_path / "state")))
        accumulator.add(frame)
        if index % 150 == 0:
            accumulator.result()
    assert_same_result(accumulator.result(), fed(frames, 60, mask=mask).result())
    assert accumulator.notes == {"camera": "roof"}


def test_merging_is_exact_while_the_frames_fit(scene):
    frames = scene[0][:50]
    first, second = fed(frames[:20]), fed(frames[20:])
    merged = fi.Accumulator("64MiB").merge(first).merge(second).merge(fi.Accumulator("64MiB"))
    assert_same_result(merged.result(), fi.decompose(frames))
    assert_same_result(second.result(), fi.decompose(frames[20:]))


@pytest.mark.parametrize("split", [150, 800])
def test_merged_streams_count_by_their_lengths(scene, split):
    days = scene[0][~scene[1]].copy()
    days[:split, :, :24] //= 2
    merged = fed(days[:split], 200).merge(fed(days[split:], 200))
    assert merged.frames_seen == len(days) and merged.nbytes <= merged.memory
    assert abs((used_indices(merged) < split).mean() - split / len(days)) < 0.05
    assert shape_error(merged.result(), fi.decompose(days)) < 0.04


def test_merging_a_stream_of_nights_adds_none(scene):
    frames, night = scene
    nights, days = fed(frames[night], 200), fed(frames[~night], 200)
    for merged in (copy.copy(nights).merge(days), days.merge(nights)):
        assert shape_error(merged.result(), fi.decompose(frames)) < 0.03


def test_unlike_accumulators_do_not_merge(scene):
    frames, masks = scene[0][:3], np.indices((36, 48)) > 9
    ours = fed(frames, mask=masks[0])
    for other, cause in [
        (fed(frames, mask=masks[0], floor=0.1), "floor"),
        (fed(frames, 50, mask=masks[0]), "memory"),
        (fed(frames, mask=masks[1]), "masks"),
        (fed(frames / 255, mask=masks[0]), "frames differ"),
        (ours, "another"),
    ]:
        with pytest.raises(fi.InputError, match=cause):
            ours.merge(other)
    assert ours.frames_seen == 3


def test_bad_input_changes_nothing(scene, tmp_path):
    frames = scene[0][:5]
    accumulator = fed(frames)
    for bad in (frames[0, :9], frames, "missing.png", frames[0] * 1j):
        with pytest.raises(fi.InputError):
            accumulator.add(bad)
    assert_same_result(accumulator.result(), fi.decompose(frames))
    with pytest.raises(fi.InputError, match="no frames"):
        fi.Accumulator().result()
    with pytest.raises(fi.InputError, match="give at least") as raised:
        fed(frames, 2)
    with pytest.raises(fi.InputError, match="give less"):
        fi.Accumulator(2**62).add(frames[0])
    enough = fi.Accumulator(str(raised.value).split("at least ")[1].split(",")[0])
    enough.add(frames[0])
    accumulator.save(tmp_path / "state")
    (tmp_path / "cut").write_bytes((tmp_path / "state").read_bytes()[:-900])
    accumulator.result().save(tmp_path / "result")
    for name in ("cut", "result", "missing"):
        with pytest.raises(fi.InputError, match=name):
            fi.Accumulator.load(tmp_path / name)


def fixture_frames():
    return np.random.RandomState(0).randint(100, 200, (60, 8, 8, 3)).astype(np.uint8)


def test_format_1_still_loads_and_goes_on():
    """The file is ``fed(fixture_frames()[:40], 100, screen=False)``, which has been thinned."""
    accumulator, frames = fi.Accumulator.load(FIXTURE), fixture_frames()
    assert accumulator.frames_seen == 40 and not accumulator.exact
    for frame in frames[40:]:
        accumulator.add(frame)
    assert_same_result(accumulator.result(), fed(frames, 100, screen=False).result())


def test_threads_may_share_one(scene):
    frames, accumulator = scene[0][:200], fi.Accumulator("8MiB", screen=False)
    parallel_map(accumulator.add, frames, 4)
    assert_array_equal(accumulator.result().reflectance, fi.decompose(frames, screen=False).reflectance)
