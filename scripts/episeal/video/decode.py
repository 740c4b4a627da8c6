"""Decoding chosen frames of a file."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, cast

import av
from av.codec.hwaccel import HWAccel
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.video.packets import COLOUR_TAGS, Packets
from episeal.video.rotation import as_shown

DEPTH_FORMAT = "gray12le"
SIZED_CODECS = ("av1", "h264", "hevc", "vp9")  # their packets give the size of their frames
MOST_CAMERAS = 8  # for which a thread keeps a decoder and a converter

Nvdec = Literal["on the card", "from the card"] | None
"""Whether NVDEC decodes, and if so whether the frames stay on the GPU."""


class _OfThread(threading.local):
    """Setting a decoder or a converter up costs more than using it on a small frame. Each thread needs its own."""

    def __init__(self) -> None:
        self.idle_decoders: dict[Hashable, av.VideoCodecContext] = {}
        self.converter = lru_cache(MOST_CAMERAS)(lambda *_setup: VideoReformatter())


_of_thread = _OfThread()


def decode(packets: Packets, frames: range, nvdec: Nvdec = None, *, strict: bool = False) -> Iterator[av.VideoFrame]:
    """Yield exactly the given frames.

    The decoder gets only the packets that they depend on, so damage in the next episode does not affect this one.
    If `strict`, an AV1 tile must also end where its data does.
    """
    expected = packets.pts[packets.position[frames.start : frames.stop]].tolist()
    done, cause = 0, "the decoder returned no image for it"
    try:
        for picture in _feed(packets, packets.needed_to_decode(frames), nvdec, strict):
            if done < len(expected) and picture.pts == expected[done] and not picture.is_corrupt:
                done += 1
                yield picture
    except av.FFmpegError as error:
        if isinstance(error, MemoryError) and not nvdec:
            raise
        cause = str(error.strerror)
    if done < len(expected):
        message = f"frame {frames.start + done} of the file does not decode ({cause})"
        raise BadInputError(Code.VIDEO_DECODE, message, packets.name)


def open_decoder(name: str, nvdec: Nvdec) -> av.VideoCodecContext:
    card = None
    if nvdec:
        stays = nvdec == "on the card"
        card = HWAccel("cuda", allow_software_fallback=False, options={"primary_ctx": "1"}, is_hw_owned=stays)
    decoder = cast("av.VideoCodecContext", av.CodecContext.create(name, "r", card))
    decoder.thread_count = 1
    # H.264 and HEVC would otherwise conceal damage without an error.
    decoder.options = {"err_detect": "explode"}
    return decoder


def _new_decoder(packets: Packets, nvdec: Nvdec) -> av.VideoCodecContext:
    # libdav1d cannot use a GPU. FFmpeg's own decoders can, and are named after their codecs.
    decoder = open_decoder(packets.stream.codec if nvdec else packets.decoder, nvdec)
    decoder.extradata = packets.extradata
    if packets.stream.codec not in SIZED_CODECS:
        decoder.height, decoder.width = packets.stream.height, packets.stream.width
    if packets.raw_format:
        decoder.codec_tag, decoder.bits_per_coded_sample = packets.raw_format
    for tag in COLOUR_TAGS:  # they may be only in the container
        setattr(decoder, tag, packets.appearance[tag])
    return decoder


@contextmanager
def _decoder(packets: Packets, nvdec: Nvdec, strict: bool) -> Iterator[av.VideoCodecContext]:
    """Yield a decoder that knows nothing of the packets before.

    A flushed dav1d is one, and still has its buffers. Other decoders keep parameter sets, with which they might
    decode a clip that fails alone.
    """
    if nvdec or packets.decoder != "libdav1d":
        yield _new_decoder(packets, nvdec)
        return
    if strict:
        strict_decoder = _new_decoder(packets, nvdec)
        strict_decoder.options |= {"strict": "strict"}
        yield strict_decoder
        return
    idle = _of_thread.idle_decoders
    setup = packets.extradata, *packets.appearance.values()
    decoder = idle.pop(setup, None) or _new_decoder(packets, nvdec)
    yield decoder
    decoder.flush_buffers()
    if len(idle) >= MOST_CAMERAS:
        idle.clear()
    idle[setup] = decoder


def _feed(packets: Packets, positions: range, nvdec: Nvdec, strict: bool) -> Iterator[av.VideoFrame]:
    with _decoder(packets, nvdec, strict) as decoder:
        for position, content in zip(positions, packets.read(positions), strict=True):
            packet = av.Packet(len(content))  # with the padding that decoders may read into
            packet.update(content)
            packet.pts = int(packets.pts[position])
            yield from decoder.decode(packet)
        yield from decoder.decode(None)


def _converted(picture: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
    converter = _of_thread.converter(picture.width, picture.height, pixel_format)
    return converter.reformat(picture, format=pixel_format, threads=1)


def as_image(picture: av.VideoFrame) -> Image.Image:
    """Return the RGB of `pixels`, with fewer copies than through an array."""
    plane = _converted(picture, "rgb24").planes[0]
    image = Image.new("RGB", (picture.width, picture.height), color=None)
    image.frombytes(memoryview(plane), "raw", "RGB", plane.line_size)
    return image


def pixels(picture: av.VideoFrame, *, depth: bool = False) -> NDArray[Any]:
    """Return RGB of shape (height, width, 3), or a depth camera's codes of shape (height, width)."""
    return _converted(picture, DEPTH_FORMAT if depth else "rgb24").to_ndarray()


def pictures_at(packets: Packets, frames: Sequence[int], *, depth: bool = False) -> Iterator[NDArray[Any]]:
    """Yield the pixels of some frames as a player shows them, in ascending order. A frame may repeat."""
    if not depth and packets.stream.pix_fmt.startswith(("gray1", "grayf")):
        message = f"its frames are {packets.stream.pix_fmt}, and would lose their values as colour"
        raise BadInputError(Code.FEATURE_CONFLICT, message, packets.name)
    span, uses = range(frames[0], frames[-1] + 1), Counter(frames)
    for frame, picture in zip(span, decode(packets, span), strict=True):
        if frame in uses:
            yield from [as_shown(pixels(picture, depth=depth), packets.stream.rotation)] * uses[frame]
