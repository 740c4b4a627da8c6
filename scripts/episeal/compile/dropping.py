"""Which feature a name in `drop_features` means. A feature has a name in its source, and one after each `rename`."""

from collections.abc import Iterable

from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms


class Dropping:
    """What the recipe leaves out of one record. `recorded` has the names of all the source's features.

    The source's list has names in the source. A name in the dataset's list means the feature that has it after the
    source's transforms. If there is none, it means the one that the dataset renames to it, or else the one that had it
    in the source.
    """

    def __init__(self, source: Source, dataset: Dataset, recorded: Iterable[str]) -> None:
        self._source = source
        self._dataset = dataset
        self._recorded = list(recorded)
        self._renamed = {source.rename.get(name, name) for name in self._recorded}
        self.received = self._renamed | source.derive.keys()

    @classmethod
    def before_reading(cls, source: Source, dataset: Dataset) -> "Dropping":
        """Any name that the recipe has may turn out to be a feature. What this drops is dropped in every case."""
        levels = (source, dataset)
        return cls(source, dataset, [name for level in levels for name in (*level.drop_features, *level.rename)])

    def _is_dropped_by_dataset(self, received_as: str) -> bool:
        listed = self._dataset.drop_features
        new_name = self._dataset.rename.get(received_as, received_as)
        return received_as in listed or (new_name in listed and new_name not in self.received)

    def _is_dropped(self, name: str) -> bool:
        source, dataset = self._source, self._dataset
        if name in source.drop_features or self._is_dropped_by_dataset(source.rename.get(name, name)):
            return True
        is_reused = name in (*source.rename.values(), *source.derive, *dataset.rename.values())
        return name in dataset.drop_features and not is_reused

    def loses_name(self, level: Transforms, name: str) -> bool:
        """Whether a dropped feature's name is another's after that level's `rename`. Nothing can read it then."""
        is_dropped_by_now = level is self._dataset or name in level.drop_features
        return is_dropped_by_now and name not in level.rename and name in level.rename.values()

    def _is_needed(self, name: str) -> bool:
        for level in (self._source, self._dataset):
            if self.loses_name(level, name):
                return False
            name = level.rename.get(name, name)
            if level.reads(name):
                return True
        return False

    @property
    def features(self) -> frozenset[str]:
        """The recorded features that are left out, by their names in the source."""
        return frozenset(filter(self._is_dropped, self._recorded))

    @property
    def unread(self) -> frozenset[str]:
        """Those of them that no transform reads."""
        return frozenset(name for name in self.features if not self._is_needed(name))

    def lists(self, level: Transforms, name: str) -> bool:
        """Whether a feature that this level makes under that name is left out."""
        return name in level.drop_features or (level is self._source and self._is_dropped_by_dataset(name))

    def helpers(self, level: Transforms) -> frozenset[str]:
        """Return the results of a level's formulas that are left out.

        If a formula makes a feature anew without reading its old value, the level drops only the old one.
        """
        is_source = level is self._source
        earlier = self._renamed if is_source else {self._dataset.rename.get(name, name) for name in self.received}
        helpers = set()
        for name, derived in level.derive.items():
            is_made_anew = name in earlier and name not in derived.formula.names
            is_dropped_later = is_source and self._is_dropped_by_dataset(name)
            if is_dropped_later or (name in level.drop_features and not is_made_anew):
                helpers.add(name)
        return frozenset(helpers)
