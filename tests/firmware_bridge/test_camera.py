import math
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest

from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera import DEVICE, IMAGE_LIST, live, paths
from firmware_bridge.devices.camera.settings import CameraSettings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Images

RED_BGR = np.full((240, 320, 3), (0, 0, 200), np.uint8)
RED_JPEG = cv2.imencode(".jpg", RED_BGR)[1].tobytes()


class FakeCamera:
    """Streams from the first grab into a queue of four frames, and drops new frames while it is full."""

    FPS = 60

    def __init__(self, fault=None, has_mjpg=True):
        self.fault, self.has_mjpg = fault, has_mjpg
        self.properties, self.queue = {}, []
        self.next_frame_t = None
        self.grabs = self.retrievals = 0
        self.unblock, self.released = threading.Event(), threading.Event()

    def isOpened(self):
        return self.fault != "busy"

    def set(self, key, value):
        assert self.next_frame_t is None, "bandwidth is already reserved"
        if key == cv2.CAP_PROP_FOURCC and not self.has_mjpg:
            return False
        self.properties[key] = value
        return True

    def get(self, key):
        return float(self.properties.get(key, 0))

    def grab(self):
        if self.fault == "blocks":
            self.unblock.wait()
        if self.fault:
            return False
        self.next_frame_t = self.next_frame_t or time.monotonic()
        if not self.queue:
            time.sleep(max(0, self.next_frame_t - time.monotonic()))
        while not self.queue or self.next_frame_t <= time.monotonic():
            self.queue = [*self.queue, self.next_frame_t][:4]
            self.next_frame_t += 1 / self.FPS
        self.frame_t = self.queue.pop(0)
        self.grabs += 1
        return True

    def retrieve(self):
        self.retrievals += 1
        if self.properties.get(cv2.CAP_PROP_CONVERT_RGB, 1):
            return True, RED_BGR
        return True, np.frombuffer(RED_JPEG + repr(self.frame_t).encode(), np.uint8)[np.newaxis]

    def release(self):
        self.released.set()


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """Plugs a fake into a numbered USB socket, and gives its stable path."""
    nodes = {}
    monkeypatch.setattr(paths, "BY_PATH", tmp_path)
    monkeypatch.setattr(cv2, "VideoCapture", lambda path, api: nodes[Path(path).resolve()])

    def plug(socket, fake):
        node = tmp_path / f"video{len(nodes)}"
        node.touch()
        nodes[node] = fake
        link = tmp_path / f"pci-0000:00:14.0-usb-0:{socket}:1.0-video-index0"
        link.symlink_to(node)
        return str(link)

    yield plug
    for fake in nodes.values():
        fake.unblock.set()


def connect(path, rate_hz=10):
    return closing(DEVICE.connect(CameraSettings(path=path, rate_hz=rate_hz)))


def read_until_it_fails(camera):
    with pytest.raises(UserError) as failure:
        for _ in range(200):
            camera.read(0.1)
    return str(failure.value)


@pytest.mark.parametrize("has_mjpg", [True, False])
def test_pictures_are_small_rgb_and_a_jpeg_is_passed_on_untouched(plug, has_mjpg):
    fake = FakeCamera(has_mjpg=has_mjpg)
    plug(1, fake)
    with connect(None) as camera:
        chunk = camera.read(10)
    assert fake.released.wait(10)
    assert chunk.data.startswith(RED_JPEG) == has_mjpg
    (images,) = DEVICE.decoder(CameraSettings(name="left")).decode(chunk)
    assert (images.rgb.shape, images.name, images.mount.yaw) == ((1, 120, 160, 3), "left", math.pi / 2)
    np.testing.assert_allclose(images.rgb[0, 60, 80], [200, 0, 0], atol=2)


def test_a_slow_reader_gets_the_newest_frame_and_most_frames_are_never_fetched(plug):
    fake = FakeCamera()
    with connect(plug(1, fake), rate_hz=5) as camera:
        camera.read(10)
        left_at, seen = time.monotonic(), fake.retrievals
        while fake.retrievals < seen + 4 and time.monotonic() < left_at + 20:
            time.sleep(0.01)
        taken_at = float(camera.read(10).data.removeprefix(RED_JPEG))
    assert taken_at > left_at + 0.3
    assert fake.retrievals < fake.grabs / 3


def test_three_starved_cameras_name_usb_bandwidth_and_the_fourth_delivers(plug, monkeypatch):
    monkeypatch.setattr(live, "STALL_S", 1.0)
    monkeypatch.setattr(live, "CLOSE_WAIT_S", 0.05)
    fakes = [FakeCamera(fault) for fault in ("fails", "fails", "blocks", None)]
    with ExitStack() as stack:
        *starved, healthy = [stack.enter_context(connect(plug(n, fake))) for n, fake in enumerate(fakes)]
        assert all("USB bandwidth" in read_until_it_fails(camera) for camera in starved)
        assert all(healthy.read(10) for _ in range(3))
    assert not fakes[2].released.is_set()
    fakes[2].unblock.set()
    assert fakes[2].released.wait(10)


def test_a_camera_that_drops_off_comes_back_on_another_node(plug):
    fake = FakeCamera()
    path = plug(1, fake)
    with connect(path) as camera:
        assert camera.read(10)
        fake.fault = "fails"
        Path(path).unlink()
        assert "unplugged" in read_until_it_fails(camera)
    with pytest.raises(UserError, match="unplugged"):
        connect(path)
    plug(1, FakeCamera())
    with connect(path) as camera:
        assert camera.read(10)


def test_a_busy_camera_is_named(plug):
    with connect(plug(1, FakeCamera("busy"))) as camera:
        assert "another program" in read_until_it_fails(camera)


