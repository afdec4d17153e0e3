import io
import os
import struct
import zlib

import cv2
import numpy as np
import OpenImageIO
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import fastintrinsic as fi
from fastintrinsic.io.images import read_picture


@pytest.fixture
def photo(rng):
    return cv2.resize(rng.integers(0, 256, (6, 9, 3), np.uint8), (83, 50), interpolation=cv2.INTER_CUBIC)


@pytest.fixture
def read_bytes(tmp_path):
    def read(data, name="image"):
        (tmp_path / name).write_bytes(data)
        return read_picture(tmp_path / name)

    return read


def saved(image, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def by_pillow(data, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode))


def write_exr(path, pixels, names, **fields):
    spec = OpenImageIO.ImageSpec(pixels.shape[1], pixels.shape[0], len(names), "float")
    spec.channelnames = names
    if "chromaticities" in fields:
        spec.attribute("chromaticities", "float[8]", fields.pop("chromaticities"))
    for name, value in fields.items():
        setattr(spec, name, value)
    writer = OpenImageIO.ImageOutput.create(str(path))
    assert writer.open(str(path), spec) and writer.write_image(pixels.astype(np.float32)) and writer.close()
    return path


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.exr", "no suffix é[1]?"])
def test_the_content_chooses_the_reader(photo, read_bytes, kind, name):
    data = saved(photo, kind)
    assert_array_equal(read_bytes(data, name).data, by_pillow(data))


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such names")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_name_that_is_not_utf8(photo, read_bytes, kind):
    data = saved(photo, kind)
    assert_array_equal(read_bytes(data, os.fsdecode(b"caf\xe9")).data, by_pillow(data))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(photo, read_bytes, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    if kind == "TIFF" and orientation in (0, 9):
        exif = Image.Exif()  # libtiff would refuse to write them.
    data = saved(photo[:49], kind, exif=exif)
    image = read_bytes(data).data
    assert_array_equal(image, by_pillow(data))
    assert image.flags.c_contiguous and image.flags.writeable


@pytest.mark.parametrize(
    ("kind", "mode", "read_as"),
    [("PNG", mode, read_as) for mode, read_as in [("P", "RGB"), ("1", "L"), ("LA", "LA"), ("RGBA", "RGBA")]]
    + [
        ("TIFF", mode, read_as)
        for mode, read_as in [("P", "RGB"), ("1", "L"), ("RGBA", "RGBA"), ("LA", "LA")]
    ]
    + [("JPEG", "CMYK", "RGB"), ("JPEG", "L", "L"), ("TIFF", "CMYK", "RGB"), ("WEBP", "RGBA", "RGBA")]
    + [("BMP", "P", "RGB"), ("PPM", "1", "L"), ("JPEG2000", "CMYK", "RGB"), ("JPEG2000", "RGBA", "RGBA")],
)
def test_modes(photo, read_bytes, kind, mode, read_as):
    image = Image.fromarray(np.dstack([photo, photo[::-1, :, 0]]) if "A" in mode else photo).convert(mode)
    data = saved(image, kind)
    assert_allclose(read_bytes(data).data, by_pillow(data, read_as), atol=kind == "TIFF", strict=True)


def test_16_bit_colour_png(rng, read_bytes):
    image = rng.integers(0, 65536, (5, 7, 3), np.uint16)
    picture = read_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
    assert_array_equal(picture.data, image, strict=True)
    assert picture.transfer is None


@pytest.mark.parametrize(("largest", "dtype"), [(100, "u1"), (255, "u1"), (1000, ">u2"), (4095, ">u2")])
def test_pgm_fills_its_dtype(read_bytes, largest, dtype):
    values = np.arange(largest + 1).astype(dtype)
    image = read_bytes(f"P5\n# note\n{len(values)} 1\n{largest}\n".encode() + values.tobytes()).data
    assert_allclose(image[0], values / largest * np.iinfo(dtype).max, atol=1)


def test_12_bit_tiff_fills_uint16(tmp_path):
    ramp = np.linspace(0, 65535, 64).astype(np.uint16).reshape(8, 8, 1)
    buffer = OpenImageIO.ImageBuf(ramp)
    buffer.specmod().attribute("oiio:BitsPerSample", 12)
    buffer.write(str(tmp_path / "a.tif"))
    assert tifffile.TiffFile(tmp_path / "a.tif").pages[0].bitspersample == 12
    assert_allclose(fi.read_image(tmp_path / "a.tif"), ramp[..., 0], atol=16)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "f2", "f4", "f8"])
