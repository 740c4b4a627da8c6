"""What every reader yields."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.columns import distinct_texts
from episeal.model.findings import BadInputError
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.model.subtasks import Subtasks
from episeal.model.timing import Timing

if TYPE_CHECKING:
    from episeal.recipe.labels import Label
    from episeal.recipe.mapping import Mapping
    from episeal.recipe.pictures import Flip

TRIMMED = "trimmed_rows"  # in an episode's notes: how many rows `delay`, the sheet and each level's `trim` cut
PAUSED = "paused_s"  # in an episode's notes: the seconds that each level's `pauses` cut
TIME_SHIFT = "largest_shift_s"  # in an episode's notes: how far `resample` moved a row in time
COLOUR_SAMPLES = "colour_samples"  # in the origin of a record that lacks `channel_order`: images for the report
REFERENCE_FRAMES = "reference_frames"  # in an origin, for the gate alone: the episodes of each frame, by feature

Statistics = dict[str, dict[str, NDArray[np.float64]]]
"""By feature, then by statistic: one value for each channel."""


def frames_by_steps(first: int, steps: list[int], rows: int) -> NDArray[np.intp]:
    """Return the source frame of each row, from an episode's first frame and its `source_steps`."""
    return np.cumsum([first, *np.resize(steps, rows - 1)], dtype=np.intp)