def test_discovery_lists_each_camera_once(plug):
    first, second = plug(1, FakeCamera()), plug(2, FakeCamera())
    Path(first.replace("-usb-", "-usbv2-")).symlink_to(Path(first).resolve())
    Path(first.replace("index0", "index1")).touch()
    assert DEVICE.discover() == [{"name": "camera1", "path": first}, {"name": "camera2", "path": second}]
    with pytest.raises(UserError, match="Set path to one of"):
        connect(None)


@pytest.mark.parametrize("device", [DEVICE, IMAGE_LIST])
@pytest.mark.parametrize(
    ("keys", "yaw"),
    [({"name": "Back"}, math.pi), ({"name": "back", "mount": {"yaw": 0}}, 0), ({"name": "mast"}, 0)],
)
def test_a_name_sets_the_yaw_unless_a_mount_is_given(device, keys, yaw):
    settings = msgspec.convert(keys, device.settings)
    assert settings.mount.yaw == yaw
    assert msgspec.json.decode(msgspec.json.encode(settings), type=device.settings) == settings


def read_log(device, path, start=None):
    settings, dropped = device.settings(), Counter()
    decoder = device.decoder(settings)
    readings = [r for chunk in device.read_log(settings, path, start, dropped) for r in decoder.decode(chunk)]
    return Images.join(readings), dropped


def test_a_video_is_thinned_to_the_rate(tmp_path):
    path = tmp_path / "walk.avi"
    writer = cv2.VideoWriter(str(path), live.MJPG, 10, (320, 240))
    for frame in range(30):
        writer.write(np.full((240, 320, 3), 8 * frame, np.uint8))
    writer.release()
    images, _ = read_log(DEVICE, path, start=5)
    np.testing.assert_allclose(images.t, 5 + np.arange(6) / 2)
    np.testing.assert_allclose(images.rgb[:, 0, 0, 0], 40 * np.arange(6), atol=3)
    assert DEVICE.recognises(path.read_bytes())
    path.write_bytes(b"nothing")
    with pytest.raises(UserError, match="no video"):
        read_log(DEVICE, path)


def test_unreadable_images_are_named_and_the_rest_are_kept(tmp_path, caplog):
    (tmp_path / "day").mkdir()
    files = {"day/good.jpg": RED_JPEG + b"GPS", "empty.jpg": b"", "cut.jpg": RED_JPEG[:-400]}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    listing = tmp_path / "images.csv"
    listing.write_text("t,file\n3,day\\good.jpg\n1,empty.jpg\n2,cut.jpg\n0,day/good.jpg\n4,gone.jpg\n")
    images, dropped = read_log(IMAGE_LIST, listing)
    assert (images.t.tolist(), dropped) == ([0, 3], {"unreadable image": 3})
    assert all(name in caplog.text for name in ("empty.jpg", "cut.jpg", "gone.jpg"))
    assert b"GPS" not in next(IMAGE_LIST.read_log(IMAGE_LIST.settings(), listing, None, Counter())).data
    listing.write_text("t,file\n4,gone.jpg\n")
    with pytest.raises(UserError, match="None of the images"):
        read_log(IMAGE_LIST, listing)


def test_a_broken_chunk_is_counted():
    decoder = DEVICE.decoder(CameraSettings())
    assert decoder.decode(Chunk(0, b"")) + decoder.decode(Chunk(1, b"\xff\xd8 no")) == []
    assert decoder.dropped == {"unreadable image": 2}


def test_real_images_keep_their_pixels(data):
    images, _ = read_log(IMAGE_LIST, data / "corridor/ref/images.csv")
    assert len(images) == 111
    np.testing.assert_array_equal(images.rgb[0], cv2.imread(str(data / "corridor/ref/000.jpg"))[..., ::-1])


def test_naming_the_kind_does_not_import_opencv():
    check = "import sys, firmware_bridge.devices.camera; sys.exit('cv2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("side", [9000, 30_000])
def test_a_header_that_claims_a_huge_picture_is_not_believed(side):
    size_at = RED_JPEG.index(b"\xff\xc0") + 5
    damaged = RED_JPEG[:size_at] + 2 * side.to_bytes(2) + RED_JPEG[size_at + 4 :]
    decoder = DEVICE.decoder(CameraSettings())
    assert (decoder.decode(Chunk(0, damaged)), decoder.dropped) == ([], {"unreadable image": 1})


def test_a_webcams_jpeg_needs_no_huffman_tables():
    bare = RED_JPEG[: RED_JPEG.index(b"\xff\xc4")] + RED_JPEG[RED_JPEG.index(b"\xff\xda") :]
    (images,) = DEVICE.decoder(CameraSettings()).decode(Chunk(0, bare))
    np.testing.assert_allclose(images.rgb[0, 60, 80], [200, 0, 0], atol=2)


@pytest.mark.parametrize("extension", [".bmp", ".ppm", ".tiff", ".webp"])
def test_the_other_documented_formats_are_read(extension):
    chunk = Chunk(0, cv2.imencode(extension, RED_BGR)[1].tobytes())
    (images,) = DEVICE.decoder(CameraSettings()).decode(chunk)
    np.testing.assert_allclose(images.rgb[0, 60, 80], [200, 0, 0], atol=2)


def test_opencv_adds_no_warning_to_a_refusal(tmp_path):
    (tmp_path / "log").write_text("nothing")
    (tmp_path / "manifest.csv").write_text("kind,file\ncamera,log\n")
    command = [Path(sys.executable).with_name("wayfix"), "import", "manifest.csv", "-o", "survey"]
    stderr = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={}).stderr
    assert "no video" in stderr and "WARN" not in stderr
