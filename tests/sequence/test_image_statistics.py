import json

import numpy as np
import pytest

import fastintrinsic as fi


def test_one_image_in_every_form(rng, tmp_path):
    image = rng.integers(11, 256, (30, 40, 3), np.uint8)
    logs = np.log(((image / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722])
    fi.write_image(tmp_path / "a.png", image)
    for form in (image, [image], iter([image]), image[None], tmp_path / "a.png", tmp_path, np.exp(logs)):
        statistics = fi.image_statistics(form)
        assert statistics.intensity.mean == pytest.approx(0, abs=1e-6)
        measured = statistics.intensity.std, statistics.derivative_x.std, statistics.derivative_y.std
        assert measured == pytest.approx(
            [logs.std(), np.diff(logs, axis=1).std(), np.diff(logs, axis=0).std()]
        )


def test_many_images_pool_and_bad_ones_are_named(rng, tmp_path):
    images = [rng.uniform(1, 2, size).astype(np.float32) for size in [(9, 12), (20, 7)]]
    images[1][0, 0] = 0
    (tmp_path / "broken.png").write_bytes(b"no picture")
    statistics = fi.image_statistics([tmp_path / "broken.png", *images, np.zeros((5, 5))], threads=2)
    assert (statistics.derivative_x.count, statistics.derivative_x.missing) == (9 * 11 + 20 * 6 - 1, 1)
    assert [name for name, _ in statistics.skipped] == [str(tmp_path / "broken.png"), "frame 3"]
    assert statistics.images[0] == {"name": "frame 1", **fi.image_statistics(images[0]).summary()}
    assert json.loads(json.dumps(statistics.to_dict(), allow_nan=False))["haar"]["wavelet"] == "haar"


def test_illumination_is_sparser_than_the_frames(rng):
    frames = np.tile(rng.uniform(0.2, 0.8, (40, 60)), (7, 1, 1))
    for time, frame in enumerate(frames):
        frame[:, 8 * time : 8 * time + 6] *= 0.3
    result = fi.decompose(frames, screen=False)
    for records in (result.illuminations(), list(result.illuminations())):
        assert fi.image_statistics(records).derivative_x.share_within(0.01) == pytest.approx(
            1 - 13 / 7 / 59, abs=1e-3
        )
    assert fi.image_statistics(frames).derivative_x.share_within(0.01) < 0.1


@pytest.mark.parametrize(
    ("images", "options"),
    [
        (iter([]), {}),
        (np.zeros((4, 9)), {}),
        (np.ones((4, 9)), {"levels": 1}),
        (np.ones((4, 9)), {"boundary": "valid"}),
    ],
)
def test_bad_input(images, options):
    with pytest.raises(fi.InputError):
        fi.image_statistics(images, **options)
