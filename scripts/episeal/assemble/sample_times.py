"""provenance/sample_times.parquet: the source timestamp of each sample that a row took from a timed stream."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from episeal.convert.payload import SAMPLE_TIMES
from episeal.model.columns import repeated_text, to_numpy
from episeal.model.episode_row import EpisodeRow
from episeal.model.record import ROWS
from episeal.storage import parquet
from episeal.work.build import Build

IN_RELEASE = "provenance/sample_times.parquet"
NUMBERS, TEXTS = ("episode_index", "frame_index", "tick_ns", "time_ns"), ("stream", "topic", "clock")
SCHEMA = pa.schema([*((name, pa.int64()) for name in NUMBERS), *((name, pa.string()) for name in TEXTS)])


def sample_times(build: Build, episodes: list[EpisodeRow], first_episode: int) -> Iterator[pa.Table]:
    opened = lru_cache(1)(lambda sha256: parquet.RowFile(build.plan.results.stored(sha256), ROWS))
    for index, episode in enumerate(episodes, first_episode):
        if episode.streams:
            ticks, *used = to_numpy(opened(episode.rows_sha256).slice(episode.rows)[SAMPLE_TIMES]).T
            for stream, times in zip(episode.streams, used, strict=True):
                texts = (repeated_text(text, len(ticks)) for text in (stream.name, stream.topic, stream.clock))
                yield pa.table([np.full(len(ticks), index), np.arange(len(ticks)), ticks, times, *texts], schema=SCHEMA)
