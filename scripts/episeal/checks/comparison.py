"""Compares the stored episodes with what the reader found, given the recipe.

It imports nothing from `transforms/`, which `make lint` enforces, and works out each setting's effect on its own. Both
sides share only the rules for which features and last rows are dropped, and which camera a depth map belongs to.
"""

from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.checks.alignment import misaligned
from episeal.checks.expected_pictures import ExpectedPictures, expected_pictures
from episeal.checks.expected_rows import ExpectedRows
from episeal.checks.framing import Framing, framings
from episeal.checks.lineage import Lineage, lineages
from episeal.checks.windows import VideoFiles, check_window
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording, Window
from episeal.model.findings import ProofError
from episeal.model.layout import LANGUAGE_COLUMNS, TASK_COLUMN, Feature
from episeal.model.manifest import FeatureProof
from episeal.recipe.dataset import Dataset
from episeal.recipe.dropping import dropped_from, dropped_results
from episeal.recipe.source import Source
from episeal.video.images import read_picture

COMPARED_BYTES = 2**22


def _same_bits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    step = max(1, COMPARED_BYTES // one[0].nbytes)
    return all(one[row : row + step].tobytes() == other[row : row + step].tobytes() for row in range(0, len(one), step))


class Comparison:
    """Proves one record's stored episodes against its source.

    `read` describes the reader's episodes, and `stored` those that the transforms make of them. `proof` says what was
    done to each feature so far.
    """

    def __init__(
        self, record: str, read: Recording, stored: Recording, source: Source, dataset: Dataset, videos: VideoFiles
    ) -> None:
        self._record, self._read, self._stored, self._source, self._dataset = record, read, stored, source, dataset
        self._videos, stages = videos, lineages(read, source, dataset)
        self.rows = ExpectedRows(read, source, dataset, stages)
        self._lineages = self._compared_features(stages[-1])
        self.proof: dict[str, FeatureProof] = {
            name: "copied" if name in self._lineages else "computed" for name in stored.layout.features
        }
        self._framings = framings(self._lineages, read, source, dataset)
        self._check_layout()

    def _require(self, holds: bool, what: str, episode: Episode | None = None) -> None:
        if not holds:
            where = self._record if episode is None else f"{self._record}#{episode.number}"
            raise ProofError(f"{where} differs from its source in {what} (proof.rows)")

    def _compared_features(self, expected: dict[str, Lineage | None]) -> dict[str, Lineage]:
        """Return the features that must be compared.

        Only a formula, a user's function or the following of language can excuse a feature from the comparison.
        """
        source, dataset, origins = self._source, self._dataset, self._stored.origins
        dropped, results = (
            dropped_from(dataset, source),
            dropped_results(dataset, source, self._read.origin["features"]),
        )
        is_excused = source.transform or dataset.transform
        compared = {}
        for name, lineage in expected.items():
            if name not in self._stored.layout.features:
                is_dropped = lineage.old_name in dropped if lineage else name in results or name in dropped
                self._require(is_dropped or self._is_dropped_signal(name, dropped), f"whether it has `{name}`")
            elif lineage and not (origins[name].formula and (is_excused or name in LANGUAGE_COLUMNS)):
                self._require(lineage.old_name not in dropped, f"whether it has `{name}`")
                self._require(origins[name].name == lineage.old_name, f"the origin of `{name}`")
                compared[name] = lineage
        for name in self._stored.layout.features.keys() - compared.keys():
            self._require(bool(origins[name].formula and (name in expected or is_excused)), f"whether it has `{name}`")
        return compared

    def _is_dropped_signal(self, name: str, dropped: list[str]) -> bool:
        """Whether the recipe drops this simulator state or action, which has no lineage to give its old name."""
        renamed = (self._source.rename.get(old, old) for old in dropped)
        return any(self._dataset.rename.get(new, new) == name for new in renamed)

    def _check_layout(self) -> None:
        read, stored, source, dataset = self._read.layout, self._stored.layout, self._source, self._dataset
        self._require(stored.fps == (dataset.fps or source.rate or read.fps), "its rate")
        self._require(stored.robot_type == read.robot_type, "its robot type")
        self._old_labels = {TASK_COLUMN: TASK_COLUMN} | {
            name: lineage.old_name for name, lineage in self._lineages.items() if lineage.old_name in read.labels
        }
        labels = {name: read.labels[old] for name, old in self._old_labels.items()}
        self._require(stored.labels == labels, "its columns of tasks")
        for name, lineage in self._lineages.items():
            feature, original = stored.features[name], lineage.original
            is_deep = lineage.old_name in self._read.traits.deep
            is_map = (is_deep or original.is_numeric) and feature.map_size
            units = [
                unit
                for pattern, unit in dataset.depth.items()
                if is_map and (name == pattern or fnmatchcase(name, pattern))
            ]
            self._require(feature.is_depth == (original.is_depth or bool(units)), f"whether `{name}` is depth")
            if units:
                self._require(
                    feature.info.get("depth_unit") == dataset.depth.get(name, units[0]), f"the unit of `{name}`"
                )
            if name in self._framings:
                self._require(feature.shape[:2] == self._framings[name].size, f"the size of `{name}`")
            if original.is_camera:
                is_encoded = original.dtype == "video" or (
                    dataset.images_to_video and not (original.is_depth or is_deep)
                )
                self._require(feature.dtype == ("video" if is_encoded else "image"), f"the storage of `{name}`")
            elif not feature.is_depth:
                self._require(feature.listed_names == lineage.channel_names, f"the channel names of `{name}`")

    def check(self, read: Episode, stored: Episode) -> dict[str, ExpectedPictures]:
        """Compare one episode. Return the expected frames of each camera that is still to be encoded."""
        self._require((stored.number, stored.look) == (read.number, read.look), "its number", read)
        for what in misaligned(read, self._read.layout):
            self._require(False, what, read)
        rows = self.rows.of(read, stored)
        self._require(
            np.array_equal(stored.source_rows, rows) and stored.frames == len(rows), "its choice of rows", read
        )
        if "timestamp" in read.counters:
            times = stored.counters.get("timestamp", np.empty(0))
            self._require(times.tobytes() == read.counters["timestamp"][rows].tobytes(), "its timestamps", read)
        is_span = bool((np.diff(rows) == 1).all())
        chosen = Episode(read.number, read.rows.slice(rows[0], len(rows)) if is_span else read.rows.take(rows))
        for name, feature in self._stored.layout.values.items():
            if name in self._lineages:
                self._require(self._has_values(name, feature, chosen, stored), f"the values of `{name}`", read)
        for name, kind in self._stored.layout.labels.items():
            texts = chosen.rows[self._old_labels[name]]
            expected = self._expected_tasks(read, texts) if kind == "tasks" else texts
            self._require(stored.rows[name].equals(expected), f"the texts of `{name}`", read)
        self._require(stored.videos.keys() == self._stored.layout.videos.keys(), "its cameras", read)
        pictures = {name: self._pictures(name, read, stored, rows) for name in stored.videos}
        return {name: expected for name, expected in pictures.items() if expected}

    def check_left_out(self, read: Episode) -> None:
        self._require(self.rows.may_be_empty(read), "whether any of its rows are left", read)

    def _has_values(self, name: str, feature: Feature, read: Episode, stored: Episode) -> bool:
        lineage, framing, column = self._lineages[name], self._framings.get(name), stored.rows[name]
        if not lineage.original.is_numeric:
            original = read.rows[lineage.parts[0][0]]
            if feature.dtype == "image" and framing and framing.changes_pictures:
                self.proof[name] = "encoded"
                return self._has_pictures(feature, framing, original, column)
            return bool(column.equals(original))
        expected, is_cast = lineage.values(read)
        if is_cast:
            self.proof[name] = "cast"
        if framing and framing.changes_pictures:
            self.proof[name] = "encoded"
            maps = expected.reshape(expected.shape[:3])
            expected = np.stack(list(map(framing.moved, maps))).reshape(len(maps), *framing.size, *expected.shape[3:])
        if feature.is_depth:
            self.proof[name] = "encoded"
            with np.errstate(over="ignore"):
                maps = expected.astype(np.float32 if expected.dtype.kind == "f" else np.int64)
            found = (read_picture(cell["bytes"].as_py(), rgb=False) for cell in column)
            return all(map(np.array_equal, found, map(np.squeeze, np.where(np.isfinite(maps), maps, 0))))
        is_as_declared = (expected.dtype.name, list(expected.shape[1:])) == (feature.dtype, feature.shape)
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
        source, own_tasks = self._source, set(read.rows[TASK_COLUMN].unique().to_pylist())
        if not (source.task or source.tasks or source.relabel):
            return texts

        def expected(text: str) -> str:
            if text in own_tasks and source.relabel.get(read.number):
                return source.relabel[read.number]
            text = source.task if text in own_tasks and source.task else text
            return source.tasks.get(text, text)

        return pa.chunked_array([list(map(expected, texts.to_pylist()))], pa.string())

    def _pictures(self, name: str, read: Episode, stored: Episode, rows: NDArray[Any]) -> ExpectedPictures | None:
        column, framing = self._lineages[name].parts[0][0], self._framings[name]
        if name not in stored.windows:
            return expected_pictures(self._read, read, column, rows.tolist(), framing, self._videos)
        window, found = read.videos.get(column), stored.windows[name]
        is_in_step = (np.diff(rows) == 1).all() and self._stored.layout.fps == self._read.layout.fps
        self._require(
            isinstance(window, Window)
            and (found.path, found.start) == (window.path, window.start + rows[0])
            and bool(is_in_step)
            and not framing.changes_pictures
            and not self._videos.packets(name, found.path, self._read.name_of(found.path)).stream.is_rotated,
            f"the frames of `{name}`",
            read,
        )
        if isinstance(window, Window) and len(rows) < read.frames:
            # A part of a window is in step with its rows only if the whole has one frame for each.
            packets = self._videos.packets(name, window.path, self._read.name_of(window.path))
            frames = check_window(
                packets, window, read.frames, self._read.layout.features[column], self._read.layout.fps
            )
            self._videos.use(packets, frames)
        return None

    def check_selection(self, filtered: dict[int, str], lengths: dict[int, int | None], emptied: set[int]) -> None:
        """Check that an episode is left out only if the reader or a setting says so, or if it is in `emptied`.

        `emptied` has the episodes that a transform left without rows, and those that `where` rejected. The choice that
        `where` makes is not proved.
        """
        source, least = self._source, self._dataset.min_frames
        chosen, excluded = set(lengths if source.episodes is None else source.episodes), set(source.exclude_episodes)
        for number in self._read.lengths:
            is_short = least > 1 and (frames := lengths[number]) is not None and frames < least
            is_wanted = number in chosen and number not in excluded and number not in self._read.filtered
            self._require(
                (number in filtered) == (is_short or number in emptied or not is_wanted),
                f"whether episode {number} is left out",
            )
