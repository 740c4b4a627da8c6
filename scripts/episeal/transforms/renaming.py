"""`rename`: gives features and cameras new names."""

import copy
from dataclasses import replace
from typing import TypeVar

from episeal import ops
from episeal.formats.lerobot import modality
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.transforms.base import Transform, with_layout, with_statistics

Value = TypeVar("Value")


class Rename(Transform[ops.Rename]):
    def describe(self, recording: Recording) -> Recording:
        layout = recording.layout
        features = self._renamed(layout.features)
        if len(features) < len(layout.features):
            raise BadInputError(Code.SOURCE_SETTING, "`rename` would give two features one name")
        documents = copy.deepcopy(recording.documents)
        modality.rename_features(documents.get("modality"), self.op.new_names)
        recording = replace(recording, documents=documents, origins=self._renamed(recording.origins))
        labels = self._renamed(layout.labels)
        recording = with_layout(recording, features=features, labels=labels, roles=self._renamed(layout.roles))
        return with_statistics(recording, self._renamed)

    def _renamed(self, by_name: dict[str, Value]) -> dict[str, Value]:
        overwritten = set(self.op.new_names.values()) - self.op.new_names.keys()
        return {self.op.new_names.get(name, name): value for name, value in by_name.items() if name not in overwritten}

    def apply(self, episode: Episode) -> Episode:
        rows = episode.rows.rename_columns([self.op.new_names.get(name, name) for name in episode.rows.column_names])
        return replace(
            episode, rows=rows, videos=self._renamed(episode.videos), counters=self._renamed(episode.counters)
        )
