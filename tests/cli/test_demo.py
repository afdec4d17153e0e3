import fastintrinsic as fi


def test_demo_prints_falling_errors_and_writes_pictures(cli, tmp_path):
    lines = cli("demo", cwd=tmp_path).stdout.splitlines()
    local = {line[:10].strip(): float(line.split()[-2]) for line in lines[2:5]}
    assert local["refined"] < local["median"] / 2 < local["one frame"] / 10
    pictures = {path.stem: fi.read_image(path) for path in (tmp_path / "fastintrinsic-demo").iterdir()}
    assert {"overview", "frame", "reflectance", "illumination"} <= pictures.keys()
    assert all(picture.std() > 15 for picture in pictures.values())
