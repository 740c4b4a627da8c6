"""The checks that run on each episode's rows. The planner reads this list, so each is imported only when it runs."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from episeal.model.codes import Code

if TYPE_CHECKING:
    from episeal.model.episode import Episode
    from episeal.model.layout import Layout

EpisodeCheck = Callable[["Episode", "Layout"], Iterator[str]]
"""Yields a message for each finding."""


def _finite() -> EpisodeCheck:
    from episeal.checks.finite import check

    return check


def _integers() -> EpisodeCheck:
    from episeal.checks.finite import check_integers

    return check_integers


EPISODE_CHECKS: dict[Code, Callable[[], EpisodeCheck]] = {
    Code.ROWS_VALUE: _finite,
    Code.ROWS_HUGE: _integers,
}
