"""Divides a release's episodes among its data files, numbers their texts, and makes each file's cache key."""

from collections import Counter

import pyarrow as pa
import pydantic_core

from episeal.assemble.episode_columns import ColumnTypes
from episeal.assemble.merge_order import Contents, DataFile, Totals, table_path
from episeal.formats.lerobot import writer
from episeal.formats.lerobot.writer import Start
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.recipe.splits import TRAIN
from episeal.storage import parquet
from episeal.storage.episode_table import OF_A_RELEASE, write_table
from episeal.work.build import Build

DATA_FILE_EPISODES = 2000


class DataPacker:
    """Files fill greedily, so new episodes change only the last. It adds the files and the texts to `totals`."""

    def __init__(self, build: Build, totals: Totals) -> None:
        self._build = build
        self._totals = totals
        self._contents = Contents([], {})
        self._bytes = 0
        self._column_types = ColumnTypes()
        self._labels: parquet.RowFile | None = None

    def add(self, layout: Layout, episode: EpisodeRow, size: int) -> int:
        """Returns the episode's index in the release. `size` is that of its rows."""
        if self._bytes + size > writer.DATA_FILE_MIB * 2**20 or len(self._contents.episodes) >= DATA_FILE_EPISODES:
            self._close_file()
        index = self._totals.end.episode + len(self._contents.episodes)
        episode.listed_tasks = self._number_texts(layout, episode)
        self._contents.episodes.append(episode)
        self._bytes += size
        return index

    def finish(self, findings: Findings) -> None:
        self._close_file()
        self._totals.episode_columns = self._column_types.finish(findings)

    def frames_of_tasks(self, layout: Layout, episode: EpisodeRow) -> dict[str, int]:
        if len(episode.tasks) == 1:
            return {episode.tasks[0]: episode.frames}
        return Counter(self._texts_of(layout, episode)[TASK_COLUMN].to_pylist())

    def _texts_of(self, layout: Layout, episode: EpisodeRow) -> pa.Table:
        rows = episode.rows_sha256
        if self._labels is None or self._labels.name != rows:
            self._labels = parquet.RowFile(self._build.plan.results.stored(rows), rows, list(layout.labels))
        return self._labels.slice(episode.rows)

    def _number_texts(self, layout: Layout, episode: EpisodeRow) -> list[str]:
        """Numbers texts in order of first appearance. Returns the tasks to list for the episode."""
        listed: list[str] = []
        for column, table in layout.labels.items():
            texts = episode.tasks
            if column != TASK_COLUMN:
                texts = self._texts_of(layout, episode)[column].unique().drop_null().to_pylist()
            known = self._totals.texts.setdefault(table, {})
            self._contents.texts.setdefault(table, {}).update(
                {text: known.setdefault(text, len(known)) for text in texts}
            )
            listed += texts if table == "tasks" else []
        return list(dict.fromkeys(listed))

    def _close_file(self) -> None:
        contents, start = self._contents, self._totals.end
        if not contents.episodes:
            return
        self._column_types.add([episode.metadata for episode in contents.episodes])
        # The first record gives the release its order of columns. Names of channels are not in a data file.
        layout = next(iter(self._totals.layouts.values()))
        form = [(name, one.dtype, one.shape, one.is_depth, layout.roles[name]) for name, one in layout.features.items()]
        episodes = [
            (
                episode.rows_sha256,
                episode.first_row,
                episode.fingerprint,
                episode.other_bytes,
                episode.drift,
                episode.samples_sha256,
                episode.position,
                episode.split == TRAIN,
                episode.robot,
                [(stream.name, stream.topic, stream.clock) for stream in episode.streams],
            )
            for episode in contents.episodes
        ]
        content = [layout.fps, layout.labels, form, start[1:], contents.lengths, contents.texts, episodes]
        self._totals.data_files.append(DataFile(start, self._build.key_of(pydantic_core.to_json(content).decode())))
        self._build.save(f"order/{start.file}", contents.texts)
        write_table(table_path(self._build, start), contents.episodes, OF_A_RELEASE)
        self._totals.end = Start(start.file + 1, start.episode + len(episodes), start.row + sum(contents.lengths))
        self._contents = Contents([], {})
        self._bytes = 0
