"""Where the pixels of each projection look, written out from the conventions."""

import numpy as np

FORWARD, RIGHT, UP = np.array([1.0, 0, 0]), np.array([0, -1.0, 0]), np.array([0, 0, 1.0])

# The s and t axes and the major axis of each face in OpenGL's table, with x right, y up and z forward.
_OPENGL = {
    "px": lambda s, t: (1, -t, -s),
    "nx": lambda s, t: (-1, -t, s),
    "py": lambda s, t: (s, 1, t),
    "ny": lambda s, t: (s, -1, -t),
    "pz": lambda s, t: (s, -t, 1),
    "nz": lambda s, t: (-s, -t, -1),
}


def _centres(rows, columns):
    return np.meshgrid((2 * np.arange(columns) + 1) / columns - 1, (2 * np.arange(rows) + 1) / rows - 1)


def polar(theta, phi):
    return np.stack(
        np.broadcast_arrays(np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)), -1
    )


def cube_faces(side):
    faces = {}
    for name, face in _OPENGL.items():
        vectors = np.stack(np.broadcast_arrays(*face(*_centres(side, side))), -1) @ np.array(
            [RIGHT, UP, FORWARD]
        )
        faces[name] = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return faces


def _cube(layout, side):
    px, nx, py, ny, pz, nz = faces = list(cube_faces(side).values())
    no = np.zeros_like(px)
    cells = {
        "horizontal_cross": [[no, py, no, no], [nx, pz, px, nz], [no, ny, no, no]],
        "vertical_cross": [[no, py, no], [nx, pz, px], [no, ny, no], [no, nz[::-1, ::-1], no]],
        "horizontal_strip": [faces],
        "vertical_strip": [[face] for face in faces],
        "openexr": [[nx], [px], [py[::-1, ::-1]], [ny[::-1, ::-1]], [pz], [nz]],
    }
    return np.vstack([np.hstack(row) for row in cells[layout]])


def directions(projection, height, layout=None):
    """(H, W, 3), and 0 outside the projection. A cube's height is that of a face."""
    if projection == "cube":
        return _cube(layout, height)
    if projection in ("latlong", "equal_area"):
        u, v = _centres(height, 2 * height)
        return polar((v + 1) * np.pi / 2 if projection == "latlong" else np.arccos(-v), -np.pi * u)
    u, v = _centres(height, height)
    radius = np.hypot(u, v)[..., None]
    if projection == "mirror_ball":  # A camera on +X looks at the ball, and its ray is reflected.
        normal = np.dstack([np.sqrt(np.maximum(1 - radius**2, 0)), u, -v])
        return (2 * normal[..., :1] * normal - FORWARD) * (radius <= 1)
    centre, down, rim = (FORWARD, -UP, np.pi) if projection == "angular" else (UP, FORWARD, np.pi / 2)
    outward = (u[..., None] * RIGHT + v[..., None] * down) / np.maximum(radius, 1e-300)
    return (np.cos(rim * radius) * centre + np.sin(rim * radius) * outward) * (radius <= 1)
