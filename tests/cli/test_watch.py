"""The watch command, on folders that the tests fill and a camera that they serve on loopback."""

import base64
import contextlib
import http.server
import io
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import av
import numpy as np
import pytest
import simplejpeg
from numpy.testing import assert_array_equal

import fastintrinsic as fi
from fastintrinsic.io import growing_folder, live_stream
from fastintrinsic.io.selection import Selection
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.workflows.watcher import Watcher, open_feed

PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def jpegs():
    return [simplejpeg.encode_jpeg(np.ascontiguousarray(frame)) for frame in Scene((48, 64), 24)]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(growing_folder, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(live_stream, "_FIRST_PAUSE", 0.01)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


def put(path, data):
    """Write a file as if a minute ago."""
    path.write_bytes(data)
    os.utime(path, (time.time() - 60,) * 2)


def watcher(source, output, selection=None, **options):
    feed = open_feed(str(source), output, selection or Selection(), 2, None)
    return Watcher(feed, fi.Accumulator(**{"memory": "8MiB", "screen": False} | options), output)


def watch_once(source, output, **options):
    list(watcher(source, output, **options).run(threading.Event(), every=60, once=True))
    return report_in(output)


def report_in(output):
    path = output / "report.json"
    return json.loads(path.read_text()) if path.exists() else {"frames_used": 0}


@contextlib.contextmanager
def running(source, output):
    command = [sys.executable, "-m", "fastintrinsic", "watch", source, "-o", output, "--every=0"]
    command.append("--no-screen")  # Which would hide a frame that is counted twice.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_frames(process, output, count):
    while report_in(output)["frames_used"] < count:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)


def test_a_folder_resumes_after_kill_9(folder, jpegs):
    output = folder / "out"
    for index in range(8):
        put(folder / f"{index}.jpg", jpegs[index])
    (folder / "8.jpg").write_bytes(jpegs[8][:-200])
    with running(folder, output) as process:
        wait_for_frames(process, output, 8)
        for index in range(8, 12):
            (folder / f"{index}.jpg").write_bytes(jpegs[index])
        wait_for_frames(process, output, 10)
    for index in range(12, 16):
        put(folder / f"{index}.jpg", jpegs[index])
    with running(folder, output) as process:
        wait_for_frames(process, output, 16)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0 and "resuming" in process.stdout.read()
    assert (report_in(output)["frames_seen"], report_in(output)["skipped"]) == (16, [])
    assert_array_equal(
        fi.read_image(output / "reflectance.exr"), fi.decompose(folder, screen=False).reflectance
    )
    assert not list(output.glob(".*"))


