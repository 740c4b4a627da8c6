"""Overwritten packets are found while they are hashed, and sound ones pass however odd they look."""

from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest

import episeal
from episeal.model.findings import BadInputError
from episeal.video import damage
from episeal.video import packets as packets_module
from episeal.video.damage import checked_digest
from episeal.video.packets import Packets
from episeal.video.priority import priority_kept
from recordings import video_file, write_recording

FRAMES = range(12)
CODINGS = {
    "h264": ("libx264", {"preset": "fast", "bf": "2"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none"}),
    "av1": ("libsvtav1", {"preset": "12"}),
}


def write_video(path, encoder, options, *, is_flat=False, pix_fmt="yuv420p", padding=b""):
    random = np.random.default_rng(0)
    with av.open(str(path), "w") as output:
        stream = output.add_stream(encoder, 10, options=options, width=96, height=64, pix_fmt=pix_fmt)
        with priority_kept():
            output.start_encoding()
        pictures = random.integers(0, 1 if is_flat else 256, (len(FRAMES), 64, 96, 3), np.uint8)
        for picture in [*map(av.VideoFrame.from_ndarray, pictures), None]:
            output.mux(stream.encode(picture))
    scanned = Packets.scan(path, path.name)
    if not padding:
        return scanned
    path.write_bytes(b"".join(packet + padding for packet in scanned.read(FRAMES)))
    sizes = scanned.size + len(padding)
    return replace(scanned, size=sizes, offset=sizes.cumsum() - sizes)


def overwrite(path, start, content):
    with Path(path).open("r+b") as file:
        file.seek(start)
        file.write(content)


@pytest.mark.parametrize("codec", CODINGS)
def test_broken_framing_and_zeroed_bytes_are_found(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(packets_module, "BATCH_BYTES", 5000)
    packets = write_video(tmp_path / "a.mp4", *CODINGS[codec])
    sound = packets.path.read_bytes()
    assert checked_digest(packets, FRAMES) == packets.digest(FRAMES)
    position = 1 + int(packets.size[1:].argmax())
    start, size = packets.offset[position], packets.size[position]
    for place, content in ((0, bytes(size)), (0, b"\xff" * 6), (0, b"\x32\xff\xff\x7f"), (size // 2, bytes(64))):
        packets.path.write_bytes(sound)
        overwrite(packets.path, start + place, content)
        with pytest.raises(BadInputError, match=r"frame \d+ of the file"):
            checked_digest(packets, FRAMES)


@pytest.mark.parametrize(
    ("codec", "padding", "is_decoded"),
    [
        ("h264", b"", False),
        ("hevc", b"", False),
        ("av1", b"", False),
        ("h264", b"\0\0\0\x42\x0c" + b"\xff" * 64 + b"\x80", False),
        ("hevc", b"\0\0\0\x43\x4c\x01" + b"\xff" * 64 + b"\x80", False),
        ("av1", b"\x7a\x41" + bytes(64) + b"\x80", False),
        ("av1", bytes(64), True),
    ],
    ids=["h264", "hevc", "av1", "h264 filler", "hevc filler", "av1 padding", "av1 bare zeros"],
)
def test_flat_pictures_and_padding_pass(tmp_path, monkeypatch, codec, padding, is_decoded):
    packets = write_video(tmp_path / "a.mp4", *CODINGS[codec], is_flat=True, padding=padding)
    decoded, decode = [], damage.decode
    monkeypatch.setattr(damage, "decode", lambda *what, **how: decoded.append(what) or decode(*what, **how))
    assert checked_digest(packets, FRAMES) == packets.digest(FRAMES)
    assert bool(decoded) == is_decoded


@pytest.mark.parametrize(
    ("name", "encoder", "options", "pix_fmt"),
    [
        ("a.mp4", "libx265", {"x265-params": "lossless=1:log-level=none"}, "gray12le"),
        ("a.mp4", "libvpx-vp9", {"lossless": "1"}, "yuv420p"),
        ("a.avi", "libx264", {"bf": "0"}, "yuv420p"),
        ("a.avi", "mjpeg", {}, "yuvj420p"),
        ("a.avi", "rawvideo", {}, "bgr24"),
        ("a.mkv", "ffv1", {}, "gray16le"),
    ],
)
def test_black_video_passes_in_other_codings(tmp_path, name, encoder, options, pix_fmt):
    packets = write_video(tmp_path / name, encoder, options, is_flat=True, pix_fmt=pix_fmt)
    assert checked_digest(packets, FRAMES) == packets.digest(FRAMES)


def test_a_digest_that_was_cached_unchecked_does_not_let_damage_pass(tmp_path):
    packets = replace(write_video(tmp_path / "a.mp4", *CODINGS["h264"]), digests={})
    overwrite(packets.path, packets.offset[3], b"\xff" * 8)
    packets.digest(FRAMES)
    for _ in range(2):
        with pytest.raises(BadInputError):
            checked_digest(packets, FRAMES)


@pytest.mark.integration
def test_damage_between_the_sampled_frames_is_a_fault_of_its_episode_alone(project):
    root = write_recording("raw/a", lengths=[20] * 3, per_file=3, gop=2)
    packets = Packets.scan(video_file(root), "video")
    overwrite(packets.path, packets.offset[25], bytes(packets.size[25]))

    faults = [(fault.code, fault.episode) for fault in episeal.check(root).findings if fault.severity == "fault"]
    release = project.build(on_error="skip")

    assert faults == [("video.decode", 1)]
    assert [(fault["code"], fault["episode"]) for fault in release.findings("fault")] == faults
    assert len(release.manifest["episodes"]) == 2
