"""Decodes an episode's frames, and keeps what statistics and the report need of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import av
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Feature
from episeal.model.trace import Trace
from episeal.statistics.pictures import Histogram
from episeal.statistics.stretches import CLEAR_CHANGE, CODING_NOISE, DARK_LEVEL
from episeal.video.decode import as_image, decode, pixels
from episeal.video.images import as_jpeg, read_picture, thumbnail
from episeal.video.packets import Packets
from episeal.video.tracer import CODING_BLOCK, FEWEST_CELLS, Frame, Tracer

THUMBNAIL_SIDE = 160
BLACK_SHARE = 0.99
WIDESPREAD = 0.01  # of the cells
FROZEN_FRAMES = 10


@dataclass(frozen=True)
class PictureSample:
    """A summary of one camera's first, middle and last frame in an episode. `first` and `last` are JPEGs.

    A colour camera has a `trace` if every frame was decoded.
    """

    shape: list[int]
    histogram: Histogram
    first: bytes
    last: bytes
    is_black: bool
    is_frozen: bool
    trace: Trace | None = None

    def standing_for(self, frames: int) -> "PictureSample":
        """Scale this one-frame sample to an episode that repeats the frame."""
        return replace(self, histogram=Histogram(self.histogram.levels, self.histogram.weights * frames))


def _cells(thumbnails: list[Image.Image], longer_side: int) -> NDArray[np.uint8]:
    """Return the luma of cells like a trace's, as (pictures, cells). Noise averages out in them."""
    scale = math.ceil(longer_side / THUMBNAIL_SIDE)
    side = min(math.ceil(min(CODING_BLOCK, longer_side / FEWEST_CELLS) / scale), *thumbnails[0].size)
    width, height = thumbnails[0].size
    whole_cells = (0, 0, width - width % side, height - height % side)
    content = b"".join(image.convert("L").reduce(side, whole_cells).tobytes() for image in thumbnails)
    return np.frombuffer(content, np.uint8).reshape(len(thumbnails), -1)


def _are_alike(cells: NDArray[np.uint8]) -> bool:
    """Coarse coding changes many cells a little. A small or faint arm changes few, so that they stand out."""
    changes = np.ptp(cells, axis=0)
    largest = int(changes.max())
    if largest >= CLEAR_CHANGE:
        return False
    return bool(largest <= CODING_NOISE or (changes > largest // 3).mean() >= WIDESPREAD)


def _of_colour(chosen: Iterable[Frame], frames: int) -> tuple[Histogram, list[Image.Image]]:
    """Returns the histogram and the thumbnails. Each image is closed at once, so that the next reuses its memory."""
    histograms, thumbnails = [], []
    for picture in chosen:
        image = as_image(picture) if isinstance(picture, av.VideoFrame) else Image.fromarray(picture)
        histograms.append(image.histogram())
        thumbnails.append(image.reduce(math.ceil(max(image.size) / THUMBNAIL_SIDE)))
        image.close()
    return Histogram.of_colours(histograms, frames), thumbnails


@dataclass(frozen=True)
class Pictures:
    """One camera's frames of one episode: frames of a video file, or a column of images."""

    episode: int
    camera: str
    feature: Feature
    frames: range
    source: Packets | pa.ChunkedArray
    file: str | None

    def sample(self, *, full: bool) -> PictureSample | BadInputError:
        """Sample the frames. A failure is returned and not raised, so that this can run in a thread pool."""
        try:
            return self._sample(full)
        except BadInputError as bad:
            return bad

    def _sample(self, full: bool) -> PictureSample:
        count = len(self.frames)
        wanted = sorted({0, count // 2, count - 1})
        tracer = Tracer() if full and not self.feature.is_depth else None
        rows = range(count) if full else wanted
        pictures = self._embedded(rows) if isinstance(self.source, pa.ChunkedArray) else self._decoded(wanted, full)
        traced = tracer.passing(pictures) if tracer else pictures
        chosen = (picture for row, picture in zip(rows, traced, strict=True) if row in wanted)
        if self.feature.is_depth:
            maps = [
                pixels(picture, depth=True) if isinstance(picture, av.VideoFrame) else picture for picture in chosen
            ]
            histogram = Histogram.of(maps, self.feature, count)
            small = [thumbnail(picture, THUMBNAIL_SIDE) for picture in maps]
            shape = list(np.atleast_3d(maps[0]).shape)
        else:
            histogram, small = _of_colour(chosen, count)
            shape = [*self.feature.shape[:2], 3]  # each image has been checked for that size
        cells = _cells(small, max(shape[:2]))
        if self.feature.is_depth:
            is_black = bool(histogram.quantile(BLACK_SHARE).max() <= 0)
        else:
            is_black = bool((cells <= DARK_LEVEL).mean() >= BLACK_SHARE)
        is_still = count >= FROZEN_FRAMES and _are_alike(cells)
        return PictureSample(
            shape=shape,
            histogram=histogram,
            first=as_jpeg(small[0]),
            last=as_jpeg(small[-1]),
            is_black=is_black,
            is_frozen=is_still and not is_black,
            trace=tracer.finish() if tracer else None,
        )

    def _decoded(self, wanted: list[int], full: bool) -> Iterator[Frame]:
        for rows in [range(len(self.frames))] if full else [range(row, row + 1) for row in wanted]:
            for row, picture in zip(rows, decode(self.source, self.frames[rows.start : rows.stop]), strict=True):
                self._check_size(row, picture.height, picture.width)
                yield picture

    def _embedded(self, rows: Iterable[int]) -> Iterator[Frame]:
        assert isinstance(self.source, pa.ChunkedArray)
        for row in rows:
            try:
                picture = read_picture(self.source[row]["bytes"].as_py(), rgb=not self.feature.is_depth)
            except BadInputError as bad:
                raise BadInputError(bad.code, f"`{self.camera}` in row {row} does not decode: {bad.message}") from bad
            self._check_size(row, *picture.shape[:2])
            # lerobot clips a 16-bit image that is not declared as depth like this, so the statistics do too.
            is_deep = picture.ndim == 2 and not self.feature.is_depth
            yield np.dstack([picture.clip(0, 255).astype(np.uint8)] * 3) if is_deep else picture

    def _check_size(self, row: int, height: int, width: int) -> None:
        expected_height, expected_width = self.feature.shape[:2]
        if (height, width) != (expected_height, expected_width):
            message = f"`{self.camera}` is {width}x{height} in row {row}, not {expected_width}x{expected_height}"
            raise BadInputError(Code.VIDEO_SIZE, message)

    def report(self, outcome: PictureSample | BadInputError, findings: Findings) -> None:
        report_sample(outcome, findings, episode=self.episode, camera=self.camera, file=self.file)


def report_sample(
    outcome: PictureSample | BadInputError, findings: Findings, *, episode: int, camera: str, file: str | None
) -> None:
    if isinstance(outcome, BadInputError):
        findings.add(outcome.code, outcome.message, episode=episode, file=file)
    elif outcome.is_black:
        findings.add(Code.BLACK, f"`{camera}` is black", episode=episode, file=file)
    elif outcome.is_frozen:
        findings.add(Code.FROZEN, f"`{camera}` does not change", episode=episode, file=file)