def test_planar_tiff(photo, tmp_path, dtype):
    planes = photo.transpose(2, 0, 1).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(fi.read_image(tmp_path / "a.tif"), photo.astype(dtype.lstrip(">")), strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_tiff(photo, tmp_path, dtype):
    grey = photo[..., 0].astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", grey, photometric="miniswhite")
    assert_array_equal(fi.read_image(tmp_path / "a.tif"), ~grey)


def test_tiled_tiff_is_never_misread(rng, tmp_path):
    image = rng.random((20, 40))
    tifffile.imwrite(tmp_path / "a.tif", image.astype(np.float32), tile=(16, 16))
    assert_array_equal(fi.read_image(tmp_path / "a.tif"), image.astype(np.float32))
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(16, 16))
    with pytest.raises(fi.InputError, match="64-bit"):
        fi.read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "name", ["a.exr", "tiled.exr", "a.png", "a.ppm", "a.tif", "tiled.tif", "planar.tif", "f8.tif"]
)
def test_huge_images_are_read_in_bands(rng, tmp_path, monkeypatch, name):
    monkeypatch.setattr("fastintrinsic.io.formats.openimageio._PIXELS_AT_ONCE", 99)
    monkeypatch.setattr("fastintrinsic.io.formats.openimageio._CACHED_BYTES", 999)
    dtype = {"f8.tif": "f8", "a.png": "u2", "a.ppm": "u1"}.get(name, "f4")
    path, image = tmp_path / name, (rng.random((769, 21, 3)) * 250).astype(dtype)
    if name.endswith("exr"):
        tiles = {"tile_width": 16, "tile_height": 48} if "tiled" in name else {}
        write_exr(path, image, list("RGB"), y=-5, full_y=-5, **tiles)
    elif name == "planar.tif":
        tifffile.imwrite(path, image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    elif name.endswith("tif"):
        tifffile.imwrite(
            path, image, photometric="rgb", rowsperstrip=100, tile=(48, 16) if "tiled" in name else None
        )
    else:
        cv2.imwrite(str(path), image[..., ::-1])
    assert_array_equal(fi.read_image(path), image, strict=True)


def test_a_64_bit_tiff_one_row_longer_than_64_mib(tmp_path):
    image = np.broadcast_to(np.linspace(1, 2, 4096), (2049, 4096))
    fi.write_image(tmp_path / "a.tif", image)
    assert_array_equal(fi.read_image(tmp_path / "a.tif")[-2:], image[-2:])


def test_a_compression_that_cannot_be_read_is_not_called_damage(photo, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photo, compression="lzma")
    with pytest.raises(fi.InputError, match="ZIP or LZW"):
        fi.read_image(tmp_path / "a.tif")


def test_logluv_tiff_is_refused(photo, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photo)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(32845)
    with pytest.raises(fi.InputError, match="LogLuv"):
        fi.read_image(tmp_path / "a.tif")


WEBCAM_HABITS = {
    "trailing bytes": lambda data: data + bytes(700) + b"\xff\xd8 text",
    "padding before the end": lambda data: data[:-2] + bytes(40) + data[-2:],
    "no end marker": lambda data: data[:-2],
    "bytes between segments": lambda data: data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x00", 1),
    "zeroed scan parameters": lambda data: data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1),
    "no Huffman tables": lambda data: data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :],
    "damaged EXIF": lambda data: data[:2] + b"\xff\xe1\x00\x10Exif\0\0II*\0\xff\xff\xff\x7f" + data[2:],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("habit", WEBCAM_HABITS)
