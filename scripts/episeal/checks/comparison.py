"""Compares the stored episodes with what the reader found, given the ops.

It works out each op's effect on its own. `make lint` enforces that it imports nothing from `transforms/`.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal import ops
from episeal.checks.alignment import misaligned
from episeal.checks.expected_delays import later_pictures, shown_in
from episeal.checks.expected_outcomes import followed
from episeal.checks.expected_pictures import ExpectedPictures, expected_pictures
from episeal.checks.expected_rows import ExpectedRows, RowStep, expected_ranges
from episeal.checks.framing import Framing
from episeal.checks.lineage import Lineage, Lineages, lineages
from episeal.checks.windows import VideoFiles, check_window
from episeal.model.columns import to_numpy, whole
from episeal.model.episode import Episode, PictureStream, Recording, Reread, Window
from episeal.model.findings import ProofError
from episeal.model.layout import TASK_COLUMN, Feature, Role
from episeal.model.manifest import KEPT_RANGES, FeatureProof, weakest
from episeal.video.images import read_picture

COMPARED_BYTES = 2**22
PATHS_KEPT = 64


def _same_bits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    if one.nbytes <= COMPARED_BYTES:
        return one.tobytes() == other.tobytes()
    step = max(1, COMPARED_BYTES // one[0].nbytes)
    return all(one[row : row + step].tobytes() == other[row : row + step].tobytes() for row in range(0, len(one), step))


def _is_span(rows: NDArray[Any]) -> bool:
    return not np.count_nonzero(rows[1:] - rows[:-1] != 1)


class Comparison:
    """Proves one record's stored episodes against its source.

    `read` describes the reader's episodes, and `stored` those that the transforms make of them. `proof` says what was
    done to each feature so far.
    """

    def __init__(
        self, record: str, read: Recording, stored: Recording, record_ops: Sequence[ops.Op], videos: VideoFiles
    ) -> None:
        self._record = record
        self._read = read
        self._stored = stored
        self._videos = videos
        self._path_of = lru_cache(PATHS_KEPT)(read.root.joinpath)
        self._name_of = lru_cache(PATHS_KEPT)(read.name_of)
        self._checked: set[int] = set()
        self._relabel = next((op for op in record_ops if isinstance(op, ops.Relabel)), None)
        stages = list(lineages(read, record_ops))
        self._early_columns = {
            column
            for op, known in zip(record_ops, stages, strict=False)
            if isinstance(op, ops.ShiftActions)
            for name, lineage in known.items()
            if lineage and name in op.names
            for column, _ in lineage.parts
        }
        self.rows = ExpectedRows(read.layout.fps, record_ops, stages)
        self._lineages = self._compared_features(stages[-1])
        self.proof: dict[str, FeatureProof] = {
            name: "copied" if name in self._lineages else "computed" for name in stored.layout.features
        }
        self._check_layout()

    def _require(self, holds: bool, what: str, episode: Episode | None = None) -> None:
        if not holds:
            where = self._record if episode is None else f"{self._record}#{episode.number}"
            raise ProofError(f"{where} differs from its source in {what} (proof.rows)")

    def _compared_features(self, expected: Lineages) -> dict[str, Lineage]:
        """Return the features that must be compared, which are all that no op computes."""
        for name in sorted(expected.keys() ^ self._stored.layout.features.keys()):
            self._require(False, f"whether it has `{name}`")
        for name, lineage in expected.items():
            origin = self._stored.origins[name]
            is_right = origin.name == lineage.old_name and not origin.formula if lineage else bool(origin.formula)
            self._require(is_right, f"the origin of `{name}`")
        return {name: lineage for name, lineage in expected.items() if lineage}

    def _check_layout(self) -> None:
        read, stored = self._read.layout, self._stored.layout
        self._require(stored.fps == self.rows.fps, "its rate")
        self._require(stored.robot_type == read.robot_type, "its robot type")
        self._old_labels = {TASK_COLUMN: TASK_COLUMN} | {
            name: lineage.old_name for name, lineage in self._lineages.items() if lineage.old_name in read.labels
        }
        labels = {name: read.labels[old] for name, old in self._old_labels.items()}
        self._require(stored.labels == labels, "its columns of tasks")
        for name, lineage in self._lineages.items():
            feature, original = stored.features[name], lineage.original
            unit = lineage.depth_unit
            self._require(feature.is_depth == (original.is_depth or bool(unit)), f"whether `{name}` is depth")
            if unit:
                self._require(feature.info.get("depth_unit") == unit, f"the unit of `{name}`")
            if original.is_camera or lineage.framing.moves:
                self._require(feature.shape[:2] == lineage.framing.size, f"the size of `{name}`")
            if original.is_camera:
                is_encoded = original.dtype == "video" or lineage.becomes_video
                self._require(feature.dtype == ("video" if is_encoded else "image"), f"the storage of `{name}`")
            elif not feature.is_depth:
                self._require(feature.listed_names == lineage.channel_names, f"the channel names of `{name}`")

    def check(self, read: Episode, stored: Episode) -> dict[str, ExpectedPictures]:
        """Compare one episode. Return the expected frames of each camera that is still to be encoded."""
        self._require((stored.number, stored.look) == (read.number, read.look), "its number", read)
        self._checked.add(read.number)
        for what in misaligned(read, self._read.layout):
            self._require(False, what, read)
        if again := self._read.reread and self._read.reread(read.number):
            read = self._confirmed(read, again)
        read = self._with_next_actions(read)
        rows, steps = self.rows.of(read, stored)
        self._require(
            np.array_equal(stored.source_rows, rows) and stored.frames == len(rows), "its choice of rows", read
        )
        self._require(stored.notes.get(KEPT_RANGES) == expected_ranges(read.frames, steps), "its kept ranges", read)
        if "timestamp" in read.counters:
            times = stored.counters.get("timestamp", np.empty(0))
            self._require(times.tobytes() == read.counters["timestamp"][rows].tobytes(), "its timestamps", read)
        is_span = _is_span(rows)
        chosen = Episode(read.number, read.rows.slice(int(rows[0]), len(rows)) if is_span else read.rows.take(rows))
        for name, feature in self._stored.layout.values.items():
            if name not in self._lineages:
                continue
            if self._lineages[name].delay:
                shown, places = self._shown(name, read, stored, steps)
                is_right = self._has_values(name, feature, Episode(read.number, shown.rows.take(places)), stored)
            elif self._lineages[name].row_roles:
                is_right = self._has_moved_values(name, feature, read, stored, steps)
            else:
                is_right = self._has_values(name, feature, chosen, stored)
            self._require(is_right, f"the values of `{name}`", read)
            if self._lineages[name].parts[0][0] in self._early_columns:
                self.proof[name] = weakest([self.proof[name], "moved"])
        for name, kind in self._stored.layout.labels.items():
            texts = chosen.rows[self._old_labels[name]]
            expected = self._expected_tasks(read, texts) if kind == "tasks" else texts
            self._require(stored.rows[name].equals(expected), f"the texts of `{name}`", read)
        self._require(stored.videos.keys() == self._stored.layout.videos.keys(), "its cameras", read)
        pictures = {
            name: self._pictures(name, stored, *self._shown(name, read, stored, steps)) for name in stored.videos
        }
        return {name: expected for name, expected in pictures.items() if expected}

    def _shown(self, name: str, read: Episode, stored: Episode, steps: list[RowStep]) -> tuple[Episode, NDArray[Any]]:
        """Return an episode like the reader's, and those of its rows whose pictures a camera must have."""
        lineage = self._lineages[name]
        rows = followed(np.arange(read.frames), lineage, steps)
        if not lineage.delay:
            return read, rows
        later = later_pictures(read, lineage, self._read.layout.fps)
        if later.stream is not None:
            named = stored.timing.used[rows, later.stream] if stored.timing else np.empty(0)
            self._require(np.array_equal(named, later.pictures[rows]), f"the sample times of `{name}`", read)
        return shown_in(read, lineage, later, rows)

    def _with_next_actions(self, read: Episode) -> Episode:
        """Apply `shift_actions` to the reader's columns. The last row is never expected, so it may hold anything."""
        following = (np.arange(read.frames) + 1) % read.frames
        for column in self._early_columns:
            read = read.with_column(column, read.rows[column].take(following))
        return read

    def _confirmed(self, read: Episode, again: Reread) -> Episode:
        """Compare the reader's episode with a second reading. Its images are compared later, as they are decoded."""
        self._require(read.frames == again.frames, "its length", read)
        for name, ends in again.ends.items():
            found = to_numpy(read.rows[name]).take((0, -1), axis=0)
            is_same = _same_bits(found, ends) or np.array_equal(found.ravel(), ends.ravel(), equal_nan=True)
            self._require(is_same, f"the first or last row of `{name}`", read)
        if again.tasks is not None:
            tasks = pa.array(again.tasks, pa.string())
            self._require(whole(read.rows[TASK_COLUMN]).equals(tasks), "its tasks", read)
        for name, (file, start) in again.videos.items():
            video = read.videos[name]
            is_same = video[:2] == (self._path_of(file), start) if isinstance(video, Window) else video.file == file
            self._require(is_same, f"the video of `{name}`", read)

        def confirmed(name: str, stream: PictureStream) -> Iterator[NDArray[Any]]:
            for row, picture in enumerate(stream.read()):
                if row in (0, read.frames - 1):
                    is_same = np.array_equal(picture, again.pictures[name](-1 if row else 0), equal_nan=True)
                    self._require(is_same, f"the first or last image of `{name}`", read)
                yield picture

        videos = dict(read.videos)
        for name, video in read.videos.items():
            if isinstance(video, PictureStream) and name in again.pictures:
                videos[name] = video._replace(read=partial(confirmed, name, video))
        return replace(read, videos=videos) if again.pictures else read

    def check_left_out(self, read: Episode) -> None:
        self._require(self.rows.may_be_empty(self._with_next_actions(read)), "whether any of its rows are left", read)

    def _has_moved_values(
        self, name: str, feature: Feature, read: Episode, stored: Episode, steps: list[RowStep]
    ) -> bool:
        """Compare a feature that describes steps. If it equals its own rows' values after all, it is still `copied`."""
        lineage = self._lineages[name]
        if all(role is Role.LOOKAHEAD for _, role in lineage.row_roles):
            rows = followed(np.arange(read.frames), lineage, steps)
            is_right = self._has_values(name, feature, Episode(read.number, read.rows.take(rows)), stored)
            self.proof[name] = weakest([self.proof[name], "moved"])
            return is_right
        values, is_cast = lineage.values(read)
        expected, found = followed(values, lineage, steps), to_numpy(stored.rows[name])
        if not _same_bits(found, values[stored.source_rows]):
            self.proof[name] = "moved"
        elif is_cast:
            self.proof[name] = weakest([self.proof[name], "cast"])
        if expected.dtype.kind != "f" or (found.dtype, found.shape) != (expected.dtype, expected.shape):
            return _same_bits(found, expected)
        # The order of a sum decides its last digits.
        largest = float(np.abs(values[np.isfinite(values)]).max(initial=0))
        rounding = 2 * float(np.finfo(expected.dtype).eps)
        return np.allclose(found, expected, rtol=rounding, atol=1e-15 * len(values) * largest, equal_nan=True)

    def _has_values(self, name: str, feature: Feature, read: Episode, stored: Episode) -> bool:
        lineage, column = self._lineages[name], stored.rows[name]
        framing = lineage.framing
        if not lineage.original.is_numeric:
            original = read.rows[lineage.parts[0][0]]
            if feature.dtype == "image" and framing.changes_pictures:
                self.proof[name] = "encoded"
                return self._has_pictures(feature, framing, original, column)
            return bool(column.equals(original))
        expected, is_cast = lineage.values(read)
        if is_cast:
            self.proof[name] = "cast"
        if framing.changes_pictures:
            self.proof[name] = "encoded"
            maps = expected.reshape(expected.shape[:3])
            expected = np.stack(list(map(framing.moved, maps))).reshape(len(maps), *framing.size, *expected.shape[3:])
        if feature.is_depth:
            self.proof[name] = "encoded"
            with np.errstate(over="ignore"):
                maps = expected.astype(np.float32 if expected.dtype.kind == "f" else np.int64)
            found = (read_picture(cell["bytes"].as_py(), rgb=False) for cell in column)
            return all(map(np.array_equal, found, map(np.squeeze, np.where(np.isfinite(maps), maps, 0))))
        is_as_declared = expected.dtype == feature.dtype and list(expected.shape[1:]) == feature.shape
        return is_as_declared and _same_bits(to_numpy(column), expected)

    @staticmethod
    def _has_pictures(feature: Feature, framing: Framing, read: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
        """Whether embedded images equal their transformed source exactly. They are stored losslessly."""
        for cells in zip(read, stored, strict=True):
            original, found = (read_picture(cell["bytes"].as_py(), rgb=feature.shape[2] > 1) for cell in cells)
            expected = framing.moved(original[:, :, ::-1] if framing.is_bgr else original)
            if not np.array_equal(found, expected, equal_nan=True):
                return False
        return True

    def _expected_tasks(self, read: Episode, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        if (op := self._relabel) is None:
            return texts
        own_tasks = set(read.rows[TASK_COLUMN].unique().to_pylist())

        def expected(text: str) -> str:
            if text in own_tasks and op.by_episode.get(read.number):
                return op.by_episode[read.number]
            text = op.task if text in own_tasks and op.task else text
            return op.wordings.get(text, text)

        return pa.chunked_array([list(map(expected, texts.to_pylist()))], pa.string())

    def _pictures(self, name: str, stored: Episode, read: Episode, rows: NDArray[Any]) -> ExpectedPictures | None:
        column, framing = self._lineages[name].parts[0][0], self._lineages[name].framing
        if name not in stored.windows:
            return expected_pictures(self._read, read, column, rows.tolist(), framing, self._videos)
        window, found = read.videos.get(column), stored.windows[name]
        has_frames = np.array_equal(found.offsets, rows - rows[0]) if found.offsets else _is_span(rows)
        is_in_step = has_frames and self._stored.layout.fps == self._read.layout.fps
        self._require(
            isinstance(window, Window)
            and (found.path, found.start) == (window.path, window.start + rows[0])
            and found.delay == rows[0] - stored.source_rows[0]
            and bool(is_in_step)
            and not framing.changes_pictures
            and not self._videos.packets(name, found.path, self._name_of(found.path)).stream.is_rotated,
            f"the frames of `{name}`",
            read,
        )
        if isinstance(window, Window) and len(rows) < read.frames:
            # A part of a window is in step with its rows only if the whole has one frame for each.
            packets = self._videos.packets(name, window.path, self._name_of(window.path))
            frames = check_window(
                packets, window, read.frames, self._read.layout.features[column], self._read.layout.fps
            )
            self._videos.use(packets, frames)
        return None

    def check_none_is_lost(self, filtered: Container[int], faulty: Container[int | None]) -> None:
        """Check that each episode that the source lists was compared, unless it is left out with a reason."""
        for number in self._read.lengths:
            is_accounted_for = number in self._checked or number in filtered or number in faulty
            self._require(is_accounted_for, f"whether it has episode {number}")

    def check_selection(
        self, selection: ops.Selection, filtered: dict[int, str], lengths: dict[int, int | None], emptied: set[int]
    ) -> None:
        """Check that an episode is left out only if the reader or a setting says so, or if it is in `emptied`.

        `emptied` has the episodes that a transform left without rows, and those that `where` rejected. The choice that
        `where` makes is not proved.
        """
        least, excluded = selection.min_frames, selection.excluded
        chosen = lengths.keys() if selection.chosen is None else selection.chosen
        for number in self._read.lengths:
            is_short = least > 1 and (frames := lengths[number]) is not None and frames < least
            is_wanted = number in chosen and number not in excluded and number not in self._read.filtered
            self._require(
                (number in filtered) == (is_short or number in emptied or not is_wanted),
                f"whether episode {number} is left out",
            )
