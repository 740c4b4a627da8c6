"""What the page shows of one episode of a release: its values, and where its images are."""

import itertools
import threading
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.features import with_one_spelling
from episeal.formats.lerobot.info import read_info
from episeal.formats.lerobot.writer import EPISODE_TABLE
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.layout import INDEX_TYPES, PERSISTENT, Layout
from episeal.model.subtasks import STYLE
from episeal.recipe.transforms import Trim
from episeal.review.grippers import gripper_moves
from episeal.statistics.motion import GRIPPER, Signals, motion_of
from episeal.storage import files, parquet
from episeal.transforms.idle import between_pauses
from episeal.video.decode import pictures_at
from episeal.video.images import as_jpeg, read_picture
from episeal.video.packets import Packets

MOST_CHANNELS = 256
LARGEST_SIDE = 960
MARGIN_SECONDS = 0.2
SAME_MOVE_SECONDS = 0.3  # the fingers of a hand do not all start at once
MOST_MOVES_A_SECOND = 2  # more are noise
DEPTH_COLOURS = [(253, 231, 37), (94, 201, 98), (33, 145, 140), (59, 82, 139), (68, 1, 84)]  # from near to far


class Playback:
    """Reads a release's values and frames for the page. It is thread-safe."""

    def __init__(self, root: Path) -> None:
        self.root, self._info, self._reading = root, read_info(root, Findings()), threading.Lock()
        features = {
            name: with_one_spelling(one) for name, one in self._info.features.items() if name not in INDEX_TYPES
        }
        self.layout = Layout(fps=self._info.rate, features=features)
        self.views = list(dict.fromkeys([*self.layout.cameras, *self.layout.depth_maps]))
        self.plotted = [
            name
            for name, one in self.layout.measurements.items()
            if one.size <= MOST_CHANNELS and name not in self.views
        ]
        self.signals = Signals.of(self.layout)
        table = parquet.RowFile(root / EPISODE_TABLE, EPISODE_TABLE)
        self._entries = table.read(
            [name for name in table.schema.names if name.startswith(("data", "videos/", "length"))]
        )
        files = (self._entries["data/chunk_index"].to_numpy(), self._entries["data/file_index"].to_numpy())
        self._file_numbers = files[0] * paths.CHUNK_SIZE + files[1]
        self._files = lru_cache(8)(lambda name, columns: parquet.RowFile(root / name, name, list(columns)))
        self._packets = lru_cache(16)(lambda name: Packets.scan(root / name, name))
        self._depth_range = lru_cache(16)(self._range_of_depth)

    def _entry(self, index: int) -> dict[str, Any]:
        entry: dict[str, Any] = self._entries.slice(index, 1).to_pylist()[0]
        return entry

    def frames(self, index: int) -> int:
        return int(self._entry(index)["length"])

    def _rows(self, index: int, columns: list[str], rows: range | None = None) -> pa.Table:
        first_in_file = int(np.searchsorted(self._file_numbers, self._file_numbers[index]))
        start = self._entry(index)["dataset_from_index"] - self._entry(first_in_file)["dataset_from_index"]
        rows = rows or range(self.frames(index))
        with self._reading:
            file = self._files(paths.data_file_of(self._entry(index)), tuple(columns))
            return file.slice(range(start + rows.start, start + rows.stop))

    def values(self, index: int, feature: str) -> NDArray[np.float64]:
        """Returns a feature's values, with the shape (channels, frames)."""
        values = to_numpy(self._rows(index, [feature])[feature])
        return np.ascontiguousarray(values.reshape(len(values), -1).T, "<f8")

    def video(self, index: int, camera: str) -> tuple[str, int]:
        """Returns the file's name, and the episode's first frame there."""
        return paths.window_of(self._entry(index), camera, self.layout.fps)

    def suggested_rows(self, index: int) -> tuple[int, int] | None:
        """Returns the first and the last row of the motion, with a margin."""
        names = list(filter(None, (self.signals.state, self.signals.action)))
        motion = motion_of(Episode(index, self._rows(index, names)), self.signals, self.layout.fps) if names else None
        if not (motion and (track := motion.state or motion.action)):
            return None
        is_moving = ~track.is_idle
        if action := motion.action:  # the state may lack the gripper
            is_moving |= action.steps[:, action.is_switch].any(axis=1)
        if not len(moving := np.flatnonzero(is_moving)):
            return None
        margin = round(MARGIN_SECONDS * self.layout.fps)
        return max(int(moving[0]) - margin, 0), min(int(moving[-1]) + 1 + margin, len(track.values) - 1)

    def pauses(self, index: int, trim: Trim) -> list[tuple[int, int]]:
        """Returns the first and the last row of each pause that a trim would cut."""
        feature = self.layout.measurements.get(trim.idle or "")
        if feature is None or len(trim.below) not in (1, feature.shape[-1]):
            return []
        kept = between_pauses(to_numpy(self._rows(index, [str(trim.idle)]).column(0)), self.layout.fps, trim)
        return [(before.stop, after.start - 1) for before, after in itertools.pairwise(kept)]

    def subtasks(self, index: int) -> list[tuple[int, str]]:
        """Returns the first row and the sentence of each subtask that the release holds."""
        if PERSISTENT not in self.layout.features:
            return []
        entries = self._rows(index, [PERSISTENT], range(1))[PERSISTENT][0].as_py() or ()
        texts = {
            max(round(entry["timestamp"] * self.layout.fps), 0): entry["content"]
            for entry in entries
            if entry["style"] == STYLE and entry["content"]
        }
        return [(row, text) for row, text in sorted(texts.items()) if row < self.frames(index)]

    @cached_property
    def _grippers(self) -> list[tuple[str, int]]:
        """The feature and the place of each channel that is named as a gripper's. Commands are preferred."""
        named = [
            (name, place)
            for name in self.plotted
            if len(self.layout.features[name].shape) == 1
            for place, channel in enumerate(self.layout.features[name].channel_names)
            if GRIPPER.search(channel) or (self.layout.features[name].size == 1 and GRIPPER.search(name))
        ]
        return [(name, place) for name, place in named if name.startswith("action")] or named

    @cached_property
    def _statistics(self) -> Any:
        return files.read_json(self.root, "meta/stats.json")

    def _switches(self, index: int) -> list[tuple[str, int]]:
        """Returns the action's channels that switch between two values, as the command of an unnamed gripper does."""
        if not (name := self.signals.action):
            return []
        signals = Signals(state=None, action=name, pairs=([], []))
        track = motion_of(Episode(index, self._rows(index, [name])), signals, self.layout.fps).action
        return [(name, int(place)) for place in np.flatnonzero(track.is_switch)] if track else []

    def gripper_moves(self, index: int) -> list[tuple[int, bool, str]]:
        """Returns each row at which a gripper opens or closes, whether its value rises, and its channel's name."""
        moves = []
        for name, place in self._grippers or self._switches(index):
            statistics = self._statistics.get(name, {})
            usual_range = statistics["q99"][place] - statistics["q01"][place] if "q99" in statistics else 0
            channel = self.layout.features[name].channel_names[place]
            label = f"{name}[{channel}]" if channel.isdecimal() else channel
            own = list(gripper_moves(self.values(index, name)[place], usual_range))
            if len(own) <= max(MOST_MOVES_A_SECOND * self.frames(index) / self.layout.fps, 2):
                moves += [(*move, label) for move in own]
        distinct: list[tuple[int, bool, str]] = []
        for row, is_rising, label in sorted(moves):
            if not distinct or label == distinct[-1][2] or row - distinct[-1][0] > SAME_MOVE_SECONDS * self.layout.fps:
                distinct.append((row, is_rising, label))
        return distinct

    def _pictures(self, index: int, view: str, rows: range) -> Iterator[NDArray[Any]]:
        feature = self.layout.features[view]
        if feature.dtype == "video":
            name, start = self.video(index, view)
            packets = self._packets(name)
            return pictures_at(packets, [start + row for row in rows], depth=packets.stream.pix_fmt.startswith("gray1"))
        column = self._rows(index, [view], rows)[view]
        if feature.dtype == "image":
            return (read_picture(cell["bytes"].as_py()) for cell in column)
        return iter(to_numpy(column).reshape(len(rows), *feature.shape[:2]))

    def _range_of_depth(self, index: int, view: str) -> tuple[float, float]:
        """Returns one depth range for the whole episode, so that a colour keeps its meaning."""
        frames = self.frames(index)
        samples = np.array(
            [next(self._pictures(index, view, range(row, row + 1))) for row in {0, frames // 2, frames - 1}]
        )
        valid = samples[np.isfinite(samples) & (samples != 0)].astype(np.float64)
        near, far = np.quantile(valid, [0.01, 0.99]) if len(valid) else (0, 1)
        return near, max(far, near + 1e-9)

    def jpegs(self, index: int, view: str, rows: range) -> Iterator[bytes]:
        """Yields frames as JPEG, for what a browser cannot decode.

        Depth is coloured, and black where it has no reading.
        """
        for picture in self._pictures(index, view, rows):
            if picture.ndim == 2:
                stops = np.linspace(*self._depth_range(index, view), len(DEPTH_COLOURS))
                depth = np.nan_to_num(picture.astype(np.float64), posinf=0, neginf=0)
                colours = np.dstack([np.interp(depth, stops, levels) for levels in zip(*DEPTH_COLOURS, strict=True)])
                picture = (colours * (depth != 0)[..., None]).astype(np.uint8)
            image = Image.fromarray(picture)
            image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
            yield as_jpeg(image, quality=85)
