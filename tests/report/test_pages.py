"""Both pages, as headless Chromium shows them."""

import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.report.sequence_page import sequence_page
from fastintrinsic.report.statistics_page import statistics_page
from fastintrinsic.sequence.scene import Scene

HOSTILE = '</script><img src=x onerror="document.title=1">&amp; {{ 7*7 }} $é$'
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
PROBE = """
<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)], text = selector => all(selector).map(e => e.textContent.trim());
  const seen = {title: document.title, broken: all("img").filter(image => !image.naturalWidth).length, pictures: all("img").length,
    cells: text("td"), captions: text("figcaption"), overflow: document.body.scrollWidth > innerWidth, slides: []};
  for (const slider of all("#slider")) for (let value = 0; value <= slider.max; value++) {
    slider.value = value;
    slider.dispatchEvent(new Event("input"));
    seen.slides.push([text("#caption")[0], all("#input")[0].src, all("#illumination")[0].src]);
  }
  document.body.innerHTML = "<pre id=seen></pre>";
  all("#seen")[0].textContent = JSON.stringify(seen);
})</script>
"""  # noqa: E501


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")

    def look(page):
        assert not re.search(r'(src|href)="(?!data:)', page)
        (tmp_path / "page.html").write_text(page + PROBE, encoding="utf-8")
        flags = [*QUIET.split(), "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        command = [chromium, "--headless", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
        seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*)</pre>', dom, re.S)[1]))
        assert not seen["broken"] and not seen["overflow"]
        return seen

    return look


def test_the_slider_shows_each_frame_and_names_stay_text(browse):
    frames = list(Scene((48, 64), 6))
    result = fi.decompose([*frames, frames[0][:9]], screen=False)
    names = [f"{HOSTILE}{index}" for index in range(6)] + [f"{HOSTILE}\udcff"]
    seen = browse(
        sequence_page(dataclasses.replace(result, report=dataclasses.replace(result.report, names=names)))
    )
    captions, inputs, illuminations = zip(*seen["slides"], strict=True)
    assert list(captions) == [f"frame {index}: {HOSTILE}{index}" for index in range(6)]
    assert len({*inputs, *illuminations}) == 12
    assert seen["cells"] == [f"{HOSTILE}\\udcff", result.report.reasons[6]]
    assert seen["title"] == "Reflectance and illumination"


def test_the_statistics_page_has_every_figure_and_names_stay_text(browse, rng):
    stats = fi.illumination_statistics([rng.lognormal(size=(64, 128, 3)).astype(np.float32)])
    stats.maps[0] = dataclasses.replace(stats.maps[0], name=HOSTILE)
    stats.skipped.append((HOSTILE, HOSTILE))
    seen = browse(statistics_page(stats))
    assert {int(n) for n in re.findall(r"Figure (\d+)", " ".join(seen["captions"]))} == set(range(3, 12))
    assert seen["cells"][:3] == ["σ of ln luminance", f"{stats.intensity.std:.4g}", "1.32"]
    assert seen["cells"].count(HOSTILE) == 3
    assert seen["title"] == "Illumination statistics"


def test_the_sequence_page_is_bounded(rng):
    def size(count):
        frames = rng.integers(0, 256, (count, 6, 8), np.uint8)
        frames[1::2] = frames[::2]
        result = fi.decompose(frames)
        assert len(result.report.skipped) >= count // 2
        return len(sequence_page(result))

    assert size(32_000) < 1.1 * size(2_000)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"model": "additive"}, {"mask": np.tri(9, 12, dtype=bool)}])
@pytest.mark.parametrize("frames", [np.zeros((2, 9, 12), np.uint16), np.full((1, 9, 12, 5), 1e6)])
def test_odd_sequences_get_a_page(frames, options):
    assert f"of {len(frames)} frames were used" in sequence_page(fi.decompose(frames, **options))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_featureless_map_gets_a_page():
    assert "<b>–</b>" in statistics_page(fi.illumination_statistics([np.ones((4, 8), np.float32)]))