def test_untidy_jpegs_read_like_clean_ones_unless_truncated(photo, read_bytes, habit):
    clean = saved(photo, "JPEG")
    untidy = WEBCAM_HABITS[habit](clean)
    assert untidy != clean
    assert_array_equal(read_bytes(untidy).data, by_pillow(clean))
    with pytest.raises(fi.InputError, match="truncated"):
        read_bytes(untidy[: untidy.index(b"\xff\xda") + 200])


@pytest.mark.parametrize("factor", [0x111111, 0x211111, 0x121111, 0x411111])
@pytest.mark.parametrize("progressive", [0, 1])
def test_jpeg_encodings(photo, read_bytes, factor, progressive):
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor, cv2.IMWRITE_JPEG_PROGRESSIVE, progressive]
    data = cv2.imencode(".jpg", photo, options)[1].tobytes()
    assert_array_equal(read_bytes(data).data, by_pillow(data))


@pytest.mark.parametrize("filling", [b"\xff\xd9", bytes(5000)], ids=["end marker", "zeros"])
def test_half_a_jpeg_with_a_filling_is_refused(photo, read_bytes, filling):
    with pytest.raises(fi.InputError, match="truncated"):
        read_bytes(saved(photo, "JPEG")[:-300] + filling)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "gif", "ppm", "exr", "hdr", "pfm"])
def test_truncated_files_are_refused_by_name(photo, tmp_path, read_bytes, suffix, capfd):
    path = tmp_path / f"whole.{suffix}"
    if suffix in ("exr", "hdr", "pfm"):
        fi.write_image(path, photo / 255)
    else:
        Image.fromarray(photo).save(path)
    data = path.read_bytes()
    for length in (0, 1, 3, 9, 20, 40, 150, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(fi.InputError, match=rf"cut\.{suffix}: [^\n]+$"):
            read_bytes(data[:length], f"cut.{suffix}")
    assert capfd.readouterr().err == ""


def test_missing_files_and_folders(tmp_path):
    for path in (tmp_path / "missing.png", tmp_path):
        with pytest.raises(fi.InputError, match=path.name):
            fi.read_image(path)


def test_huge_headers_are_refused(photo, read_bytes, tmp_path):
    header = b"IHDR" + struct.pack(">II5B", 100_000, 100_000, 8, 2, 0, 0, 0)
    png, bmp, jpeg = (saved(photo, kind) for kind in ("PNG", "BMP", "JPEG"))
    tifffile.imwrite(tmp_path / "a.tif", photo)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(100_000)
    for data in [
        png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:],
        bmp[:18] + struct.pack("<ii", 100_000, 100_000) + bmp[26:],
        jpeg.replace(struct.pack(">BHH", 8, 50, 83), struct.pack(">BHH", 8, 65000, 65000)),
        (tmp_path / "a.tif").read_bytes(),
        b"P6\n100000 100000\n255\n" + bytes(99),
        b"PF\n100000 100000\n-1\n" + bytes(99),
        b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 100000 +X 100000\n" + bytes(99),
    ]:
        with pytest.raises(fi.InputError, match="limit"):
            read_bytes(data)


def gamma_profile(gamma):
    curve = b"curv\0\0\0\0" + struct.pack(">IH", 1, round(gamma * 256))
    return bytes(128) + struct.pack(">I4sII", 1, b"gTRC", 144, len(curve)) + curve


