"""Finds all mistakes of a recipe at once."""

import copy
from typing import Any, NamedTuple

from pydantic import ValidationError

from episeal.recipe import plugins
from episeal.recipe.dataset import Dataset, Recipe
from episeal.recipe.mistakes import Location, Mistake, mistakes_in
from episeal.recipe.section import as_list

# Without one of these, the rest of a dataset would mean something else, and so give false mistakes.
ESSENTIAL_KEYS = ("sources", "path", "kind")


class Validated(NamedTuple):
    """The result of validation.

    `datasets` is keyed by position. If there are mistakes, the datasets lack the faulty keys and serve only to find
    more.
    """

    datasets: dict[int, Dataset]
    mistakes: list[Mistake]


def validate_recipe(config: dict[str, Any]) -> Validated:
    plugins.installed()  # the hint about a misplaced key knows only the settings that are imported
    try:
        datasets, mistakes = dict(enumerate(Recipe.model_validate(config).datasets)), []
    except ValidationError as invalid:
        listed, mistakes = as_list(config.get("datasets")), mistakes_in(invalid)
        usable = map(_usable_part, listed if isinstance(listed, list) else ())
        datasets = {position: dataset for position, dataset in enumerate(usable) if dataset}
    reported = {mistake.location[:3] for mistake in mistakes if mistake.location}
    names: set[str] = set()
    for position, dataset in datasets.items():
        found = [mistake.below("datasets", position) for mistake in dataset.contradictions()]
        if dataset.name.casefold() in names:
            message = f"several datasets are named `{dataset.name}`: give each a name of its own"
            found.append(Mistake(("datasets", position, "name"), message))
        names.add(dataset.name.casefold())
        mistakes += [mistake for mistake in found if mistake.location not in reported]
    return Validated(datasets, mistakes)


def _usable_part(given: Any) -> Dataset | None:
    given = copy.deepcopy(given)
    while isinstance(given, dict):
        try:
            return Dataset.model_validate({"name": "unnamed"} | given)
        except ValidationError as invalid:
            removed = [_remove(given, mistake.location or ()) for mistake in mistakes_in(invalid)]
            if not any(removed):
                break
    return None


def _remove(given: Any, location: Location) -> bool:
    """Removes the innermost key on the way to a mistake, and says whether there was one."""
    if not location:
        return False
    step, rest = location[0], location[1:]
    if isinstance(given, list):
        return isinstance(step, int) and step < len(given) and _remove(given[step], rest)
    if isinstance(given, dict) and step in given:
        if _remove(given[step], rest):
            return True
        if step not in ESSENTIAL_KEYS:
            del given[step]
            return True
    return False
