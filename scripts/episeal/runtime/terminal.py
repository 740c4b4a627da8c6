"""Prints messages. They quote names from users' files, which must not be able to steer the terminal."""

import re
import sys

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Write each control character, other than a line feed, as its escape."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def aligned(rows: list[list[str]]) -> str:
    """Lay cells out as a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def show(text: object) -> None:
    print(printable(str(text)), flush=True)


def warn(text: object) -> None:
    print(printable(str(text)), file=sys.stderr, flush=True)