def test_transfer_tags(photo, read_bytes):
    def png_with(*names_and_contents):
        chunks = PngImagePlugin.PngInfo()
        for name, content in zip(names_and_contents[::2], names_and_contents[1::2], strict=True):
            chunks.add(name, content)
        return saved(photo, "PNG", pnginfo=chunks)

    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    srgb_primaries = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    for data, transfer in [
        (png_with(b"gAMA", (45455).to_bytes(4), b"cHRM", srgb_primaries), "srgb"),  # As from ImageMagick.
        (png_with(b"gAMA", (100_000).to_bytes(4), b"cHRM", srgb_primaries), "linear"),
        (png_with(b"cICP", b"\x01\x01\x00\x01", b"gAMA", (50994).to_bytes(4)), "srgb"),  # Like its video.
        (saved(photo, "PNG"), None),
        (png_with(b"gAMA", (100_000).to_bytes(4)), "linear"),
        (png_with(b"gAMA", (45455).to_bytes(4)), 2.2),
        (png_with(b"sRGB", b"\0"), "srgb"),
        (png_with(b"cICP", b"\x01\x08\x00\x01"), "linear"),
        (saved(photo, "PNG", icc_profile=srgb), "srgb"),
        (saved(photo, "TIFF", icc_profile=srgb), "srgb"),
        (saved(photo, "JPEG", icc_profile=gamma_profile(1.8)), 1.8),
        (saved(photo, "JPEG", icc_profile=gamma_profile(1)), "linear"),
        (saved(photo, "JPEG", icc_profile=srgb[:200]), None),
    ]:
        assert read_bytes(data).transfer == transfer


