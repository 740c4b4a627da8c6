"""Comparing the names that users type with those that exist."""

import difflib
import fnmatch
import itertools
import unicodedata
from collections.abc import Iterable

CHOICES_COMPARED, CHOICES_SHOWN = 1000, 12


def composed(name: str) -> str:
    """Normalise a name for comparison with a file name. macOS writes an accent as a separate character."""
    return unicodedata.normalize("NFC", name)


def close_match(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(choices), n=1)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(itertools.islice(choices, CHOICES_COMPARED))
    if close := close_match(word, choices):
        return f"did you mean `{close}`?"
    more = ", and more" if choices[CHOICES_SHOWN:] else ""
    return f"the choices are {', '.join(choices[:CHOICES_SHOWN])}{more}." if choices else "there is none."


def matches_record(pattern: str, record_id: str) -> bool:
    """Whether an id or a glob matches a record. A folder's name matches all records in it."""
    pattern, names = composed(pattern), itertools.accumulate(composed(record_id).split("/"), "{}/{}".format)
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name in names)


def matches_name(pattern: str, name: str) -> bool:
    """Whether a name equals a pattern, or matches it as a glob."""
    return composed(name) == composed(pattern) or fnmatch.fnmatchcase(composed(name), composed(pattern))