def test_a_full_disk_loses_nothing(folder, jpegs, cli, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    output = tmp_path / "out"
    put(folder / "0.jpg", jpegs[0])
    watch_once(folder, output)
    before = {path.name: path.read_bytes() for path in output.iterdir()}
    for index in range(1, 16):
        put(folder / f"{index}.jpg", jpegs[index])
    options = ["--once", "--memory=8MiB", "--no-screen"]
    finished = cli("watch", folder, "-o", output, *options, status=1, preexec_fn=fill_disk)
    assert "checkpoint.npz" in finished.stderr and "Traceback" not in finished.stderr
    assert {path.name: path.read_bytes() for path in output.iterdir()} == before
    assert watch_once(folder, output)["frames_seen"] == 16


def test_each_picture_counts_once_whatever_happens_to_its_file(folder, jpegs, tmp_path):
    output = tmp_path / "out"
    for name, data in zip(("a.jpg", "b.jpg", "latest.jpg"), jpegs, strict=False):
        put(folder / name, data)
    put(folder / "half.jpg", jpegs[3][:-200])
    put(folder / "almost.jpg", jpegs[4][:-2])
    report = watch_once(folder, output)
    assert report["frames_used"] == 4 and "half.jpg" in report["skipped"][0]["name"]
    (folder / "a.jpg").touch()
    (folder / "b.jpg").rename(folder / "renamed.jpg")
    for name, data in [("half.jpg", jpegs[3]), ("almost.jpg", jpegs[4]), ("latest.jpg", jpegs[5])]:
        put(folder / name, data)
    report = watch_once(folder, output)
    assert (report["frames_used"], report["skipped"]) == (6, [])
    (folder / "a.jpg").unlink()
    assert watch_once(folder, output)["frames_used"] == 6


def test_a_file_that_is_sized_before_it_is_filled_is_not_read_early(folder, monkeypatch):
    monkeypatch.setattr(growing_folder, "_SETTLE_SECONDS", 30)
    (folder / "a.pgm").write_bytes(b"P5 2 2 255\n" + bytes(4))
    arrivals = growing_folder.GrowingFolder(folder, Selection(), 1).follow(threading.Event(), once=False)
    assert next(arrivals) is None
    put(folder / "a.pgm", b"P5 2 2 255\nabcd")
    assert next(arrivals).picture.data.all()
    folder.rename(folder.with_name("unmounted"))
    assert "trying again" in next(filter(None, arrivals)).problem


def test_a_placeholder_in_first_place_is_outvoted(folder, jpegs, tmp_path):
    fi.write_image(folder / "0.jpg", np.zeros((9, 9, 3), np.uint8))
    for index in range(1, 7):
        put(folder / f"{index}.jpg", jpegs[index])
    report = watch_once(folder, tmp_path / "out")
    assert report["frames_used"] == 6 and [entry["name"][-5:] for entry in report["skipped"]] == ["0.jpg"]


def test_hours(folder, jpegs, tmp_path):
    for hour in range(6, 14):
        put(folder / f"2023-06-14T{hour:02}_00.jpg", jpegs[hour])
    assert watch_once(folder, tmp_path / "out", selection=Selection(hours=(9, 12)))["frames_used"] == 3


def test_what_is_refused(folder, jpegs, tmp_path):
    with pytest.raises(fi.InputError, match="no frame"):
        watch_once(folder, tmp_path / "out")
    for index in range(4):
        put(folder / f"{index}.jpg", jpegs[index])
    watch_once(folder, tmp_path / "out")
    for source, output, options, cause in [
        (folder, folder, {}, "another output"),
        (folder, tmp_path / "out", {"floor": 0.1}, "cannot resume.*floor"),
        (tmp_path, tmp_path / "out", {}, "cannot resume.*camera"),
        (folder, tmp_path / "new", {"memory": 9999}, "too small"),
        (f"user:{PASSWORD}@127.0.0.1/live", tmp_path / "new", {}, "does not exist"),
    ]:
        with pytest.raises(fi.InputError, match=cause) as raised:
            watch_once(source, output, **options)
        assert PASSWORD not in str(raised.value)


def test_a_video_file_is_not_resumed_from_the_checkpoint_of_another(jpegs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in [("12:00.mjpeg", jpegs[:5]), ("other.mjpeg", jpegs[5:])]:
        (tmp_path / name).write_bytes(b"".join(part))
    assert [watch_once("12:00.mjpeg", tmp_path / "out")["frames_seen"] for _ in range(2)] == [5, 5]
    with pytest.raises(fi.InputError, match=r"cannot resume.*12:00"):
        watch_once("other.mjpeg", tmp_path / "out")


def mjpeg(jpegs):
    """A stream that breaks off in its last frame."""
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
    return b"".join(head % len(jpeg) + jpeg + b"\r\n" for jpeg in jpegs)[:-200]


class Camera(http.server.BaseHTTPRequestHandler):
    """Sends each body of ``server.script`` to one connection and drops it. The last is sent again and again."""

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"user:{PASSWORD}".encode()).decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        body = self.server.script.pop(0) if len(self.server.script) > 1 else self.server.script[0]
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def camera():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.address = f"http://user:{PASSWORD}@127.0.0.1:{server.server_port}/video?pwd={PASSWORD}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_stream_survives_drops_replays_and_kill_9_and_keeps_its_password(camera, jpegs, tmp_path):
    camera.script = [mjpeg(jpegs[:6]), mjpeg(jpegs[3:11])]
    with running(camera.address, tmp_path) as process:
        wait_for_frames(process, tmp_path, 10)
        process.kill()
        printed = process.stdout.read()
    camera.script = [mjpeg(jpegs[:17])]
    with running(camera.address, tmp_path) as process:
        wait_for_frames(process, tmp_path, 16)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        printed += process.stdout.read()
    assert report_in(tmp_path)["frames_seen"] == 16
    assert "127.0.0.1" in printed and PASSWORD not in printed
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_h264_that_is_cut_anywhere_gives_each_frame_once(camera, jpegs, tmp_path):
    file = io.BytesIO()
    with av.open(file, "w", "mpegts") as container:
        stream = container.add_stream("libx264", 10, {"g": "8", "crf": "5"}, width=64, height=48)
        for jpeg in jpegs:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(simplejpeg.decode_jpeg(jpeg), "rgb24")))
        container.mux(stream.encode())
    camera.script = [file.getvalue()[: file.tell() * sevenths // 7] for sevenths in range(2, 8)]
    feed = live_stream.LiveStream(camera.address)
    for _ in range(6):
        list(feed.follow(threading.Event(), once=True))
    assert feed.place["frames"] == len(jpegs)


def test_a_camera_that_goes_away_is_waited_for(camera, jpegs, tmp_path):
    camera.script, stop = [mjpeg(jpegs[:6])], threading.Event()
    lines = watcher(camera.address, tmp_path).run(stop, every=0, once=False)
    next(line for line in lines if line.startswith("used"))
    camera.shutdown()
    camera.server_close()
    assert PASSWORD not in next(line for line in lines if "refused; connecting again" in line)
    stop.set()
    list(lines)
    assert report_in(tmp_path)["frames_used"] == 5


def test_a_wrong_password_is_an_error_that_does_not_repeat_it(camera, cli, tmp_path):
    address = camera.address.replace(PASSWORD, "sesame")
    finished = cli("watch", "-o", tmp_path, status=1, env=os.environ | {"FASTINTRINSIC_SOURCE": address})
    assert "401" in finished.stderr and "sesame" not in finished.stderr + finished.stdout


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://user:{}@127.0.0.1:554/live",
        "rtsp://user:a@{}@[::1]/live",
        "rtsp://user:12/{}@127.0.0.1/live",
        "rtsp://user:a#b?{}@127.0.0.1",
        "rtsp://user:{}",
        "rtsp://127.0.0.1/user=admin&password={}&channel=1",
        "http://127.0.0.1/video?pwd=a@{}",
        "http://127.0.0.1/video?channel=2&token={}",
    ],
)
def test_a_password_changes_neither_the_label_nor_the_identity(address):
    assert live_stream.describe(address.format("one")) == live_stream.describe(address.format("other"))


def test_channels_of_one_recorder_are_told_apart():
    first, second = (live_stream.describe(f"rtsp://127.0.0.1/live?channel={number}") for number in (1, 2))
    assert first[1] != second[1]
