"""`drop_features`, for the features that were read or made only because a transform needs them."""

import copy
from dataclasses import replace

from episeal import ops
from episeal.formats.lerobot import modality
from episeal.model.episode import Episode, Recording
from episeal.transforms.base import Transform, with_layout


class Drop(Transform[ops.Drop]):
    def describe(self, recording: Recording) -> Recording:
        layout = recording.layout
        features, labels, origins = (
            {name: value for name, value in by_name.items() if name not in self.op.names}
            for by_name in (layout.features, layout.labels, recording.origins)
        )
        documents = copy.deepcopy(recording.documents)
        modality.remove_features(documents.get("modality"), self.op.names)
        recording = with_layout(recording, features=features, labels=labels)
        return replace(recording, origins=origins, documents=documents, statistics=None)  # type: ignore[arg-type]

    def apply(self, episode: Episode) -> Episode:
        return replace(
            episode,
            rows=episode.rows.select([name for name in episode.rows.column_names if name not in self.op.names]),
            videos={camera: video for camera, video in episode.videos.items() if camera not in self.op.names},
        )
