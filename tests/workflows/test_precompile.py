import os

import numpy as np

import fastintrinsic as fi


def test_after_compile_a_job_compiles_nothing(cli, tmp_path, rng):
    assert "spheres: float32 is ready" in cli("compile", "spheres", "--dtype", "float32").stdout
    fi.write_image(tmp_path / "sky.hdr", rng.lognormal(size=(50, 50, 3)).astype(np.float32))
    assert "compiling" not in cli("stats", tmp_path / "sky.hdr", "-o", tmp_path / "out").stderr


def test_compile_says_when_it_could_keep_nothing(cli, tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"FASTINTRINSIC_CACHE": str(tmp_path / "file" / "cache")}
    assert "FASTINTRINSIC_CACHE" in cli("compile", status=1, env=environment).stderr
