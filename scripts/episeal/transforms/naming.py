"""`drop_features`, `rename` and the keys that reword tasks. None of them changes a number or an image."""

import copy
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from episeal import ops
from episeal.formats.lerobot import modality
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.transforms.base import Transform, with_layout, with_statistics

Value = TypeVar("Value")


class Drop(Transform[ops.Drop]):
    """Drops the features that were read or made only because a transform needs them."""

    def describe(self, recording: Recording) -> Recording:
        layout = recording.layout
        documents = copy.deepcopy(recording.documents)
        modality.remove_features(documents.get("modality"), self.op.names)
        recording = with_layout(recording, features=self._kept(layout.features), labels=self._kept(layout.labels))
        return replace(recording, origins=self._kept(recording.origins), documents=documents, statistics=None)

    def _kept(self, by_name: dict[str, Value]) -> dict[str, Value]:
        return {name: value for name, value in by_name.items() if name not in self.op.names}

    def apply(self, episode: Episode) -> Episode:
        rows = episode.rows.select([name for name in episode.rows.column_names if name not in self.op.names])
        return replace(episode, rows=rows, videos=self._kept(episode.videos))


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


class Relabel(Transform[ops.Relabel]):
    """Rewrites tasks, also in any column that repeats a row's task, as GR00T's annotations do."""

    def apply(self, episode: Episode) -> Episode:
        op, before = self.op, episode.tasks
        whole = op.by_episode.get(episode.number) or (op.task and op.wordings.get(op.task, op.task))
        texts = op.wordings | (dict.fromkeys(before, whole) if whole else {})
        for name, table in self.before.layout.labels.items():
            if table == "tasks":
                coded = episode.rows[name].combine_chunks().dictionary_encode()
                new = pa.array([texts.get(text, text) for text in coded.dictionary.to_pylist()], pa.string())
                episode = episode.with_column(name, new.take(coded.indices))
        return episode if episode.tasks == before else replace(episode, notes=episode.notes | {"source_tasks": before})
