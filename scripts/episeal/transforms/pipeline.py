"""Applies a record's ops to its episodes."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from episeal import ops
from episeal.model.account import Account
from episeal.model.codes import Code
from episeal.model.episode import AsRead, Episode, LeftOutError, Origin, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.transforms.base import Transform
from episeal.transforms.casting import CAST_ERRORS, Cast
from episeal.transforms.colours import ToColours
from episeal.transforms.control import Control
from episeal.transforms.delay import Delay
from episeal.transforms.depth import ToDepthCameras
from episeal.transforms.deriving import Derive
from episeal.transforms.language import FollowLanguage
from episeal.transforms.mapping import MapArrays
from episeal.transforms.naming import Drop, Relabel, Rename
from episeal.transforms.pictures import Crop, Flip, PictureTransform, Resize, SwapColours, Turn
from episeal.transforms.reordering import Reorder
from episeal.transforms.rows import CutPauses, DropLastRows, KeepRange, Resample, Trim, with_kept_ranges
from episeal.transforms.segments import follow_rows
from episeal.transforms.selection import unwanted_episodes
from episeal.transforms.shifting import ShiftActions
from episeal.transforms.to_video import ToVideo
from episeal.transforms.user_function import CallFunction

SAMPLED_EPISODES = 8
TRANSFORMS: dict[type, type[Transform[Any]]] = {
    ops.Control: Control,
    ops.MapArrays: MapArrays,
    ops.Cast: Cast,
    ops.ToVideo: ToVideo,
    ops.ToColours: ToColours,
    ops.Drop: Drop,
    ops.Rename: Rename,
    ops.Reorder: Reorder,
    ops.Relabel: Relabel,
    ops.ShiftActions: ShiftActions,
    ops.Delay: Delay,
    ops.KeepRange: KeepRange,
    ops.Trim: Trim,
    ops.CutPauses: CutPauses,
    ops.Resample: Resample,
    ops.DropLastRows: DropLastRows,
    ops.CallFunction: CallFunction,
    ops.Derive: Derive,
    ops.SwapColours: SwapColours,
    ops.Flip: Flip,
    ops.Turn: Turn,
    ops.Crop: Crop,
    ops.Resize: Resize,
    ops.ToDepthCameras: ToDepthCameras,
}


class Pipeline:
    """A record's ops, each with the transform that applies it.

    The first ops make the recording into features with names. `name` applies those, and `named` describes the result,
    from which splits are drawn. `edit` applies the others, and `recording` describes what it gives.
    """

    def __init__(self, read: Recording, findings: Findings) -> None:
        self._read = read
        self._findings = findings
        self._transforms: list[Transform[Any]] = []
        self._naming_steps = 0
        self._language: FollowLanguage | None = None
        self.ops: list[ops.Op] = []
        self.account: Account | None = None  # the compiler gives it, after the last op
        self.recording = replace(read, origins={name: Origin(name) for name in read.layout.features})
        self.named = self.recording

    def add(self, op: ops.Op) -> None:
        """Raises if the op does not fit the features that the earlier ones give."""
        self.ops.append(op)
        if isinstance(op, ops.FollowLanguage):  # it comes last, and also needs each episode as it was named
            self._language = FollowLanguage(op, self.named, self.recording, self._findings)
            self.recording = self._language.after
        else:
            self._transforms.append(TRANSFORMS[type(op)](op, self.recording, self._findings))
            self.recording = self._transforms[-1].after

    def end_naming(self) -> None:
        self._naming_steps = len(self._transforms)
        self.named = self.recording

    @property
    def moved_cameras(self) -> set[str]:
        """The cameras in which points have moved against the edges, by their names in the source."""
        return {
            transform.before.origins[name].name
            for transform in self._transforms
            if isinstance(transform, PictureTransform)
            for name, change in transform.changes.items()
            if change.moves_content
        }

    @property
    def is_reusable(self) -> bool:
        """Whether compiling has left no trace of its samples, as a user's function or the error of a cast may."""
        calls_function = any(isinstance(op, ops.CallFunction) for op in self.ops)
        return not calls_function and CAST_ERRORS not in self._read.origin

    def name(self, read: Episode) -> Episode:
        episode = read
        for transform in self._transforms[: self._naming_steps]:
            episode = transform.apply(episode)
        if any(isinstance(op, ops.Delay) for op in self.ops):
            return replace(episode, as_read=AsRead(self._read, read, self.name), timing=read.timing)
        return episode

    def edit(self, named: Episode) -> Episode:
        episode = named
        for transform in self._transforms[self._naming_steps :]:
            episode = transform.apply(episode)
        episode = with_kept_ranges(episode)
        episode = follow_rows(named, episode, self.named.layout.fps, self._findings)
        return self._language.apply(named, episode) if self._language else episode

    def finish(self) -> None:
        for transform in self._transforms:
            transform.finish()

    def sample(self, selection: ops.Selection) -> Episode:
        """Return the first valid episode that is wanted, as the ops so far leave it."""
        for episode in self._valid_episodes(self._wanted(selection)):
            return episode
        raise BadInputError(Code.DERIVED_VALUE, "it has no valid episode to give to `transform`")

    def spread_sample(self, selection: ops.Selection, features: list[str]) -> list[Episode]:
        """Return a few episodes from all over the record. What they use and report counts when they are converted."""
        wanted, used = self._wanted(selection), set(self._read.used_files)
        if self._read.some_episodes:
            wanted = wanted[:: max(len(wanted) // SAMPLED_EPISODES, 1)]
        with self._findings.only_about(()):
            episodes = [
                Episode(episode.number, episode.rows.select(features))
                for episode in itertools.islice(self._valid_episodes(wanted), SAMPLED_EPISODES)
            ]
        self._read.used_files.intersection_update(used)
        return episodes

    def _wanted(self, selection: ops.Selection) -> list[int]:
        unwanted = unwanted_episodes(self._read, selection)
        return [number for number in self._read.lengths if number not in unwanted]

    def _valid_episodes(self, numbers: list[int]) -> Iterator[Episode]:
        read, wanted = self._read, set(numbers)
        for episode in read.some_episodes(numbers) if read.some_episodes else read.episodes():
            if episode.number in wanted:
                with self._findings.catching(episode=episode.number, file=episode.file):
                    episode = self.name(episode)
                    for transform in self._transforms[self._naming_steps :]:
                        with suppress(LeftOutError):  # it still shows what a function returns
                            episode = transform.apply(episode)
                    yield episode
