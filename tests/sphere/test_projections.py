import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.sphere.projections import CUBE_LAYOUTS, PROJECTIONS, geometry_for
from tests.reference import spheres

FORMS = [(name, None) for name in PROJECTIONS if name != "cube"] + [("cube", name) for name in CUBE_LAYOUTS]


@pytest.mark.parametrize("height", [1, 2, 7, 16])
@pytest.mark.parametrize(("projection", "layout"), FORMS)
def test_directions_follow_the_conventions_and_positions_invert_them(projection, layout, height):
    truth = spheres.directions(projection, height, layout)
    env = fi.EnvironmentMap(truth, projection, layout=layout)
    inside = truth.any(axis=-1)
    np.testing.assert_allclose(env.directions(), truth, atol=1e-12)
    np.testing.assert_array_equal(env.valid(), inside)
    assert env.geometry.pixel_count == inside.sum()
    np.testing.assert_allclose(env.geometry.positions(3 * truth[inside]), np.argwhere(inside), atol=1e-9)


@pytest.mark.parametrize(("projection", "layout"), FORMS)
def test_solid_angles_integrate_polynomials(projection, layout):
    geometry = geometry_for(projection, 96, None, layout)
    angles, (x, _, z) = geometry.solid_angles(), np.moveaxis(geometry.directions(), -1, 0)
    sphere = 2 * np.pi if projection == "fisheye" else 4 * np.pi
    assert angles.sum() == pytest.approx(sphere, rel=1e-12)
    assert (angles * x * x).sum() == pytest.approx(sphere / 3, rel=5e-3)
    assert (angles * np.maximum(z, 0)).sum() == pytest.approx(np.pi, rel=5e-3)


def test_latlong_solid_angles_are_exact():
    bands = -np.diff(np.cos(np.linspace(0, np.pi, 6))) * 2 * np.pi / 7
    np.testing.assert_allclose(fi.EnvironmentMap(np.ones((5, 7))).solid_angles(), np.tile(bands[:, None], 7))


def test_graphics_axes():
    np.testing.assert_array_equal(fi.Y_UP @ [1, 2, 3], [-2, 3, -1])


@pytest.mark.parametrize("layout", CUBE_LAYOUTS)
def test_a_cube_layout_follows_from_its_shape_and_its_seams(layout):
    assert fi.EnvironmentMap(2 + spheres.directions("cube", 8, layout), "cube").layout == layout


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 8), {"projection": "mercator"}, "latlong, equal_area"),
        ((4, 8), {"projection": "angular"}, "crop"),
        ((4, 8), {"projection": "cube"}, "no cube"),
        ((3, 4), {"projection": "cube", "layout": "openexr"}, "no cube"),
        ((4, 8), {"layout": "openexr"}, "for cubes"),
        ((0, 8), {}, "from 1 to"),
        ((8,), {}, "shape"),
        ((3, 8, 16), {}, "channels"),
        ((4, 8), {"mask": np.ones((8, 4))}, "mask has shape"),
    ],
)
def test_bad_maps_are_refused(shape, options, message):
    with pytest.raises(fi.InputError, match=message):
        fi.EnvironmentMap(np.ones(shape), **options)
