"""Reads a video file's packets and stream details without decoding it."""

import hashlib
import itertools
import mmap
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.stream import Rotation, Stream
from episeal.storage import files
from episeal.storage.failures import raise_if_machine_failure
from episeal.storage.signatures import refuse_other_format
from episeal.video.containers import DESCRIPTIONS, MATROSKA, MP4, demuxer_of, packet_table
from episeal.video.rotation import rotation_of, rotation_of_first_frame

OTHER_CODEC = "Encode it as H.264, HEVC or AV1, or leave its camera out with `drop_features`."
BARE_CODECS = ("rawvideo", "huffyuv", "ffvhuff", "utvideo", "prores", "qtrle")
KEY_FRAME = 1  # an index entry's flag; any other marks a packet that an edit list hides
SPARSE_INTERVAL = 16  # frames between keyframes. A trainer decodes half as many, on average, for each sample
BATCH_BYTES = 2**20  # small enough to stay in the processor's cache
SPARE_BYTES = 16
COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
LARGEST_ALLOCATION = 2**31  # FFmpeg's own limit


def _open(path: Path) -> InputContainer:
    # A named format and an absolute path keep FFmpeg from following playlists and protocols.
    return av.open(str(path.absolute()), format=demuxer_of(path), metadata_errors="replace")


def _header_asks_too_much(path: Path) -> bool:
    """Whether a memory error came from an absurd count in the header. It then repeats while memory is free."""
    try:
        _open(path).close()
    except av.FFmpegError:
        mmap.mmap(-1, LARGEST_ALLOCATION).close()  # raises where memory really is short
        return True
    return False


@contextmanager
def open_video(path: Path, name: str) -> Iterator[InputContainer]:
    files.require_content(path, name)
    expected = DESCRIPTIONS[demuxer_of(path)]
    kind = expected.partition(" ")[2]
    try:
        with _open(path) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise BadInputError(
                    Code.FILE_UNREADABLE, f"the {kind} has no video that can be decoded", name, OTHER_CODEC
                )
            yield container
    except av.FFmpegError as error:
        if not (isinstance(error, MemoryError) and _header_asks_too_much(path)):
            raise_if_machine_failure(error)
        refuse_other_format(path, name, expected)
        message = f"not a readable {kind}; it may be truncated ({error.strerror})"
        raise BadInputError(Code.FILE_UNREADABLE, message, name) from error


def _rotation(path: Path) -> Rotation:
    if demuxer_of(path) == MATROSKA:
        with _open(path) as container:
            return rotation_of_first_frame(container)
    return rotation_of(path) if demuxer_of(path) == MP4 else Rotation()


def _stream_of(container: InputContainer, path: Path, name: str) -> Stream:
    video = container.streams.video[0]
    context, rate = video.codec_context, video.average_rate or Fraction(0)
    if context.width * context.height > limits.PICTURE_PIXELS.value:
        raise BadInputError(Code.FILE_LIMIT, f"frames of {context.width}x{context.height} are too large", name)
    return Stream(
        codec=context.codec.canonical_name,
        pix_fmt=context.pix_fmt or "unknown",
        width=context.width,
        height=context.height,
        rate=f"{rate.numerator}/{rate.denominator}",
        has_audio=bool(container.streams.audio),
        rotation=_rotation(path),
    )


def read_header(path: Path, name: str) -> tuple[Stream, int]:
    """Return the stream and its number of frames, as the file's header gives them."""
    with open_video(path, name) as container:
        return _stream_of(container, path, name), container.streams.video[0].frames


def _from_packets(container: InputContainer) -> NDArray[np.int64]:
    rows = [
        (packet.pts, packet.pos, packet.size, packet.is_keyframe, not packet.is_discard)
        for packet in container.demux(video=0)
        if packet.pts is not None and packet.size and not packet.is_corrupt
    ]
    return np.array(rows, dtype=np.int64).reshape(-1, 5)


def _from_index(container: InputContainer, file_size: int) -> list[NDArray[Any]] | None:
    """Read the packet table's columns from the index, which is several times as fast as demuxing.

    The index has only decoding timestamps, so this works only for AV1, where they equal the presentation timestamps.
    """
    video = container.streams.video[0]
    if video.codec_context.codec.canonical_name != "av1" or video.start_time != 0:
        return None
    fields = operator.attrgetter("timestamp", "pos", "size", "flags")
    entries = video.index_entries
    table = np.fromiter(itertools.chain.from_iterable(map(fields, entries)), np.int64, 4 * len(entries)).reshape(-1, 4)
    times, offset, size, flags = table.T
    if (
        not len(table)
        or times[0] != 0
        or (flags > KEY_FRAME).any()
        or not (size > 0).all()
        or (offset + size).max() > file_size
    ):
        return None
    return [times, offset, size, flags, np.ones(len(table), bool)]


