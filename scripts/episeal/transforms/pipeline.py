"""The transforms, in the order in which they run."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from episeal.model.codes import Code
from episeal.model.episode import Episode, LeftOutError, Origin, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Feature
from episeal.recipe.dataset import Dataset
from episeal.recipe.dropping import dropped_results
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.transforms.base import Context, Transform
from episeal.transforms.casting import Cast
from episeal.transforms.colours import ToColours
from episeal.transforms.control import Control
from episeal.transforms.cropping import Crop
from episeal.transforms.depth import ToDepthCameras
from episeal.transforms.deriving import Derive
from episeal.transforms.dropping import DropRead
from episeal.transforms.flipping import Flip, SwapColours
from episeal.transforms.language import FollowLanguage
from episeal.transforms.mapping import MapArrays
from episeal.transforms.relabelling import Relabel
from episeal.transforms.renaming import Rename
from episeal.transforms.reordering import Reorder
from episeal.transforms.resampling import Resample
from episeal.transforms.resizing import Resize
from episeal.transforms.segments import follow_rows
from episeal.transforms.selection import unwanted_episodes
from episeal.transforms.to_video import ToVideo
from episeal.transforms.trimming import DropLastRows, Trim
from episeal.transforms.user_function import CallFunction

Steps = tuple[type[Transform], ...]

# These make the recording into features with names. Splits are drawn from what they give.
NAMING: Steps = (Control, MapArrays, Cast, ToVideo, ToColours, Rename, Reorder, Relabel)
FRAMING: Steps = (Flip, Crop, Resize)
OF_SOURCE: Steps = (Trim, CallFunction, Derive, DropLastRows, SwapColours, *FRAMING)
OF_DATASET: Steps = (
    Rename,
    Reorder,
    Trim,
    Resample,
    CallFunction,
    Derive,
    DropLastRows,
    DropRead,
    *FRAMING,
    ToDepthCameras,
)


class Pipeline:
    """Runs all transforms on one record.

    `named` describes the episodes that `name` returns, and `recording` those that `edit` then makes of them. Pass
    `like` to process other episodes of the same record.
    """

    def __init__(
        self, read: Recording, source: Source, dataset: Dataset, findings: Findings, like: "Pipeline | None" = None
    ) -> None:
        self._read, self._transforms = read, list[Transform]()
        self._settings = source, dataset, findings
        self._returned: dict[bool, dict[str, Feature]] = like._returned if like else {}
        self.recording = replace(read, origins={name: Origin(name) for name in read.layout.features})
        self._add(NAMING, source)
        self.named = self.recording
        self._add(OF_SOURCE, source)
        self._add(OF_DATASET, dataset)
        self._language = FollowLanguage(self.named, self.recording, self._transforms, self._context())
        self.recording = self._language.after

    def _add(self, steps: Steps, level: Transforms) -> None:
        for step in steps:
            self._transforms.append(transform := step(self.recording, self._context(), level))
            self.recording = transform.after

    def _context(self) -> Context:
        """Build a context that refers only to earlier transforms. A cycle would keep the source's files open."""
        source, dataset, findings = self._settings
        sample = partial(_sample, self._read, tuple(self._transforms), source, dataset, findings)
        return Context(
            source,
            dataset,
            findings,
            sample,
            self._returned,
            dropped_results(dataset, source, self._read.origin["features"]),
            self._read.lengths,
        )

    def name(self, episode: Episode) -> Episode:
        for transform in self._transforms[: len(NAMING)]:
            episode = transform.apply(episode)
        return episode

    def edit(self, named: Episode) -> Episode:
        episode = named
        for transform in self._transforms[len(NAMING) :]:
            episode = transform.apply(episode)
        episode = follow_rows(named, episode, self.named.layout.fps, self._settings[2])
        return self._language.apply(named, episode)

    def finish(self) -> None:
        for transform in self._transforms:
            transform.finish()


def _sample(
    read: Recording, transforms: tuple[Transform, ...], source: Source, dataset: Dataset, findings: Findings
) -> Episode:
    unwanted = unwanted_episodes(read, source, dataset)
    wanted = [number for number in read.lengths if number not in unwanted]
    for episode in read.some_episodes(wanted) if read.some_episodes else read.episodes():
        if episode.number not in unwanted:
            with findings.catching(episode=episode.number, file=episode.file):
                for transform in transforms:
                    with suppress(LeftOutError):  # it still shows what the function returns
                        episode = transform.apply(episode)
                return episode
    raise BadInputError(Code.DERIVED_VALUE, "it has no valid episode to give to `transform`")
