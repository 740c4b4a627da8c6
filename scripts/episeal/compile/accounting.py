"""Keeps a record's account while its settings are compiled."""

from collections.abc import Iterable

from episeal.compile.dropping import Dropping
from episeal.model.account import Account, EarlierNames, Level, Setting
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms


class Accountant:
    """The compiler fills in `used`, `views` and what each function `returned`. The rest follows from the names."""

    def __init__(self, source: Source, dataset: Dataset, recorded: Iterable[str]) -> None:
        self._source = source
        self._dataset = dataset
        self._recorded = list(recorded)
        self.used: set[Setting] = set()
        self.views: dict[Level, list[str]] = {"source": [], "dataset": []}
        self.returned: dict[Level, list[str]] = {"source": [], "dataset": []}

    def word_for(self, level: Transforms) -> Level:
        return "dataset" if level is self._dataset else "source"

    def account(self) -> Account:
        source, dataset = self._source, self._dataset
        dropping = Dropping(source, dataset, self._recorded)
        dropped = dropping.features
        made_by_source = [*self.returned["source"], *source.derive]
        # Where a dropped feature and a kept one end with one name, the kept one comes later and wins.
        recorded = sorted(self._recorded, key=lambda name: name not in dropped)
        received = {source.rename.get(name, name): name for name in recorded}
        received |= {name: name for name in made_by_source if name not in received}
        # A new name is also of use if the dataset drops the feature by it.
        unneeded = {name for name in dropping.unread if source.rename.get(name) not in dataset.drop_features}
        used = {Setting("source", "rename", name) for name in (source.rename.keys() & recorded) - unneeded}
        used |= {Setting("dataset", "rename", name) for name in dataset.rename if name in received}
        return Account(
            received={"source": self._recorded, "dataset": list(received)},
            made={"source": made_by_source, "dataset": [*self.returned["dataset"], *dataset.derive]},
            views=self.views,
            dropped=sorted(dropped),
            earlier_names={dataset.rename.get(name, name): EarlierNames(old, name) for name, old in received.items()},
            used=sorted(self.used | used),
        )
