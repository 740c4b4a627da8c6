"""A trace says the same of a picture in every pixel format, and survives being stored."""

from types import SimpleNamespace

import av
import numpy as np
import pytest

from episeal.model import trace as trace_module
from episeal.model.trace import Trace
from episeal.recipe.hardware import Hardware
from episeal.video.gpu import Gpu
from episeal.video.tracer import BATCH, Tracer


def traced(frames):
    tracer = Tracer()
    for frame in frames:
        tracer.add(frame)
    return tracer.finish()


def with_square(level, height=136, width=200):
    picture = np.full((height, width, 3), 60, np.uint8)
    picture[32:64, 32:64] = level
    return picture


@pytest.mark.parametrize(
    "pixel_format", ["yuv420p", "yuvj420p", "nv12", "yuv444p10le", "p010le", "gray", "bgr24", None]
)
def test_levels_do_not_depend_on_the_pixel_format(pixel_format):
    frames = [with_square(level) for level in (60, 200, 200)]
    if pixel_format:
        frames = [av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in frames]
        # With threads, FFmpeg's converter now and then gives other values for the same picture.
        frames = [frame.reformat(format=pixel_format, threads=1) for frame in frames]
    trace = traced(frames)
    assert trace.brightness.tolist() == pytest.approx([60, 200, 200], abs=2)
    assert trace.change.tolist() == pytest.approx([0, 140, 0], abs=2)


def test_changes_are_seen_across_batches():
    trace = traced(with_square(60 if frame < BATCH else 160) for frame in range(BATCH + 10))
    assert np.flatnonzero(trace.change).tolist() == [BATCH]
    assert np.flatnonzero(trace.drift).tolist() == list(range(BATCH, BATCH + 8))


def test_a_change_of_exposure_is_no_motion():
    picture = with_square(200)
    trace = traced([picture, (picture * 0.8).astype(np.uint8), np.roll(picture, 8, axis=1)])
    assert trace.change[1] == 40
    assert trace.motion[1] == 0 < trace.motion[2]


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (33, 7)])
def test_any_size_is_traced(shape):
    frame = av.VideoFrame.from_ndarray(np.full(shape, 90, np.uint8), format="gray")
    assert traced([frame]).brightness.tolist() == [90]


def test_only_a_trace_of_this_version_is_read(monkeypatch):
    trace = traced([with_square(0), with_square(255)])
    stored = trace.to_bytes()
    assert Trace.from_bytes(stored) == trace
    monkeypatch.setattr(trace_module, "TRACE_VERSION", trace_module.TRACE_VERSION + 1)
    assert Trace.from_bytes(stored) is None


def test_a_named_gpu_decoder_leaves_an_inexact_codec_to_the_cpu():
    gpu = Gpu(Hardware(decoder="nvdec"))
    packets = SimpleNamespace(stream=SimpleNamespace(codec="mpeg4", pix_fmt="yuv420p", width=64, height=64))
    assert gpu.trace(packets, range(4)) is None
    assert "the CPU was used" in gpu.notices[0]
