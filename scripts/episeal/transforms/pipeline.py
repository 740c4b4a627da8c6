"""The transforms, in the order in which they run."""

from dataclasses import replace

from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import Findings
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.transforms.base import Transform
from episeal.transforms.casting import Cast
from episeal.transforms.colours import ToColours
from episeal.transforms.control import Control
from episeal.transforms.flipping import Flip
from episeal.transforms.mapping import MapArrays
from episeal.transforms.relabelling import Relabel
from episeal.transforms.renaming import Rename
from episeal.transforms.reordering import Reorder
from episeal.transforms.resizing import Resize
from episeal.transforms.thinning import Thin
from episeal.transforms.to_video import ToVideo

TRANSFORMS: tuple[type[Transform], ...] = (
    Control,
    MapArrays,
    Cast,
    Rename,
    Reorder,
    Relabel,
    Thin,
    ToVideo,
    ToColours,
    Flip,
    Resize,
)


class Pipeline:
    """`recording` describes the episodes that come out."""

    def __init__(self, recording: Recording, source: Source, dataset: Dataset, findings: Findings) -> None:
        self.recording = replace(recording, origins={name: Origin(name) for name in recording.layout.features})
        self._transforms = []
        for kind in TRANSFORMS:
            self._transforms.append(transform := kind(self.recording, source, dataset, findings))
            self.recording = transform.after

    def apply(self, episode: Episode) -> Episode:
        for transform in self._transforms:
            episode = transform.apply(episode)
        return episode

    def finish(self) -> None:
        for transform in self._transforms:
            transform.finish()
