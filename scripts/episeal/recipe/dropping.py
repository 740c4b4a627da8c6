"""What `drop_features` leaves out. A feature has three names: the source's, and one after each level's `rename`."""

from collections.abc import Iterable

from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source


def dropped_from(dataset: Dataset, source: Source) -> list[str]:
    """Returns the source's features that the release leaves out, by their names in the source."""
    renamed = [
        old
        for old in {**source.rename, **dataset.rename}
        if any(name in dataset.drop_features for name in _new_names(dataset, source, old))
    ]
    return [*dataset.drop_features, *source.drop_features, *renamed]


def unread_from(dataset: Dataset, source: Source) -> list[str]:
    """Returns the dropped features that no transform needs."""

    def is_needed(old: str) -> bool:
        name = old
        for level in (source, dataset):
            if name not in level.rename and name in level.rename.values():
                return False  # from here on, that is another feature's name
            if level.reads(name := level.rename.get(name, name)):
                return True
        return False

    return [old for old in dropped_from(dataset, source) if not is_needed(old)]


def dropped_results(dataset: Dataset, source: Source, recorded: Iterable[str]) -> set[str]:
    """Returns the final names of the features that a formula makes and the release leaves out.

    `recorded` are the source's features. If a formula replaces one of them without reading its old value, only the old
    one is dropped.
    """
    names, is_dropped = {source.rename.get(name, name) for name in recorded}, {}
    for name, derived in source.derive.items():
        last_name, is_made_anew = dataset.rename.get(name, name), name in names - derived.formula.names
        is_dropped_later = name in dataset.drop_features or last_name in dataset.drop_features
        is_dropped[last_name] = is_dropped_later or (name in source.drop_features and not is_made_anew)
    names = {dataset.rename.get(name, name) for name in (*names, *source.derive)}
    for name, derived in dataset.derive.items():
        is_dropped[name] = name in dataset.drop_features and name not in names - derived.formula.names
    return {name for name in is_dropped if is_dropped[name]}


def _new_names(dataset: Dataset, source: Source, old: str) -> tuple[str, str]:
    name = source.rename.get(old, old)
    return name, dataset.rename.get(name, name)


def made_by_recipe(dataset: Dataset, source: Source) -> frozenset[str]:
    """Returns the features that `rename` or `derive` make without needing a feature of that name from the source."""
    levels = (source, dataset)
    renamed = {new for level in levels for new in level.rename.values()}
    derived = {name for level in levels for name in level.derive if not any(one.reads(name) for one in levels)}
    return frozenset(renamed | derived) - {*source.rename, *dataset.rename}
