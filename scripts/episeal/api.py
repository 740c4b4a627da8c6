"""Reads a release from Python. docs/python.md describes it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from episeal.checks.seal import read_manifest
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.paths import SPLIT, TRAIN_STATISTICS
from episeal.model.findings import BadInputError, UserError
from episeal.model.manifest import KEPT_RANGES, SourceEntry
from episeal.model.names import suggestion
from episeal.release.verification import require_folder
from episeal.storage import files
from episeal.storage.results import ID_DIGITS, MANIFEST, SUMS


class Release:
    """A sealed release or export. `path` is its permanent folder, so a later build does not change what it reads."""

    def __init__(self, path: Path) -> None:
        require_folder(path)
        if not (path / SUMS).is_file() or not (path / MANIFEST).is_file():
            raise UserError(f"{path} is no sealed release: it lacks {SUMS} or {MANIFEST}. Try results/NAME/release.")
        self.path = path.resolve()
        self.id = files.sha256_of(self.path / SUMS)[:ID_DIGITS]
        try:
            self._manifest = read_manifest(self.path)
        except BadInputError as bad:
            raise UserError(f"{path / MANIFEST}: {bad.message}. {bad.code.remedy}") from bad
        self.name, self.kind = self._manifest.name, self._manifest.kind

    def __repr__(self) -> str:
        return f"<Release {self.name} {self.id}: {len(self._manifest.episodes):,} episodes>"

    def _json(self, name: str) -> Any:
        try:
            return files.read_json(self.path, name)
        except BadInputError as bad:
            raise UserError(f"{self.path / name}: {bad.message}.") from bad

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row for each released episode, in their order, with its measures and labels."""
        rows = (
            {"episode_index": one.index, "episode_id": one.id, "record": one.record, "source_episode": one.number}
            | {"frames": one.frames, "tasks": one.tasks}
            | one.details
            for one in self._manifest.episodes
        )
        return pd.DataFrame(rows)

    @cached_property
    def splits(self) -> dict[str, list[int]]:
        """The episode numbers of each split. It is empty for a release without splits."""
        listed = (
            Path(name).stem
            for name in self._manifest.files
            if Path(name).match(SPLIT.format("*")) and name != TRAIN_STATISTICS
        )
        splits: dict[str, list[int]] = {name: [] for name in listed}
        for episode in self._manifest.episodes:
            if split := episode.details.get("split"):
                splits.setdefault(split, []).append(episode.index)
        return splits

    def split(self, name: str) -> list[int]:
        """The numbers to pass to lerobot as `episodes`."""
        if name not in self.splits:
            cause = suggestion(name, self.splits) if self.splits else "its recipe has no `splits`."
            raise UserError(f"The release {self.id} has no split `{name}`: {cause}")
        return list(self.splits[name])

    def statistics(self, split: str | None = None) -> dict[str, dict[str, NDArray[Any]]]:
        """By feature, and then by statistic. They are those of all episodes, or with `"train"` those of that split."""
        if (form := self._manifest.payload.get("export")) in ("lerobot", "gr00t"):
            source = self._manifest.payload["release"]
            raise UserError(f"A {form} export has statistics for its trainer only. Open its release, {source}.")
        name = {None: paths.STATS, "train": TRAIN_STATISTICS}.get(split)
        if name is None or name not in self._manifest.files:
            raise UserError(
                f"The release {self.id} has no statistics of {f'the split `{split}`' if split else 'its frames'}."
            )
        return {
            feature: {key: np.array(values) for key, values in own.items()} for feature, own in self._json(name).items()
        }

    @cached_property
    def _sources(self) -> dict[str, SourceEntry]:
        return {source.id: source for source in self._manifest.sources}

    def origin(self, episode: int) -> dict[str, Any]:
        """Where the episode with that `episode_index` came from."""
        if not 0 <= episode < len(self._manifest.episodes):
            raise UserError(f"The release {self.id} has the episodes 0 to {len(self._manifest.episodes) - 1}.")
        shipped = self._manifest.episodes[int(episode)]
        source = self._sources.get(shipped.record)
        of_source = source.model_dump(include={"repo_id", "revision", "license"}) if source else {}
        kept = {key: value for key, value in shipped.details.items() if key in ("keep_from", "keep_to")}
        if kept:
            whole = [[kept["keep_from"], kept["keep_to"]]]
            kept[KEPT_RANGES] = shipped.origin.get("notes", {}).get(KEPT_RANGES, whole)
        return {"record": shipped.record, "source_episode": shipped.number} | of_source | kept | shipped.origin
