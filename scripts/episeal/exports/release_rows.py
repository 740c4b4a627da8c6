"""Reads a sealed release's rows as they are stored. Each file's checksum stands in for the checks of a source."""

import bisect
import itertools
import threading
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.manifest import Manifest
from episeal.storage import files
from episeal.storage.parquet import RowFile

OPEN_FILES = 8  # episode numbers that are sorted as text alternate between a file for each count of digits


class ReleaseRows:
    """Some columns of a release, by episode. They must include `episode_index`. Threads may share it."""

    def __init__(self, root: Path, manifest: Manifest, columns: list[str]) -> None:
        self._open = lru_cache(OPEN_FILES)(lambda name: RowFile(root / name, name, columns))
        self._lock = threading.Lock()
        self._names = sorted(name for name in manifest.files if name.startswith("data/"))
        self._file_starts = [0]
        for name in self._names:
            if not files.has_hash(root / name, manifest.files[name].sha256):
                raise BadInputError(Code.PROOF_ROWS, "the release's file is damaged", name)
            self._file_starts.append(self._file_starts[-1] + self._open(name).rows)
        self._episode_starts = list(itertools.accumulate((episode.frames for episode in manifest.episodes), initial=0))

    def of(self, episode: int) -> pa.Table:
        start, stop = self._episode_starts[episode : episode + 2]
        position = bisect.bisect_right(self._file_starts, start) - 1
        name, offset = self._names[position], self._file_starts[position]
        with self._lock:
            rows = self._open(name).slice(range(start - offset, stop - offset))
        if pc.unique(rows["episode_index"]).to_pylist() != [episode]:
            raise BadInputError(Code.PROOF_ROWS, f"the rows of episode {episode} are not where the manifest says", name)
        return rows
