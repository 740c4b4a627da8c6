"""The entry points of episeal's own checks of an episode's rows, and what runs any such check."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from episeal.model.codes import Code, CodeDefinition
from episeal.recipe import plugins
from episeal.recipe.descriptors import Check

if TYPE_CHECKING:
    from episeal.model.episode import Episode
    from episeal.model.layout import Layout

FINITE = Check(run="episeal.checks.finite:check", code=Code.ROWS_VALUE)
INTEGERS = Check(run="episeal.checks.finite:check_integers", code=Code.ROWS_HUGE)


class EpisodeChecks:
    """episeal's own checks, and those of plug-ins that a recipe has `named`, with their settings."""

    def __init__(self, named: dict[str, Any]) -> None:
        own = [check for check in plugins.working(Check).values() if check.package is None]
        self.checks = [*own, *(plugins.needed(Check, name) for name in named)]
        self._settings = {
            check: [check.settings.model_validate(named.get(check.name, {}))] if check.settings.key_names() else []
            for check in self.checks
        }

    def run(self, episode: "Episode", layout: "Layout") -> Iterator[tuple[CodeDefinition, str]]:
        for check, settings in self._settings.items():
            messages = check.call(check.run, episode, layout, *settings, returns=Iterable)
            with check.running():
                for message in messages:
                    yield check.code, str(message)
