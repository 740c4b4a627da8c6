"""What every reader yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.layout import TASK_COLUMN, Layout

Statistics = dict[str, dict[str, NDArray[np.float64]]]
"""By feature, then by statistic: one value for each channel."""


class Window(NamedTuple):
    """An episode's pictures as consecutive frames of a video file, one for each row."""

    path: Path
    start: int
    fills_file: bool = False


@dataclass(frozen=True)
class Episode:
    """`rows` has the layout's values, and the text of its label columns, but no global index.
    `counters` has the index and label columns as a LeRobot dataset stored them."""

    number: int
    rows: pa.Table
    videos: dict[str, Window] = field(default_factory=dict)
    counters: dict[str, NDArray[Any]] = field(default_factory=dict)
    file: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return int(self.rows.num_rows)

    @property
    def tasks(self) -> list[str]:
        return list(self.rows[TASK_COLUMN].unique().to_pylist())


@dataclass(frozen=True)
class StoredStatistics:
    """What a dataset says of itself. `overall` goes by the name of the file that says it."""

    overall: dict[str, Statistics]
    of_episode: Callable[[int], Statistics]
    episode_file: str


@dataclass(frozen=True)
class Recording:
    """An opened source. `episodes` streams the readable ones, and reports the rest as findings.
    With `lacks_features`, the layout is without features that were reported as faults: it can be
    checked further, and must not ship."""

    root: Path
    layout: Layout
    lengths: dict[int, int | None]
    episodes: Callable[[], Iterator[Episode]]
    origin: dict[str, Any]
    used_files: set[str]
    lacks_features: bool = False
    statistics: StoredStatistics | None = None
    documents: dict[str, Any] = field(default_factory=dict)

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
