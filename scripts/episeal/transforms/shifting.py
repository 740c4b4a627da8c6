"""`shift_actions`: gives each observation the action that followed it."""

from dataclasses import replace

from episeal import ops
from episeal.model.episode import Episode, LeftOutError, Recording
from episeal.transforms.base import Transform


class ShiftActions(Transform[ops.ShiftActions]):
    def describe(self, recording: Recording) -> Recording:
        lengths = {number: frames and frames - 1 for number, frames in recording.lengths.items()}
        return replace(recording, lengths=lengths, statistics=None)

    def apply(self, episode: Episode) -> Episode:
        if episode.frames < 2:
            raise LeftOutError("no action follows its only observation")
        shifted = self.with_rows(episode, range(episode.frames - 1))
        for name in self.op.names:
            shifted = shifted.with_column(name, episode.rows[name].slice(1))
        return shifted
