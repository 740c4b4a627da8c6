"""`rename`: gives features and cameras new names."""

import copy
from dataclasses import replace
from typing import TypeVar

from episeal.formats.lerobot import modality
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.names import suggestion
from episeal.recipe.dropping import dropped_from
from episeal.transforms.base import Transform, with_layout, with_statistics

Value = TypeVar("Value")


class Rename(Transform):
    def describe(self, recording: Recording) -> Recording:
        layout, dropped = recording.layout, dropped_from(self.dataset, self.source)
        self._names = {old: new for old, new in self.level.rename.items() if old in layout.features}
        # Under a glob, some records may have the new name already. The gate judges the dataset's names.
        for old, new in self.source.rename.items() if self.level is self.source else ():
            if layout.features and not {old, new} & {*layout.features, *dropped}:
                message = f"`rename` has `{old}`, which is not a feature: {suggestion(old, layout.features)}"
                raise BadInputError(Code.SOURCE_SETTING, message)
        if not self._names:
            return recording
        features = self._renamed(layout.features)
        if len(features) < len(layout.features):
            raise BadInputError(Code.SOURCE_SETTING, "`rename` would give two features one name")
        documents = copy.deepcopy(recording.documents)
        modality.rename_features(documents.get("modality"), self._names)
        recording = replace(recording, documents=documents, origins=self._renamed(recording.origins))
        return with_statistics(
            with_layout(recording, features=features, labels=self._renamed(layout.labels)), self._renamed
        )

    def _renamed(self, by_name: dict[str, Value]) -> dict[str, Value]:
        overwritten = set(self._names.values()) - self._names.keys()
        return {self._names.get(name, name): value for name, value in by_name.items() if name not in overwritten}

    def apply(self, episode: Episode) -> Episode:
        if not self._names:
            return episode
        rows = episode.rows.rename_columns([self._names.get(name, name) for name in episode.rows.column_names])
        return replace(
            episode, rows=rows, videos=self._renamed(episode.videos), counters=self._renamed(episode.counters)
        )
