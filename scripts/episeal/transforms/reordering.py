"""`reorder`: puts a feature's channels into another order."""

from dataclasses import replace

from episeal import ops
from episeal.formats.lerobot import modality
from episeal.formats.sim.episode_files import BAKE
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import Episode, Recording, Statistics
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.model.names import suggestion
from episeal.transforms.base import Transform, with_layout, with_statistics


class Reorder(Transform[ops.Reorder]):
    def describe(self, recording: Recording) -> Recording:
        layout, self._orders = recording.layout, dict[str, list[int]]()
        for name, wanted in self.op.channels.items():
            if name not in layout.measurements:
                message = f"`reorder` has `{name}`, which is not a feature: {suggestion(name, layout.measurements)}"
                raise BadInputError(Code.SOURCE_SETTING, message)
            present = layout.features[name].channel_names
            if sorted(wanted) != sorted(present) or len(set(present)) < len(present):
                message = f"`reorder` must name each channel of `{name}` once: {present}"
                raise BadInputError(Code.SOURCE_SETTING, message)
            if wanted != present:
                self._orders[name] = [present.index(channel) for channel in wanted]
        if not self._orders:
            return recording
        if BAKE in recording.documents:
            message = "a campaign's channels cannot be reordered, as bake.json describes them"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Reorder the other sources to match it.")
        if modality.described_features(recording.documents.get("modality")) & self._orders.keys():
            documents = {name: content for name, content in recording.documents.items() if name != "modality"}
            recording = replace(recording, documents=documents)
            self.findings.add(
                Code.INFO_MODALITY, "modality.json is left out, as its slices describe the old order of channels"
            )
        named = {
            name: feature.changed(names=self._names_of(name, feature))
            for name in self._orders
            if (feature := layout.features[name]).listed_names[1:]
        }
        origins = {
            name: origin._replace(padding=tuple(origin.padding[position] for position in order))
            for name, order in self._orders.items()
            if (origin := recording.origins[name]).padding
        }
        recording = replace(recording, origins=recording.origins | origins)
        return with_statistics(with_layout(recording, features=layout.features | named), self._reordered)

    def _names_of(self, name: str, feature: Feature) -> list[str] | None:
        """Return the reordered names, or None unless there is exactly one name per channel."""
        names, order = feature.listed_names, self._orders[name]
        return [names[position] for position in order] if len(names) == len(order) else None

    def _reordered(self, statistics: Statistics) -> Statistics:
        return statistics | {
            name: {
                key: values[order] if len(values) == len(order) else values for key, values in statistics[name].items()
            }
            for name, order in self._orders.items()
            if name in statistics
        }

    def apply(self, episode: Episode) -> Episode:
        for name, order in self._orders.items():
            episode = episode.with_column(name, from_numpy(to_numpy(episode.rows[name])[..., order]))
        return episode
