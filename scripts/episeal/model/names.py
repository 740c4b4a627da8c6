"""Comparing the names that users type with those that exist."""

import difflib
import unicodedata
from collections.abc import Iterable


def composed(name: str) -> str:
    """For comparing a typed name with a file's: macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean `{close[0]}`?"
    return f"the choices are {', '.join(choices)}."
