"""Refusals for what is absent, which say so if it seems to be there under another name."""

import re
from collections.abc import Iterable
from functools import cached_property

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import words_of
from episeal.model.names import composed

EXTENSIONS = re.compile(r"(\.[a-z][a-z0-9]{0,7})+$")


def _gist(name: str) -> tuple[str, ...]:
    """Return a file's name without its case, extensions, separators and leading zeros."""
    words = words_of(EXTENSIONS.sub("", composed(name).casefold()))
    return tuple(word.lstrip("0") for word in words)


def misnamed_file(name: str, other: str) -> BadInputError:
    remedy = f"If {other} holds that data, rename it to {name}, or convert it if it has another format."
    return BadInputError(Code.FILE_MISSING, f"no file has this name, but there is {other}", name, remedy)


class Lookalikes:
    """The files of a source, among which an absent one may be."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = names

    @cached_property
    def _by_gist(self) -> dict[tuple[str, ...], str]:
        return {_gist(name): name for name in sorted(self._names)}

    def of(self, name: str) -> str | None:
        other = self._by_gist.get(_gist(name))
        return None if other == name else other

    def absent(self, name: str, message: str) -> BadInputError:
        other = self.of(name)
        return misnamed_file(name, other) if other else BadInputError(Code.FILE_MISSING, message, name)
