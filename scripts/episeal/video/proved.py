"""Encodes a clip, decodes it again, and compares it with its source."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.encoding import Encoding
from episeal.runtime.progress import with_progress
from episeal.video.compare import compare
from episeal.video.decode import pictures_at
from episeal.video.encode import ENCODERS, encode
from episeal.video.packets import Packets

SECOND_GENERATION_QUALITY = 16


class Encoded(NamedTuple):
    packets: str
    psnr: float
    retried: bool


def second_generation(packets: Packets) -> Encoding:
    """Return the encoding for frames that are re-encoded only because they cannot be cut out by packet copy."""
    codec = packets.stream.codec if packets.stream.codec in ENCODERS else "av1"
    return Encoding.model_validate({"codec": codec, "quality": SECOND_GENERATION_QUALITY})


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
) -> Encoded:
    """Encode a clip, and compare each decoded frame with the `expected` one (by default, a second reading).

    If they differ, encode it once more with the careful settings.
    """

    def attempt(settings: Encoding, *, retried: bool) -> Encoded:
        encode(
            with_progress(read(), count, "frames of a clip encoded"), path, fps, settings, depth=depth, on_gpu=on_gpu
        )
        written, frames = Packets.scan(path, "the encoded clip"), range(count)
        if written.frames != count:
            raise BadInputError(Code.VIDEO_LENGTH, f"the encoded video has {written.frames} frames for {count} rows")
        psnr = compare(
            with_progress((expected or read)(), count, "frames of a clip compared"),
            pictures_at(written, frames, depth=depth),
            exact=depth,
        )
        return Encoded(written.digest(frames), round(psnr, 2), retried)

    try:
        return attempt(encoding, retried=False)
    except BadInputError as bad:
        if bad.code is not Code.VIDEO_DIFFERS:
            raise
    return attempt(encoding.careful(), retried=True)
