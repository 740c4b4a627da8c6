"""Pairs an episode's streams by position: sample n of each is row n."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.folders.samples import Numbers, Video
from episeal.formats.folders.streams import RESTORE_OR_SKIP, OpenStream
from episeal.model.codes import Code
from episeal.model.episode import Reread
from episeal.model.findings import BadInputError, Findings, counted, some


def common_length(streams: list[OpenStream], fps: float, spare_frames: int, episode: int, findings: Findings) -> int:
    """Return the rows of streams that pair by position."""
    shortest = min(streams, key=lambda stream: len(stream.samples))
    longest = max(streams, key=lambda stream: len(stream.samples))
    rows = len(shortest.samples)
    spare = len(longest.samples) - rows
    _refuse_lost_start(streams, longest, fps)
    if spare > spare_frames:
        message = f"{shortest.label} has {counted(rows, 'sample')}, and {longest.label} has {rows + spare:,}"
        remedy = (
            f"{RESTORE_OR_SKIP} If the streams run at different rates, give them a `time`. "
            f"If they start together and some only stop later, set the source's `spare_frames: {spare}`."
        )
        raise BadInputError(Code.ROWS_LENGTH, message, shortest.samples.file, remedy)
    if spare:
        longer = [stream.label for stream in streams if len(stream.samples) > rows]
        message = f"up to {counted(spare, 'sample')} at the end of {some(longer)} had no row"
        findings.add(Code.SPARE_FRAMES, message, episode=episode)
    return rows


def _refuse_lost_start(streams: list[OpenStream], longest: OpenStream, fps: float) -> None:
    """A series may be short because its first files are lost. Cutting the others' ends would shift every row."""
    rows = len(longest.samples)
    whole = [own.first_number for own in streams if len(own.samples) == rows and own.first_number is not None]
    for stream in streams:
        lacking, first = rows - len(stream.samples), stream.first_number
        if first is not None and any(0 < first - start <= lacking for start in whole or (0, 1)):
            message = (
                f"{stream.label} has {counted(len(stream.samples), 'sample')}, and {longest.label} has {rows:,}. "
                f"Its first file has the number {first}, so its start may be lost"
            )
            remedy = (
                f"{RESTORE_OR_SKIP} If that file does belong to the first row, say so with the feature's "
                f"`time: {{rate: {fps:g}}}`, and allow the difference with the source's `spare_frames`."
            )
            raise BadInputError(Code.ROWS_LENGTH, message, stream.samples.file, remedy)


def require_alike(streams: list[OpenStream], usual: list[OpenStream]) -> None:
    """The episodes of one file must have the same features as its first."""
    own = {stream.name: stream for stream in streams}
    if uneven := own.keys() ^ {stream.name for stream in usual}:
        message = f"only some of the file's episodes have `{min(uneven)}`"
        raise BadInputError(Code.FEATURE_MISSING, message, remedy=RESTORE_OR_SKIP)
    for first in usual:
        samples, expected = own[first.name].samples, first.samples.feature
        if (found := samples.feature) != expected:
            forms = [f"{form.dtype} {form.shape} {some(form.listed_names)}".strip() for form in (found, expected)]
            message = f"{own[first.name].label} is {forms[0]}, and in an earlier episode it is {forms[1]}"
            raise BadInputError(Code.FEATURE_CONFLICT, message, samples.file, RESTORE_OR_SKIP)


def reread_by_position(streams: list[OpenStream], rows: int | None = None) -> Reread:
    """`rows` is the episode's length, where these streams do not set it."""
    rows = rows or min(len(stream.samples) for stream in streams)

    def picture(stream: OpenStream, row: int) -> NDArray[Any]:
        return next(stream.samples.again([row % rows]))

    ends = {}
    videos = {}
    pictures: dict[str, Any] = {}
    for stream in streams:
        column, samples = f"/{stream.name}", stream.samples
        if isinstance(samples, Video):
            videos[column] = (samples.file, 0)
        if samples.feature.dtype == "video":
            pictures[column] = partial(picture, stream)
        elif isinstance(samples, Numbers) and samples.feature.is_numeric:
            ends[column] = np.stack(list(samples.again([0, rows - 1])))
    return Reread(rows, ends, videos, pictures)
