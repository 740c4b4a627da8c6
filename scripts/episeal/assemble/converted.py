"""What the gate knows about one record when it checks the recipe's settings."""

from typing import NamedTuple

from episeal.assemble.ordering import Ordering
from episeal.compile.dropping import Dropping
from episeal.compile.pictures import cameras_of
from episeal.convert.payload import RETURNED
from episeal.model.layout import Layout
from episeal.model.record import Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.storage.plan import Entry
from episeal.work.build import Build


def makes(record: Record, level: Transforms, name: str) -> bool:
    """Whether a formula or the function of that level gives a feature. If the record does not say, a function may."""
    word = "dataset" if isinstance(level, Dataset) else "source"
    is_returned = level.transform is not None and name in record.origin.get(RETURNED, {}).get(word, [name])
    return is_returned or name in level.derive


class Converted(NamedTuple):
    """A converted record. `source` has its own settings, and `shipped` the numbers of its released episodes.

    `attributes` are the names of what it holds besides features, and does not publish.
    """

    record: Record
    source: Source
    layout: Layout | None
    shipped: set[int]
    source_tasks: set[str]
    trimmed_by: set[str]
    attributes: set[str]

    @property
    def features(self) -> list[str]:
        """The features by their names in the source, including the dropped ones."""
        return list(self.record.origin.get("features", ()))

    @property
    def renamed(self) -> list[str]:
        """The features after the source's transforms."""
        return [*(self.source.rename.get(name, name) for name in self.features), *self.source.derive]

    def source_makes(self, name: str) -> bool:
        return makes(self.record, self.source, name)

    def dropping(self, dataset: Dataset) -> Dropping:
        return Dropping(self.source, dataset, self.features)

    def earlier_names(self, name: str, dataset: Dataset) -> tuple[str, str]:
        """Returns a released feature's name in the source, and its name before the dataset's `rename`."""
        middle = next((old for old, new in dataset.rename.items() if new == name and old in self.renamed), name)
        first = next((old for old, new in self.source.rename.items() if new == middle and old in self.features), middle)
        return first, middle

    def views(self, level: Transforms, dataset: Dataset) -> dict[str, str | None]:
        """Returns the cameras and depth maps, by their names at that level of the recipe."""
        if self.layout is None:
            return {}
        earlier = {name: self.earlier_names(name, dataset) for name in self.layout.features}
        views = cameras_of(self.layout, {name: first for name, (first, _) in earlier.items()})
        if level is dataset:
            return views
        return {earlier[name][1]: camera and earlier[camera][1] for name, camera in views.items()}


def converted_by_source(build: Build, order: Ordering) -> list[tuple[Source, list[Converted]]]:
    def converted(entry: Entry, record: Record) -> Converted:
        attributes = {*build.carriers[record.id].withheld, *record.origin.get("arrays_not_carried", ())}
        facts = order.shipped[record.id], order.source_tasks[record.id], order.trimmed_by[record.id]
        return Converted(record, build.plan.source_of(entry), order.layouts.get(record.id), *facts, attributes)

    return [(source, [converted(*pair) for pair in pairs]) for source, pairs in build.by_source()]