@pytest.mark.parametrize(
    ("resolution", "store"),
    [
        ("-Y 3 +X 5", lambda image: image),
        ("+Y 3 +X 5", lambda image: image[::-1]),
        ("-Y 3 -X 5", lambda image: image[:, ::-1]),
        ("+Y 3 -X 5", lambda image: image[::-1, ::-1]),
        ("+X 5 -Y 3", lambda image: image.swapaxes(0, 1)),
        ("+X 5 +Y 3", lambda image: image[::-1].swapaxes(0, 1)),
        ("-X 5 -Y 3", lambda image: image[:, ::-1].swapaxes(0, 1)),
        ("-X 5 +Y 3", lambda image: image[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_radiance_order_and_exposure(rng, read_bytes, resolution, store):
    rgbe = rng.integers(128, 140, (3, 5, 4), np.uint8)
    lines = "EXPOSURE=4\n\tEXPOSURE=9\nEXPOSURE= 5e-1\nCOLORCORR=1 2 1\nPRIMARIES=0 0 0 0 0 0 0 0"
    header = f"#?RADIANCE\n{lines}\nFORMAT=32-bit_rle_rgbe\n\n{resolution}\n"
    expected = rgbe[..., :3] * 2.0 ** (rgbe[..., 3:] - 136.0) / [2, 4, 2]
    assert_array_equal(read_bytes(header.encode() + store(rgbe).tobytes()).data, expected)


def test_radiance_xyze_is_refused(read_bytes):
    with pytest.raises(fi.InputError, match="XYZE"):
        read_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_xyze\n\n-Y 1 +X 1\n" + b"\x80" * 4)


def test_old_radiance_without_a_signature_and_with_repeats(read_bytes):
    pixels = bytes([128, 64, 0, 129, 1, 1, 1, 2, 1, 1, 1, 1, 0, 0, 128, 130])
    image = read_bytes(b"pfilt -1\n\n-Y 1 +X 260\n" + pixels).data
    assert_array_equal(image[0], [[1, 0.5, 0]] * 259 + [[0, 0, 2]])


def test_radiance_runs_across_blocks_and_damaged(rng, read_bytes):
    image = np.exp(rng.normal(0, 5, (400, 300, 3))).astype(np.float32)
    image[:, 20:200], image[7] = 0.25, 0
    data = cv2.imencode(".hdr", image)[1]
    assert_array_equal(read_bytes(data.tobytes()).data[..., ::-1], cv2.imdecode(data, cv2.IMREAD_UNCHANGED))
    small, refused = cv2.imencode(".hdr", image[:3, :30])[1], 0
    for _ in range(200):
        damaged = small.copy()
        damaged[rng.integers(50, len(small), 3)] = rng.integers(0, 256, 3)
        try:
            assert read_bytes(damaged.tobytes()).data.shape == (3, 30, 3)
        except fi.InputError:
            refused += 1
    assert 10 < refused < 190


@pytest.mark.parametrize(("scale", "dtype"), [(-1, "<f4"), (1, ">f4"), (-2.5, "<f4")])
def test_pfm(photo, read_bytes, scale, dtype):
    data = f"PF\n83 50\n{scale}\n".encode() + photo[::-1].astype(dtype).tobytes()
    assert_array_equal(read_bytes(data).data, photo * abs(np.float32(scale)), strict=True)


def test_exr_channels(rng, tmp_path):
    pixels = rng.random((3, 4, 7), np.float32)
    layers = [f"View.{layer}.{letter}" for layer in ("Albedo", "Combined") for letter in "RGB"]
    for names, expected in [
        (["B", "G", "R", "Z"], pixels[..., 2::-1]),
        (["R", "G", "B", "A", "Z"], pixels[..., :4]),
        (["Y"], pixels[..., 0]),
        ([*layers, "View.Depth.Z"], pixels[..., 3:6]),
    ]:
        path = write_exr(tmp_path / "a.exr", pixels[..., : len(names)], names)
        assert_array_equal(fi.read_image(path), expected)
    for names in (["Y", "RY", "BY"], ["X", "Y", "Z"]):
        with pytest.raises(fi.InputError, match="channels"):
            fi.read_image(write_exr(tmp_path / "a.exr", pixels[..., :3], names))


def test_exr_is_framed_by_its_display_window(rng, tmp_path):
    pixels = rng.random((3, 4, 1), np.float32)
    path = write_exr(tmp_path / "a.exr", pixels, ["Y"], x=-1, y=2, full_width=6, full_height=4)
    expected = np.zeros((4, 6))
    expected[2:, :3] = pixels[:2, 1:, 0]
    assert_array_equal(fi.read_image(path), expected)


@pytest.mark.parametrize(
    ("chromaticities", "from_rec709"),
    [
        (
            (1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3),
            [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]],
        ),
        (
            (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767),
            [[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]],
        ),
    ],
    ids=["XYZ", "ACEScg"],
)
def test_exr_primaries(rng, tmp_path, chromaticities, from_rec709):
    rgb = rng.random((3, 4, 3))
    path = write_exr(
        tmp_path / "a.exr", rgb @ np.transpose(from_rec709), list("RGB"), chromaticities=chromaticities
    )
    assert_allclose(fi.read_image(path), rgb, atol=1e-3)


def test_real_files(data):
    formats, sunset = data / "formats", data / "formats" / "sunset"
    truth = np.load(sunset / "truth_rgb.npy")
    for path in [*sunset.glob("f32*"), *sunset.glob("rgb_*"), *sunset.glob("[efmp]*.hdr")]:
        assert_array_equal(fi.read_image(path), truth)
    assert_array_equal(fi.read_image(sunset / "gray_le.pfm"), truth[..., 1])
    assert_array_equal(fi.read_image(sunset / "rgb16.png"), np.load(sunset / "truth_u16.npy"))
    assert_allclose(fi.read_image(formats / "XYZ.exr"), fi.read_image(formats / "Rec709.exr"), atol=0.02)
    turned, plain = (fi.read_image(formats / f"Landscape_{number}.jpg") for number in (6, 1))
    assert np.abs(turned.astype(int) - plain).mean() < 5
    assert read_picture(formats / "OrientationCube.exr").attributes["envmap"] == "cube"
    assert fi.read_image(formats / "caspian.tif").shape == (220, 279, 3)
    for name, cause in [
        ("Rec709_YC.exr", "luminance-chroma"),
        ("off_luv32.tif", "LogLuv"),
        ("sunset/xyze.hdr", "XYZE"),
        ("sunset/truncated.jpg", "truncated"),
    ]:
        with pytest.raises(fi.InputError, match=cause):
            fi.read_image(formats / name)
