"""Encodes a clip, decodes it again, and compares it with its source."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, ProofError
from episeal.model.trace import Trace
from episeal.recipe.encoding import Encoding
from episeal.runtime.parallel import read_ahead
from episeal.runtime.progress import with_progress
from episeal.video.compare import LOSSLESS_PSNR, compare, compare_planes
from episeal.video.decode import decode, pictures_at
from episeal.video.encode import ENCODERS, encode
from episeal.video.packets import Packets
from episeal.video.tracer import Tracer

SECOND_GENERATION_QUALITY = 16


class Encoded(NamedTuple):
    """A proved clip. Depth has no `trace`."""

    packets: str
    psnr: float
    retried: bool
    trace: Trace | None

    @property
    def of_clip(self) -> dict[str, Any]:
        return {"packets": self.packets, "psnr": self.psnr, "retried": self.retried}


def second_generation(packets: Packets) -> Encoding:
    """Return the encoding for frames that are re-encoded only because they cannot be cut out by packet copy."""
    codec = packets.stream.codec if packets.stream.codec in ENCODERS else "av1"
    return Encoding.model_validate({"codec": codec, "quality": SECOND_GENERATION_QUALITY})


def _checksum(picture: NDArray[Any]) -> tuple[tuple[int, ...], int]:
    return picture.shape, zlib.crc32(np.ascontiguousarray(picture).data)


def encode_proved(
    read: Callable[[], Iterator[NDArray[Any]]],
    count: int,
    path: Path,
    fps: float,
    encoding: Encoding,
    *,
    depth: bool,
    on_gpu: bool = False,
    expected: Callable[[], Iterator[NDArray[Any]]] | None = None,
    has_spare_thread: Callable[[], bool] = lambda: False,
) -> Encoded:
    """Encode a clip, and compare it with the `expected` frames (by default, a second reading).

    What the encoder was given must equal them exactly, since its loss would hide a shift of one pixel. If what it wrote
    differs from them, the clip is encoded once more with the careful settings. A spare thread reads the frames while
    this one encodes or compares them.
    """
    checksums: list[tuple[tuple[int, ...], int]] = []

    def given() -> Iterator[NDArray[Any]]:
        checksums.clear()
        for picture in with_progress(read(), count, "frames of a clip encoded"):
            checksums.append(_checksum(picture))
            yield picture

    def wanted() -> Iterator[NDArray[Any]]:
        for frame, picture in enumerate(with_progress((expected or read)(), count, "frames of a clip compared")):
            if _checksum(picture) != checksums[frame]:
                raise ProofError(f"Frame {frame} of a clip differs from its source before encoding (proof.pictures)")
            yield picture

    def shared(pictures: Iterator[NDArray[Any]]) -> AbstractContextManager[Iterator[NDArray[Any]]]:
        # A reader may fill the same array again for its next frame.
        return read_ahead(picture.copy() for picture in pictures) if has_spare_thread() else nullcontext(pictures)

    def attempt(settings: Encoding, *, retried: bool) -> Encoded:
        with shared(given()) as pictures:
            encode(pictures, path, fps, settings, depth=depth, on_gpu=on_gpu)
        written, frames = Packets.scan(path, "the encoded clip"), range(count)
        if written.frames != count:
            raise BadInputError(Code.VIDEO_LENGTH, f"the encoded video has {written.frames} frames for {count} rows")
        trace = None
        with shared(wanted()) as pictures:
            if depth:
                compare(pictures, pictures_at(written, frames, depth=True), exact=True)
                psnr = LOSSLESS_PSNR
            else:
                tracer = Tracer()
                psnr = compare_planes(pictures, tracer.passing(decode(written, frames)))
                trace = tracer.finish()
        return Encoded(packets=written.digest(frames), psnr=round(psnr, 2), retried=retried, trace=trace)

    try:
        return attempt(encoding, retried=False)
    except BadInputError as bad:
        if bad.code is not Code.VIDEO_DIFFERS:
            raise
    # x265 is not quite lossless where it predicts large changes of 12-bit values from another frame.
    return attempt(Encoding(keyframe_interval=1) if depth else encoding.careful(), retried=True)
