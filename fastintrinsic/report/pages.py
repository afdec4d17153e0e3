"""Self-contained HTML pages: templates that escape what they are given, and pictures inside the page."""

import base64
import functools
from typing import Any

import jinja2
import numpy as np
import simplejpeg

import fastintrinsic

MOST_ROWS = 200
"""A page lists at most this many files, so that its size is bounded. The JSON beside it has them all."""


def data_uri(media_type: str, data: bytes) -> str:
    """A URI that holds a whole file."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture_uri(codes: np.ndarray) -> str:
    """A grey or RGB 8-bit picture."""
    pixels = np.ascontiguousarray(np.atleast_3d(codes))
    colorspace = "RGB" if pixels.shape[2] == 3 else "GRAY"
    return data_uri("image/jpeg", simplejpeg.encode_jpeg(pixels, 88, colorspace))


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.4g}".replace("-", "−")


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fastintrinsic.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"picture": picture_uri, "figure": _figure}
    templates.globals |= {"version": fastintrinsic.__version__, "most_rows": MOST_ROWS}
    return templates


def render(template: str, **values: Any) -> str:
    """A page. Bytes of file names that are not UTF-8 are spelled out."""
    return _templates().get_template(template).render(values).encode(errors="backslashreplace").decode()
