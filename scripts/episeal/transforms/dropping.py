"""`drop_features`, for the features that were read or made only because a transform needs them."""

import copy
from dataclasses import replace

from episeal.formats.lerobot import modality
from episeal.model.episode import Episode, Recording
from episeal.recipe.dropping import dropped_from
from episeal.transforms.base import Transform, with_layout


class DropRead(Transform):
    def describe(self, recording: Recording) -> Recording:
        layout, source, dataset = recording.layout, self.source, self.dataset
        of_source, results = {*dropped_from(dataset, source)}, self.context.dropped_results
        derived = {*dataset.derive, *(dataset.rename.get(name, name) for name in source.derive)}
        self._dropped = [
            name
            for name, origin in recording.origins.items()
            if (name in results if name in derived else origin.name in of_source)
        ]
        if not self._dropped:
            return recording
        features, labels, origins = (
            {name: value for name, value in by_name.items() if name not in self._dropped}
            for by_name in (layout.features, layout.labels, recording.origins)
        )
        documents = copy.deepcopy(recording.documents)
        modality.remove_features(documents.get("modality"), self._dropped)
        recording = with_layout(recording, features=features, labels=labels)
        return replace(recording, origins=origins, documents=documents, statistics=None)  # type: ignore[arg-type]

    def apply(self, episode: Episode) -> Episode:
        if not self._dropped:
            return episode
        return replace(
            episode,
            rows=episode.rows.select([name for name in episode.rows.column_names if name not in self._dropped]),
            videos={camera: video for camera, video in episode.videos.items() if camera not in self._dropped},
        )
