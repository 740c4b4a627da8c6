"""NVDEC and NVENC. FFmpeg lists both whether or not a card has them, so each is first tried on a few frames."""

import functools
import threading
from pathlib import Path

import av
import numpy as np

from episeal.model.findings import BadInputError, UserError
from episeal.model.trace import Trace
from episeal.recipe.encoding import Encoding
from episeal.recipe.hardware import Hardware
from episeal.video.compare import compare, compare_planes
from episeal.video.decode import decode, open_decoder, pixels
from episeal.video.encode import NvencRefusedError, encode
from episeal.video.packets import Packets
from episeal.video.tracer import Tracer, cells_of

PROBE_FRAMES = 4
EXACT_CODECS = ("av1", "h264", "hevc", "vp8", "vp9")  # their standards fix each decoded pixel
TROUBLE = (av.FFmpegError, BadInputError, NotImplementedError, RuntimeError, UserError, ValueError)


class Gpu:
    """One job's use of the GPU. `notices` says where `auto` fell back to the CPU."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware, self._probing = hardware, threading.Lock()
        self._lacks: dict[str, str | None] = {}
        self.notices: list[str] = []

    def encodes(self, encoding: Encoding, height: int, width: int, scratch: Path) -> bool:
        """Whether to encode with NVENC. GPUs differ in codecs and minimum sizes, so each combination is probed."""
        if not self._hardware.may_encode:
            return False
        what = f"NVENC cannot encode {encoding.codec} of {width}x{height}"
        with self._probing:
            if what not in self._lacks:
                self._lacks[what] = _encoder_lack(encoding, height, width, scratch / "probe.mp4")
            return self._is_usable(what, "encoder", by_name=self._hardware.encoder == "nvenc")

    def fall_back(self, refused: NvencRefusedError) -> None:
        """Handle a session that was refused after a successful probe. The next clip tries the GPU again."""
        if self._hardware.encoder == "nvenc":
            raise refused
        if (
            notice := f"NVENC refused a session ({_cause(refused)}), so the CPU encoded some clips."
        ) not in self.notices:
            self.notices.append(notice)

    def trace(self, packets: Packets, frames: range) -> Trace | None:
        """Return the trace if NVDEC decodes every frame. If not, the CPU decides, so a GPU never rejects an episode."""
        if not self._hardware.may_decode:
            return None
        stream = packets.stream
        what = f"NVDEC cannot decode {stream.codec} ({stream.pix_fmt}) of {stream.width}x{stream.height}"
        with self._probing:
            if stream.codec not in EXACT_CODECS:  # no card would do, so even `nvdec` goes on
                self._lacks[what] = "its pictures could differ from the CPU's"
                self._is_usable(what, "decoder", by_name=False)
                return None
            if what not in self._lacks:
                try:
                    self._lacks[what] = _decoder_lack(packets, frames[:PROBE_FRAMES])
                except BadInputError:
                    return None  # the file is damaged, which says nothing about the card
            if not self._is_usable(what, "decoder", by_name=self._hardware.decoder == "nvdec"):
                return None
        try:
            return _traced(packets, frames)
        except TROUBLE:
            return None

    def _is_usable(self, what: str, key: str, *, by_name: bool) -> bool:
        if (lack := self._lacks[what]) and by_name:
            raise UserError(f"{what} here ({lack}).\nRun on a GPU that can, or set `hardware: {{{key}: auto}}`.")
        if lack and (notice := f"{what} here ({lack}), so the CPU was used.") not in self.notices:
            self.notices.append(notice)
        return lack is None


def _cause(error: BaseException) -> str:
    cause = error.__cause__ or error
    if isinstance(cause, PermissionError):  # how FFmpeg reports a driver that it cannot load
        return "there is no NVIDIA driver"
    return str(getattr(cause, "strerror", None) or cause)


def _encoder_lack(encoding: Encoding, height: int, width: int, path: Path) -> str | None:
    ramp = np.linspace(40, 100, width)[None, :, None] + np.zeros((height, 1, 1))
    pictures = [(ramp + 20 * frame + (60, 30, 0)).astype(np.uint8) for frame in range(PROBE_FRAMES)]
    try:
        encode(pictures, path, 30, encoding, on_gpu=True)
        compare_planes(pictures, decode(Packets.scan(path, path.name), range(PROBE_FRAMES)))
    except TROUBLE as error:
        return _cause(error)
    return None


def _traced(packets: Packets, frames: range) -> Trace | None:
    """The first frame shows whether the card gives this clip the CPU's levels, which depend on its range and grain."""
    expected = cells_of(decode(packets, frames[:1]))
    tracer = Tracer()
    for row, picture in enumerate(decode(packets, frames, "from the card")):
        if (picture.width, picture.height) != (packets.stream.width, packets.stream.height):
            return None
        if row == 0 and not np.array_equal(cells_of([picture]), expected):
            return None
        tracer.add(picture)
    return tracer.finish()


def _decoder_lack(packets: Packets, frames: range) -> str | None:
    expected = list(map(pixels, decode(packets, frames)))
    try:
        _keep_context(packets.stream.codec)
        compare(expected, map(pixels, decode(packets, frames, "from the card")))
    except TROUBLE as error:
        return _cause(error)
    return None


@functools.cache
def _keep_context(codec: str) -> av.VideoCodecContext:
    """Keep one decoder open to hold the GPU context, so that each clip's decoder need not set it up again."""
    return open_decoder(codec, "on the card")
