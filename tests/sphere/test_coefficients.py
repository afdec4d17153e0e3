import numpy as np
import pytest
from ducc0 import sht
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import factorial, lpmv

import fastintrinsic as fi
from tests.awkward import layouts
from tests.reference.harmonics import angles, directions, distance, evaluate, random_coefficients

turns = st.floats(-np.pi, np.pi)
tilts = st.sampled_from([0, 1e-9, 1e-5, np.pi / 2, np.pi - 1e-8, np.pi]) | st.floats(0, np.pi)


@given(st.integers(0, 40), turns, tilts, turns, layouts)
def test_a_rotated_function_has_its_old_values_at_the_turned_directions(lmax, first, tilt, last, layout):
    rng, rotation = np.random.default_rng(lmax), Rotation.from_euler("zyz", [first, tilt, last])
    table, before = random_coefficients(rng, lmax, 2), rng.normal(size=(4, 3))

    def values(coefficients, points):
        x, y, z = points.T
        return evaluate(coefficients, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))

    rotated = fi.sh_rotate(layout(table), rotation)
    np.testing.assert_allclose(values(rotated, rotation.apply(before)), values(table, before), atol=1e-11)
    assert not rotated[np.triu_indices(lmax + 1, 1)].any()


def test_a_lobe_at_x_turned_about_z_lands_on_y():
    looks = directions(32, 64)
    table = fi.sh_analyze(np.exp(8 * looks[..., 0]), 31)
    rotated = fi.sh_rotate(table, [[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    assert distance(fi.sh_synthesize(rotated, 32), np.exp(8 * looks[..., 1])) < 1e-12
    np.testing.assert_allclose(fi.sh_power(rotated), fi.sh_power(table), rtol=1e-12)


def test_rotation_is_stable_where_wigner_functions_underflow(rng):
    table, euler = random_coefficients(rng, 1100), (0.3, 1.1, -2.0)
    rotated = fi.sh_rotate(table, Rotation.from_euler("zyz", euler))
    assert distance(fi.sh_to_healpy(rotated), sht.rotate_alm(fi.sh_to_healpy(table), 1100, *euler)) < 1e-11


def test_rotation_keeps_float32_and_reads_only_what_has_meaning(rng):
    table, rotation = random_coefficients(rng, 40, dtype=np.complex64), Rotation.from_rotvec([1, 2, 3])
    littered = np.where(np.tri(41), table, np.nan)
    littered[:, 0] += 1j
    rotated = fi.sh_rotate(littered, rotation, threads=2)
    assert rotated.dtype == np.complex64
    np.testing.assert_array_equal(rotated, fi.sh_rotate(table, rotation, threads=1))


@pytest.mark.parametrize("condon_shortley", [False, True])
def test_real_coefficients_multiply_the_polynomials_of_graphics(rng, condon_shortley):
    x, y, z = np.moveaxis(directions(8, 16), 2, 0)
    basis = [0.282095 + 0 * x, 0.488603 * y, 0.488603 * z, 0.488603 * x, 1.092548 * x * y, 1.092548 * y * z]
    basis += [0.315392 * (3 * z * z - 1), 1.092548 * x * z, 0.546274 * (x * x - y * y)]
    signs, weights = np.array([1, -1 if condon_shortley else 1] * 5)[:9], rng.normal(size=(9, 3))
    table = fi.sh_analyze(np.dstack(basis) * signs @ weights, 2)
    np.testing.assert_allclose(fi.sh_to_real(table, condon_shortley=condon_shortley), weights, atol=1e-5)
    np.testing.assert_allclose(fi.sh_from_real(weights, condon_shortley=condon_shortley), table, atol=1e-5)


def test_healpy_order_is_by_order_then_degree(rng):
    table = random_coefficients(rng, 5, 3)
    alm = fi.sh_to_healpy(table)
    for degree, order in zip(*np.tril_indices(6), strict=True):
        np.testing.assert_array_equal(alm[:, order * (11 - order) // 2 + degree], table[degree, order])


def test_pyshtools_coefficients_are_4pi_normalised_without_the_sign(rng):
    table, (theta, phi) = random_coefficients(rng, 5), angles(7, 9)
    cosines, sines = fi.sh_to_pyshtools(table)
    total = 0
    for degree, order in zip(*np.tril_indices(6), strict=True):
        norm = (2 if order else 1) * (2 * degree + 1) * factorial(degree - order) / factorial(degree + order)
        wave = cosines[degree, order] * np.cos(order * phi) + sines[degree, order] * np.sin(order * phi)
        total += np.sqrt(norm) * (-1) ** order * lpmv(order, degree, np.cos(theta)) * wave
    np.testing.assert_allclose(total, evaluate(table, theta, phi), atol=1e-13)


@pytest.mark.parametrize("name", ["real", "healpy", "pyshtools"])
@given(st.integers(0, 5), st.sampled_from([(), (1,), (2,), (3,)]), st.sampled_from("FD"), layouts)
def test_layouts_convert_back(name, lmax, channels, dtype, layout):
    table = random_coefficients(np.random.default_rng(0), lmax, *channels, dtype=dtype)
    back = getattr(fi, f"sh_from_{name}")(layout(getattr(fi, f"sh_to_{name}")(layout(table))))
    np.testing.assert_allclose(back, table, rtol=10 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fi.sh_rotate(np.ones((2, 2)), -np.eye(3)), "mirrors"),
        (lambda: fi.sh_rotate([[1, 0], [np.nan, 0]], np.eye(3)), "NaN"),
        (lambda: fi.sh_from_real(np.ones((3, 9))), "shape"),
        (lambda: fi.sh_from_healpy(np.ones(5)), "mmax"),
        (lambda: fi.sh_from_healpy(np.ones(0)), "shape"),
        (lambda: fi.sh_from_pyshtools(np.ones((2, 3, 3), complex)), "real numbers"),
        (lambda: fi.sh_from_pyshtools(np.ones((3, 3))), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fi.InputError, match=message):
        call()
