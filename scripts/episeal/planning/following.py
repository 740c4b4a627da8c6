"""Finds the datasets whose source is the newest release or export of another dataset in the recipe."""

import graphlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from episeal.planning.discovery import GLOB, is_excluded, record_id_of, split_glob
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Mistake
from episeal.recipe.source import Source
from episeal.storage.results import Results


class Followed(NamedTuple):
    """A dataset's newest release, or its newest export in `form`."""

    dataset: str
    form: str | None

    @property
    def link(self) -> Path:
        results = Results(self.dataset)
        return results.export(self.form) if self.form else results.link

    @property
    def pointer(self) -> Path:
        results = Results(self.dataset)
        return results.export_pointer(self.form) if self.form else results.pointer


def _place(path: Path) -> Path:
    """Return where a name lies. The name itself may be a link, and need not exist yet."""
    return Path(os.path.realpath(path.parent), path.name)


def _places_on_the_way(paths: Iterable[Path]) -> set[Path]:
    """Return each name that opening the paths passes, also by way of links."""
    places: set[Path] = set()
    pending = list(paths)
    while pending:
        path = pending.pop().absolute()
        for place in {_place(name) for name in (path, *path.parents)} - places:
            places.add(place)
            if os.path.islink(place):  # noqa: PTH114 (Path.is_symlink raises without access)
                pending.append(place.parent / place.readlink())
    return places


def _followed_by(dataset: Dataset, source: Source, results: list[Followed]) -> Iterator[Followed]:
    def is_wanted(name: str) -> bool:
        record_id = record_id_of(source, name, "")
        return not is_excluded(record_id, dataset) and dataset.may_have(record_id)

    fixed, pattern = split_glob(source)
    names = glob.glob(pattern, flags=GLOB, root_dir=fixed) if pattern else []
    links = [fixed / name for name in names if os.path.islink(fixed / name) and is_wanted(name)]  # noqa: PTH114
    passed, base = _places_on_the_way([fixed, *links]), Path(os.path.realpath(fixed))
    for result in results:
        place = _place(result.link)
        if place in passed:
            yield result
        elif pattern and place.is_relative_to(base) and base.is_relative_to(Results("").root.resolve()):
            # A glob such as results/day_*/release also stands for the links that are not made yet.
            name = place.relative_to(base)
            leading = "/".join(pattern.split("/")[: len(name.parts)])
            if "**" not in leading and glob.globmatch(name.as_posix(), leading, flags=GLOB) and is_wanted(str(name)):
                yield result


def followed_results(datasets: list[Dataset]) -> dict[str, list[Followed]]:
    """Return what each dataset follows, by its name. A permanent path or a tag follows nothing."""
    if len(datasets) < 2:
        return {}
    results = [Followed(dataset.name, form) for dataset in datasets for form in (None, *dataset.exports)]
    followed = {}
    for dataset in datasets:
        found = [result for source in dataset.sources for result in _followed_by(dataset, source, results)]
        if found:
            followed[dataset.name] = list(dict.fromkeys(found))
    return followed


def cycle_mistakes(followed: dict[str, list[Followed]], positions: dict[str, int]) -> Iterator[Mistake]:
    graph = {name: [result.dataset for result in results] for name, results in followed.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        first, *others = reversed(error.args[1])
        chain = ", which is built from ".join(f"`{name}`" for name in others)
        yield Mistake(
            ("datasets", positions[first], "sources"),
            f"`{first}` is built from {chain}, so it can never be finished. "
            "Remove or `exclude` one of those sources, or give it the permanent path or the tag of one release.",
        )