class Batch(NamedTuple):
    """The packets of successive frames. `content` ends with `SPARE_BYTES` zeros, into which a header may be read."""

    content: NDArray[np.uint8]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    first_frame: int


Inspection = Callable[[Batch], None]


@dataclass(frozen=True)
class Packets:
    """The complete packets of a file's video stream, in decoding order.

    A *frame* number counts displayed frames in time order; a *position* counts packets in the file. `appearance` is the
    header's colour description, and `decoding_delay` is how early the first packet is decoded. `pictures` also counts
    the frames that an edit list hides. If there are `digests`, `digest` looks there first, and adds to them.
    `raw_format` is the tag and the bits a pixel, which the decoders of uncompressed and lossless video must be told.
    `may_reorder` means that the stream allows B-frames.
    """

    path: Path
    name: str
    stream: Stream
    decoder: str
    extradata: bytes | None
    time_base: Fraction
    appearance: dict[str, Any]
    decoding_delay: int
    truncated: bool
    pictures: int
    pts: NDArray[np.int64]
    offset: NDArray[np.int64]
    size: NDArray[np.int64]
    is_key: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]
    may_reorder: bool = False
    raw_format: tuple[str, int] | None = None
    digests: dict[str, str] | None = None

    @classmethod
    def scan(cls, path: Path, name: str) -> "Packets":
        with open_video(path, name) as container:
            video = container.streams.video[0]
            stream, context = _stream_of(container, path, name), video.codec_context
            if demuxer_of(path) == MP4:
                columns = _from_index(container, path.stat().st_size) or list(_from_packets(container).T)
                count = len(columns[0])
                truncated, pictures = count < len(video.index_entries), max(video.frames, count)
            else:
                found, truncated = packet_table(container, path, name)
                columns, pictures = list(found.T), len(found)
            pts, offset, size, is_key, is_shown = columns
            return cls(
                path=path,
                name=name,
                stream=stream,
                decoder=video.codec_context.name,
                extradata=video.codec_context.extradata,
                time_base=Fraction(str(video.time_base)),
                appearance={key: getattr(video.codec_context, key) for key in (*COLOUR_TAGS, "sample_aspect_ratio")},
                decoding_delay=-video.index_entries[0].timestamp if len(video.index_entries) else 0,
                truncated=truncated,
                pictures=pictures,
                pts=pts,
                offset=offset,
                size=size,
                is_key=is_key.astype(bool),
                is_shown=is_shown.astype(bool),
                may_reorder=bool(context.has_b_frames),
                raw_format=(context.codec_tag, context.bits_per_coded_sample) if stream.codec in BARE_CODECS else None,
            )

    @cached_property
    def position(self) -> NDArray[np.intp]:
        """The position of each frame."""
        in_time_order = np.argsort(self.pts, kind="stable")
        return in_time_order[self.is_shown[in_time_order]]

    @cached_property
    def keys(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.is_key)

    @property
    def frames(self) -> int:
        return len(self.position)

    @property
    def is_in_order(self) -> bool:
        """Whether the frames are shown in the order of their packets."""
        return bool((np.diff(self.position) > 0).all())

    @cached_property
    def keyframe_interval(self) -> int:
        """The most packets from one keyframe to the next, or to the end."""
        return int(np.diff(self.keys, prepend=0, append=len(self.pts)).max())

    def times(self, frames: range) -> NDArray[np.float64]:
        return self.pts[self.position[frames.start : frames.stop]].astype(np.float64) * float(self.time_base)

    def read(self, positions: NDArray[np.intp] | range) -> Iterator[bytes]:
        with self.path.open("rb", buffering=0) as file:
            for offset, size in zip(self.offset[positions].tolist(), self.size[positions].tolist(), strict=True):
                yield os.pread(file.fileno(), size, offset)

    def digest(self, frames: range | list[range], inspect: Inspection | None = None) -> str:
        """SHA-256 of the packets of one or more runs of frames, joined in time order. A packet copy does not change it.

        `inspect` sees the bytes on their way, and may raise. Only a digest that has passed it can spare it.
        """
        known = {} if self.digests is None else self.digests
        runs = [frames] if isinstance(frames, range) else frames
        window = ",".join(f"{run.start}:{run.stop}" for run in runs)
        inspected = f"{window} inspected"
        key = inspected if inspect or inspected in known else window
        if key not in known:
            known[key] = self._hashed(runs, inspect)
        return known[key]

    def _hashed(self, runs: list[range], inspect: Inspection | None) -> str:
        digest = hashlib.sha256()
        for batch in itertools.chain.from_iterable(map(self._batches, runs)):
            digest.update(batch.content[:-SPARE_BYTES].data)
            if inspect:
                inspect(batch)
        return digest.hexdigest()

    def _batches(self, frames: range) -> Iterator[Batch]:
        positions = self.position[frames.start : frames.stop]
        offsets = self.offset[positions]
        bounds = np.append(0, self.size[positions].cumsum())
        # Packets that follow each other in the file are read as one.
        shifts = offsets - bounds[:-1]
        gaps = np.flatnonzero(shifts[1:] != shifts[:-1]) + 1
        first = 0
        with self.path.open("rb", buffering=0) as file:
            while first < len(positions):
                stop = min(int(bounds.searchsorted(bounds[first] + BATCH_BYTES)), len(positions))
                own = bounds[first : stop + 1] - bounds[first]
                content = np.empty(own[-1] + SPARE_BYTES, np.uint8)
                content[-SPARE_BYTES:] = 0
                cuts = gaps[gaps.searchsorted(first, "right") : gaps.searchsorted(stop)].tolist()
                for start, end in itertools.pairwise([first, *cuts, stop]):
                    piece = content[own[start - first] : own[end - first]]
                    if os.preadv(file.fileno(), [piece.data], offsets[start]) < len(piece):
                        raise BadInputError(Code.VIDEO_TRUNCATED, "the file shrank while it was read", self.name)
                yield Batch(content, starts=own[:-1], ends=own[1:], first_frame=frames.start + first)
                first = stop

    def needed_to_decode(self, frames: range) -> range:
        """Return the positions of the packets that a decoder needs to produce these frames."""
        wanted = self.position[frames.start : frames.stop]
        key = int(self.keys.searchsorted(wanted.min(), side="right")) - 1
        # In an open GOP, frames that are shown before their keyframe need the group before.
        while key > 0 and self.pts[self.keys[key]] > self.pts[wanted[0]]:
            key -= 1
        return range(int(self.keys[key]) if key >= 0 else 0, int(wanted.max()) + 1)

    @cached_property
    def _cut_points(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The frames at which a packet copy can start, and those before which it can stop."""
        in_place = np.maximum.accumulate(self.position) == np.arange(self.frames) + self.position.min()
        stops = np.flatnonzero(in_place) + 1
        starts = np.append(0, stops[stops < self.frames])
        first_packet = starts + self.position.min()
        return starts[self.is_key[first_packet] & (self.position[starts] == first_packet)], stops

    def copyable_span(self, frames: range) -> range | None:
        """Return the smallest span that contains these frames and can be cut out by packet copy."""
        starts, stops = self._cut_points
        start = int(np.searchsorted(starts, frames.start, side="right")) - 1
        stop = int(np.searchsorted(stops, frames.stop))
        return range(starts[start], stops[stop]) if start >= 0 and stop < len(stops) else None

    def reach_of(self, span: range) -> int:
        """Return the frame before which the images end that a copyable span's packets may hold.

        An AV1 or VP9 packet can hold a later image of its group, which a later packet only shows.
        """
        last = int(self.position[span.stop - 1])
        if self.stream.codec not in ("av1", "vp9") or self.is_key[last]:
            return span.stop
        following = int(np.searchsorted(self.keys, last))
        end = int(self.keys[following]) if following < len(self.keys) else len(self.pts)
        return span.stop + end - last - 1


class VideoCache(Protocol):
    def probe(self, path: Path, name: str) -> tuple[Stream, int]: ...

    def scan(self, path: Path, name: str) -> Packets: ...


_cache: ContextVar[VideoCache | None] = ContextVar("video cache", default=None)


@contextmanager
def answering_from(cache: VideoCache) -> Iterator[None]:
    """Let a cache answer `probe` and `scan` in this thread, so that readers and transforms need not know of it."""
    token = _cache.set(cache)
    try:
        yield
    finally:
        _cache.reset(token)


def probe(path: Path, name: str) -> tuple[Stream, int]:
    cache = _cache.get()
    return cache.probe(path, name) if cache else read_header(path, name)


def scan(path: Path, name: str) -> Packets:
    cache = _cache.get()
    return cache.scan(path, name) if cache else Packets.scan(path, name)