class Window(NamedTuple):
    """An episode's frames as a consecutive run in a video file, one for each row.

    With `needs_retiming`, only the order of the file's frames counts, and their copy gets the times of the rows.
    The recipe's `delay` has moved the window by `delay` frames against its rows. Once pauses are cut out of the run,
    `offsets` says how far each row's frame is from `start`.
    """

    path: Path
    start: int
    fills_file: bool = False
    needs_retiming: bool = False
    delay: int = 0
    offsets: tuple[int, ...] = ()

    def frames_of(self, rows: Sequence[int] | NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the file's frame for each of these rows."""
        offsets: NDArray[np.intp] = np.take(self.offsets, rows) if self.offsets else np.asarray(rows)
        return self.start + offsets

    def runs(self, rows: int) -> list[range]:
        """Return the frames of an episode with that many rows, as runs of consecutive ones."""
        if not self.offsets:
            return [range(self.start, self.start + rows)]
        frames = self.frames_of(range(rows))
        after_gaps = np.flatnonzero(np.diff(frames) > 1) + 1
        return [range(int(run[0]), int(run[-1]) + 1) for run in np.split(frames, after_gaps)]


class PictureStream(NamedTuple):
    """An episode's frames as arrays, one for each row. `read` may be called again, from any thread.

    For a reader's stream, `selection` and the bytes of its video `file`, or of its image `files`, determine the
    frames. Without either, those of the whole source do. `seek` reads one row's frame without those before it.
    """

    read: Callable[[], Iterator[NDArray[Any]]]
    selection: Any = None
    file: str | None = None
    files: tuple[str, ...] = ()
    seek: Callable[[int], NDArray[Any]] | None = None

    @classmethod
    def of(
        cls, pictures: Callable[[Any], Iterator[NDArray[Any]]], places: Any, selection: Any = None
    ) -> "PictureStream":
        """`places` say where each row's frame is, and `pictures` reads any slice of them."""
        return cls(partial(pictures, places), selection, seek=lambda row: next(pictures(places[row : row + 1])))

    def at(self, row: int) -> NDArray[Any]:
        if self.seek:
            with suppress(BadInputError):  # reading from the start gives the fault with its right row
                return self.seek(row)
        return next(itertools.islice(self.read(), row, None))


class Reread(NamedTuple):
    """What a second reading found of an episode, by another route than the reader's.

    `ends` has the first and last row of each column of numbers. `videos` has a camera's file and its first frame there.
    `pictures` decodes a camera's row 0 or -1.
    """

    frames: int
    ends: dict[str, NDArray[Any]]
    videos: dict[str, tuple[str, int]]
    pictures: dict[str, Callable[[int], NDArray[Any]]]
    tasks: Sequence[str | None] | None = None


class Origin(NamedTuple):
    """Where a feature comes from: its `name` before any renaming, and its `formula` if it is computed.

    A derived feature that `pad` has widened has `padding`, which is true for each channel that was added.
    """

    name: str
    formula: str | None = None
    padding: tuple[bool, ...] | None = None


class Gap(NamedTuple):
    """A jump in the source's own times. `row` is the reader's row after it. A restart has negative `seconds`."""

    clock: str
    row: int
    seconds: float


class IdleCut(NamedTuple):
    """The first and last source row that a trim kept, and how many rows after those it found idle."""

    first: int
    last: int
    idle_rows: int


class AsRead(NamedTuple):
    """An episode as its reader gave it. `name` applies the ops that make its features."""

    recording: "Recording"
    episode: "Episode"
    name: Callable[["Episode"], "Episode"]


class LeftOutError(Exception):
    """Raised when a setting leaves an episode no rows. That is not a fault; the message is the listed reason."""


@dataclass(frozen=True)
class Episode:
    """One episode's rows and videos.

    `rows` has the layout's values and the text of its label columns, but no global index. `counters` has the index and
    label columns as a LeRobot dataset stored them. Once a transform has dropped rows, `kept_rows` has each remaining
    row's number in the reader's episode. `notes` go into the manifest, and `metadata` into extra columns of the episode
    table. `timing` says how the reader made the rows from timed streams. `fingerprint` identifies it in its source.
    `scores` has, for each score file, `frame_index` and the values of those of the reader's rows that it scores.
    """

    number: int
    rows: pa.Table
    videos: dict[str, Window | PictureStream] = field(default_factory=dict)
    counters: dict[str, NDArray[Any]] = field(default_factory=dict)
    file: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    look: str | None = None
    kept_rows: NDArray[np.intp] | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    timing: Timing | None = None
    fingerprint: str | None = None
    gaps: tuple[Gap, ...] = ()
    idle_cuts: dict[str, IdleCut] = field(default_factory=dict)  # by level, where the proof cannot work them out
    pauses: dict[str, tuple[range, ...]] = field(default_factory=dict)  # by level, the source frames that were cut out
    as_read: AsRead | None = None  # only where `delay` needs it
    subtasks: Subtasks = ()  # by the reader's rows, whichever of them are kept
    scores: dict[str, pa.Table] = field(default_factory=dict)

    @property
    def source_rows(self) -> NDArray[np.intp]:
        return np.arange(self.frames) if self.kept_rows is None else self.kept_rows

    @property
    def joins(self) -> list[int]:
        """The rows that directly follow a pause that was cut out."""
        if not self.pauses:
            return []
        rows = np.searchsorted(self.source_rows, [pause.start for own in self.pauses.values() for pause in own])
        return [row for row in np.unique(rows).tolist() if 0 < row < self.frames]

    @property
    def kept_ranges(self) -> list[list[int]]:
        """The first and the last source frame of each run of rows that no cut pause interrupts."""
        return [[int(run[0]), int(run[-1])] for run in np.split(self.source_rows, self.joins)]

    def without_pause(self, frame: float) -> float:
        """Return a source frame, or the next that is kept if it lies in a pause that was cut out."""
        return max([frame, *(pause.stop for pause in self._outer_pauses() if pause.start - 1 < frame < pause.stop)])

    def frames_before(self, frame: float) -> float:
        """Count the source's frames from the first row up to this one, without the pauses that were cut out.

        Divided by the source's rate, that is the frame's time in this episode. A row's number is found by searching
        `source_rows` instead.
        """
        first = int(self.source_rows[0])
        frame = self.without_pause(max(frame, first))
        return frame - first - sum(len(pause) for pause in self._outer_pauses() if first < pause.stop <= frame)

    def _outer_pauses(self) -> list[range]:
        """A pause of the dataset's may enclose some of the source's."""
        outer: list[range] = []
        for pause in sorted(itertools.chain(*self.pauses.values()), key=lambda run: (run.start, -run.stop)):
            if not outer or pause.stop > outer[-1].stop:
                outer.append(pause)
        return outer

    def with_column(self, name: str, column: pa.Array | pa.ChunkedArray) -> "Episode":
        if (position := self.rows.schema.get_field_index(name)) < 0:
            return replace(self, rows=self.rows.append_column(name, column))
        return replace(self, rows=self.rows.set_column(position, name, column))

    @property
    def windows(self) -> dict[str, Window]:
        return {camera: video for camera, video in self.videos.items() if isinstance(video, Window)}

    @property
    def frames(self) -> int:
        return int(self.rows.num_rows)

    @property
    def tasks(self) -> list[str]:
        return distinct_texts(self.rows[TASK_COLUMN])


@dataclass(frozen=True)
class StoredStatistics:
    """The statistics that a dataset stores. `overall` is keyed by the name of the file that holds them."""

    overall: dict[str, Statistics]
    of_episode: Callable[[int], Statistics]
    episode_file: str


class Traits(NamedTuple):
    """Properties of features that a layout cannot express. The names are those before any `rename`."""

    deep: frozenset[str] = frozenset()  # embedded images with over 8 bits a channel
    sideways: frozenset[str] = frozenset()  # videos whose rotation metadata swaps their height and width
    unknown_colours: frozenset[str] = frozenset()  # cameras that may well be BGR, so `channel_order` must say
    assumed_colours: frozenset[str] = frozenset()  # cameras that do not state their order, and are RGB by convention
    swapped_colours: frozenset[str] = frozenset()  # cameras that are BGR unless `channel_order` says otherwise
    differences: frozenset[str] = frozenset()  # actions that the layout declares to be differences for one row
    pose_form: str | None = None  # of the rotation in the state's first pose, which those turn about the world's axes
    extra: frozenset[str] = frozenset()  # copies of other features, which must not count for an episode's split
    early_arrays: frozenset[str] = frozenset()  # arrays of the step that led to their row's observation
    is_flip_inferred: bool = False  # only the arrays suggest the layout whose images are upside down


@dataclass(frozen=True)
class Recording:
    """An opened source. `episodes` streams the readable episodes, and reports the rest as findings.

    With `lacks_features`, the layout omits features that were reported as faults. The recording can then be checked
    further, but must not be released. `filtered` says why the recipe's filters leave an episode out.
    `held_out` has the episodes of each of the source's own splits but `train`. `labels` are the source's own, by
    episode and without `label.`. A fault kept the reader from finding the `unread_labels`.

    A source of bare arrays gives each as the feature `/<its path>`. `mappings` then says which features to make from
    them, and `flip` says what turns its images upright.

    The transforms fill in `origins`, and also `read_fps` if they change the rate. `some_episodes` streams the episodes
    with the given numbers. A recording that has it can be converted in parts.
    """

    root: Path
    layout: Layout
    lengths: dict[int, int | None]
    episodes: Callable[[], Iterator[Episode]]
    origin: dict[str, Any]
    used_files: set[str]
    lacks_features: bool = False
    filtered: dict[int, str] = field(default_factory=dict)
    held_out: dict[str, list[int]] = field(default_factory=dict)
    labels: dict[int, dict[str, "Label"]] = field(default_factory=dict)
    unread_labels: frozenset[str] = frozenset()
    statistics: StoredStatistics | None = None
    documents: dict[str, Any] = field(default_factory=dict)
    mappings: dict[str, "Mapping"] | None = None
    flip: "Flip" = "none"
    origins: dict[str, Origin] = field(default_factory=dict)
    read_fps: float | None = None
    traits: Traits = field(default_factory=Traits)
    some_episodes: Callable[[list[int]], Iterator[Episode]] | None = None
    reread: Callable[[int], Reread | None] | None = None  # for the proof, by an episode's number
    score_types: dict[str, pa.StructType] = field(default_factory=dict)  # the columns of each score file

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
